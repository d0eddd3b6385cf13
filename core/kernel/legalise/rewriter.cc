#include "core/kernel/legalise/rewriter.h"

#include <utility>

#include "core/kernel/prune.h"

namespace ferrite::kernel::legalise {
namespace {

Value TypedLike(Value value, Value beside) {
  return value.writer != nullptr ? value : beside.writer->Constant(beside.type(), value.literal);
}

bool DifferOnlyInSign(Type a, Type b) {
  const auto is_word = [](Type type) { return type == Type::kI32 || type == Type::kU32; };
  return (IsLong(a) && IsLong(b)) || (is_word(a) && is_word(b));
}

}  // namespace

Type Value::type() const { return writer->TypeOf(*this); }

Rewriter::Rewriter(const Kernel& source)
    : source_(source), target_(source), replacements_(source.instructions.size()), blocks_(1) {
  target_.instructions.clear();
}

Value Rewriter::Copy(const Instruction& in) {
  Instruction copy = in;
  for (ValueIndex& operand : copy.operands) {
    if (operand != kNoValue) operand = replacements_[operand].at;
  }
  return Add(copy);
}

Value Rewriter::Emit(Op op, Type type, std::initializer_list<Value> operands, int64_t immediate) {
  Instruction in = {.op = op, .type = type, .immediate = immediate};
  size_t k = 0;
  for (const Value& operand : operands) in.operands[k++] = operand.at;
  return Add(in);
}

Value Rewriter::ConstantBits(Type type, Bits bits) { return Emit(Op::kConstant, type, {}, bits); }

Value Rewriter::Constant(Type type, int64_t number) {
  return ConstantBits(type, FindEvaluator(Op::kConvert, type, Type::kI64)(number, 0, 0));
}

Value Rewriter::Float(Type type, double number) {
  return ConstantBits(type, FindEvaluator(Op::kConvert, type, Type::kF64)(ToBits(number), 0, 0));
}

Value Rewriter::Choose(Value condition, const std::function<Value()>& then,
                       const std::function<Value()>& otherwise) {
  Emit(Op::kIf, Type::kVoid, {condition});
  const Value first = then();
  Emit(Op::kElse, Type::kVoid);
  const Value second = otherwise();
  Emit(Op::kEnd, Type::kVoid);
  return Emit(Op::kPhi, first.type(), {first, second});
}

Kernel Rewriter::Finish() {
  const std::vector<int> old_numbers = Prune(target_);
  for (Instruction& in : target_.instructions) {
    if (in.op == Op::kParameter) in.immediate = old_numbers[in.immediate];
  }
  target_.parameter_count = source_.parameter_count;
  return std::move(target_);
}

Kernel Rewriter::Run(const std::function<Value(const Instruction&, ValueIndex)>& rewrite) {
  for (ValueIndex at = 0; at < std::ssize(source_.instructions); ++at)
    replacements_[at] = rewrite(source_.instructions[at], at);
  return Finish();
}

Value Rewriter::Append(const Instruction& in) {
  target_.instructions.push_back(in);
  return {this, static_cast<ValueIndex>(target_.instructions.size()) - 1};
}

void Rewriter::CloseBlock() {
  for (const Instruction& next : blocks_.back().nexts) Append(next);
  for (const Key& key : blocks_.back().shared) shared_.erase(key);
  blocks_.pop_back();
}

Value Rewriter::Add(const Instruction& in) {
  if (IsArithmetic(in.op)) {
    if (const std::optional<Value> folded = Fold(in)) return *folded;
  } else if (in.op == Op::kNext) {
    blocks_.back().nexts.push_back(in);
    return {};
  } else if (in.op != Op::kConstant) {
    if (in.op == Op::kElse || in.op == Op::kEnd) CloseBlock();
    if (in.op == Op::kElse || in.op == Op::kIf || in.op == Op::kLoop) blocks_.emplace_back();
    return Append(in);
  }
  const Key key = {in.op, in.type, in.operands, in.immediate};
  const auto [entry, is_new] = shared_.try_emplace(key);
  if (is_new) {
    entry->second = Append(in).at;
    blocks_.back().shared.push_back(key);
  }
  return {this, entry->second};
}

std::optional<Bits> Rewriter::BitsOf(ValueIndex value) const {
  if (value == kNoValue) return 0;
  const Instruction& in = target_.instructions[value];
  return in.op == Op::kConstant ? std::optional(in.immediate) : std::nullopt;
}

std::optional<Value> Rewriter::Fold(const Instruction& in) {
  const auto [a, b, c] = in.operands;
  const Instruction first = target_.instructions[a];
  if (in.op == Op::kSelect) {
    if (first.op == Op::kConstant || b == c) return Value(this, first.immediate != 0 ? b : c);
    return std::nullopt;
  }
  if (first.op == Op::kConstant && BitsOf(b) && BitsOf(c)) {
    const Evaluator evaluate = FindEvaluator(in.op, in.type, first.type);
    return ConstantBits(in.type, evaluate(first.immediate, *BitsOf(b), *BitsOf(c)));
  }
  if (in.op == Op::kConvert || in.op == Op::kBitcast) {
    if (in.type == first.type) return Value(this, a);
    if (in.op == Op::kConvert && DifferOnlyInSign(in.type, first.type))
      return Bitcast({this, a}, in.type);
    if (in.op == Op::kBitcast && first.op == Op::kBitcast)
      return Bitcast({this, first.operands[0]}, in.type);
  }
  return b == kNoValue || IsFloat(first.type) ? std::nullopt : FoldIdentity(in);
}

// For an operation on two integers or bools, of which one may be a constant.
std::optional<Value> Rewriter::FoldIdentity(const Instruction& in) {
  Value x(this, in.operands[0]);
  Value y(this, in.operands[1]);
  if (BitsOf(x.at) == 0) {
    if (in.op == Op::kShiftLeft || in.op == Op::kShiftRight || in.op == Op::kMulHigh) return x;
    if (in.op == Op::kLessEqual && IsUnsigned(x.type())) return Constant(Type::kBool, 1);
  }
  if (IsCommutative(in.op) && BitsOf(x.at)) std::swap(x, y);
  const std::optional<Bits> constant = BitsOf(y.at);
  if (!constant) return std::nullopt;
  if (*constant == 0) {
    if (in.op == Op::kAnd || in.op == Op::kMul || in.op == Op::kMulHigh) return y;
    if (in.op == Op::kLess && IsUnsigned(x.type())) return Constant(Type::kBool, 0);
    for (Op op : {Op::kAdd, Op::kSub, Op::kOr, Op::kXor, Op::kShiftLeft, Op::kShiftRight}) {
      if (in.op == op) return x;
    }
  }
  if (*constant == 1 && in.op == Op::kMul) return x;
  if (*constant == FindEvaluator(Op::kConvert, x.type(), Type::kI64)(-1, 0, 0)) {
    if (in.op == Op::kAnd) return x;
    if (in.op == Op::kOr) return y;
  }
  return std::nullopt;
}

Value Apply(Op op, Value a) { return a.writer->Emit(op, a.type(), {a}); }

Value Apply(Op op, Value a, Value b) {
  a = TypedLike(a, b);
  return a.writer->Emit(op, IsComparison(op) ? Type::kBool : a.type(), {a, TypedLike(b, a)});
}

Value Select(Value condition, Value if_true, Value if_false) {
  Rewriter& out = *condition.writer;
  if (if_true.writer == nullptr && if_false.writer == nullptr)
    if_true = out.Constant(Type::kU32, if_true.literal);
  if_true = TypedLike(if_true, if_false);
  return out.Emit(Op::kSelect, if_true.type(), {condition, if_true, TypedLike(if_false, if_true)});
}

Value Convert(Value a, Type type) { return a.writer->Emit(Op::kConvert, type, {a}); }
Value Bitcast(Value a, Type type) { return a.writer->Emit(Op::kBitcast, type, {a}); }

}  // namespace ferrite::kernel::legalise
