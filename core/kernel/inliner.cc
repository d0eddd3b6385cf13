#include "core/kernel/inliner.h"

#include <algorithm>
#include <utility>

#include "core/kernel/node.h"

namespace ferrite::kernel {
namespace {

bool IsNatural(const Expr& x) {
  const std::optional<Dim> dim = x.AsDim();
  return dim && dim->LowerBound() >= 0;
}

}  // namespace

Inliner::Inliner(Builder& builder, const Kernel& kernel, std::vector<Expr> parameters,
                 std::vector<int> buffers)
    : builder_(builder),
      code_(kernel.instructions),
      parameters_(std::move(parameters)),
      buffers_(std::move(buffers)),
      block_end_(code_.size(), kNoValue),
      values_(code_.size()) {
  std::vector<ValueIndex> open;
  for (ValueIndex at = 0; at < std::ssize(code_); ++at) {
    const Op op = code_[at].op;
    if (op == Op::kElse || op == Op::kEnd) {
      block_end_[open.back()] = at;
      open.pop_back();
    }
    if (op == Op::kIf || op == Op::kElse || op == Op::kLoop) open.push_back(at);
  }
}

void Inliner::Write(std::span<const Expr> position, const Expr& accumulator) {
  MoveTo(position, accumulator);
  WriteRange(0);
}

void Inliner::MoveTo(std::span<const Expr> position, const Expr& accumulator) {
  position_ = position;
  accumulator_ = accumulator;
}

Inliner::Values Inliner::Loop(ValueIndex head, const Expr& count, const Values& initial,
                              const Body& body) {
  if (static_cast<LoopKind>(code_[head].immediate) != LoopKind::kParallel)
    return builder_.Fold(count, initial, body);
  builder_.ParallelFor(count, [&](const Expr& counter) { body(counter, {}); });
  return {};
}

void Inliner::Store(int buffer, const Expr& index, const Expr& value) {
  builder_.Store(buffer, index, value);
}

void Inliner::WriteRange(ValueIndex at, ValueIndex end) {
  for (; at < end && at < std::ssize(code_); ++at) {
    const Instruction& in = code_[at];
    if (in.op == Op::kElse || in.op == Op::kEnd || in.op == Op::kNext) return;
    if (in.op == Op::kIf) {
      at = WriteIf(at);
    } else if (in.op == Op::kLoop) {
      at = WriteLoop(at);
    } else {
      values_[at] = Translate(in);
    }
  }
}

ValueIndex Inliner::WriteIf(ValueIndex head) {
  const ValueIndex middle = block_end_[head];
  const bool has_else = code_[middle].op == Op::kElse;
  const ValueIndex end = has_else ? block_end_[middle] : middle;
  ValueIndex last = end;
  while (last + 1 < std::ssize(code_) && code_[last + 1].op == Op::kPhi) ++last;
  const auto branch = [&](ValueIndex first, int side) {
    WriteRange(first);
    Values results;
    for (ValueIndex phi = end + 1; phi <= last; ++phi)
      results.push_back(values_[code_[phi].operands[side]]);
    return results;
  };
  const Values results = builder_.ChooseAll(
      values_[code_[head].operands[0]], [&] { return branch(head + 1, 0); },
      [&] { return branch(has_else ? middle + 1 : end, 1); });
  std::ranges::copy(results, values_.begin() + end + 1);
  return last;
}

ValueIndex Inliner::WriteLoop(ValueIndex head) {
  const ValueIndex end = block_end_[head];
  const ValueIndex first_carry = head + 1;
  Values initial;
  for (ValueIndex at = first_carry; code_[at].op == Op::kCarry; ++at)
    initial.push_back(values_[code_[at].operands[0]]);
  const auto carries = static_cast<ValueIndex>(initial.size());
  const auto body = [&](const Expr& counter, const Values& state) {
    values_[head] = counter;
    std::ranges::copy(state, values_.begin() + first_carry);
    WriteRange(first_carry + carries);
    Values next(carries);
    for (ValueIndex at = end - carries; at < end; ++at) {
      const ValueIndex carry = code_[at].operands[0];
      const Expr& term = values_[code_[at].operands[1]];
      const int64_t combine = code_[carry].immediate;
      next[carry - first_carry] =
          combine == 0 ? term : Combine(static_cast<Op>(combine), values_[carry], term);
    }
    return next;
  };
  const Expr count = values_[code_[head].operands[0]];
  std::ranges::copy(Loop(head, count, initial, body), values_.begin() + first_carry);
  return end;
}

Expr Inliner::Translate(const Instruction& in) {
  const auto operand = [&](int k) {
    return in.operands[k] == kNoValue ? Expr() : values_[in.operands[k]];
  };
  const Expr a = operand(0), b = operand(1), c = operand(2);
  if (IsAtomic(in.op)) return builder_.Atomic(in.op, buffers_[in.immediate], a, b, c);
  switch (in.op) {
    case Op::kConstant:
      return Constant(in.type, in.immediate);
    case Op::kParameter:
      return parameters_[in.immediate];
    case Op::kGridIndex:
      return position_[in.immediate];
    case Op::kAccumulator:
      return Coerce(accumulator_, in.type, "the accumulator");
    case Op::kLoad:
      return builder_.Load(buffers_[in.immediate], a);
    case Op::kStore:
      Store(buffers_[in.immediate], a, b);
      return {};
    case Op::kFault:
      builder_.Fault(static_cast<int>(in.immediate), a);
      return {};
    case Op::kBreakIf:
      builder_.BreakIf(a);
      return {};
    case Op::kSelect:
      return Select(a, b, c);
    case Op::kConvert:
      return Convert(a, in.type);
    case Op::kBitcast:
      return Bitcast(a, in.type);
    case Op::kDiv:
    case Op::kRem:
      // The rounding forms stay Dims, and so simplify with the new position.
      if (IsNatural(a) && IsNatural(b) && b.AsDim()->LowerBound() > 0)
        return in.op == Op::kDiv ? FloorDiv(a, b) : FloorMod(a, b);
      return Apply(in.op, a, b);
    default:
      return Apply(in.op, a, b, c);
  }
}

}  // namespace ferrite::kernel
