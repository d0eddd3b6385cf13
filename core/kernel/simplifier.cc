// Makes operations: settles their types, folds constants, and applies the identities that hold for
// every value. Floats are never reassociated.

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "core/kernel/node.h"

namespace ferrite::kernel {
namespace {

using Kind = Expr::Node::Kind;

bool IsUntyped(const Expr& x) { return x.defined() && x.node()->untyped; }
bool IsOperation(const Expr& x, Op op) {
  return x.node()->kind == Kind::kOperation && x.node()->op == op;
}
const Expr& OperandOf(const Expr& x, int k) { return x.node()->operands[k]; }
const Dim* DimOf(const Expr& x) { return x.node()->kind == Kind::kDim ? &x.node()->dim : nullptr; }

Expr Operation(Op op, Type type, std::array<Expr, 3> operands, bool untyped = false) {
  auto node = std::make_shared<Expr::Node>(Kind::kOperation, type);
  node->op = op;
  node->operands = std::move(operands);
  node->untyped = untyped;
  return Expr(std::move(node));
}

// The first mistake among the operands, or else a new one about their types.
Expr TypeMistake(Op op, std::span<const Expr> operands) {
  std::string message = absl::StrCat("cannot apply ", OpName(op), " to ");
  for (const Expr& operand : operands) {
    if (operand.defined() && operand.node()->kind == Kind::kMistake) return operand;
    absl::StrAppend(&message, &operand == operands.data() ? "" : " and ",
                    operand.defined() ? TypeName(operand.type()) : "an undefined expression");
  }
  return Mistake(std::move(message));
}

// Of several operands, the one with the firmest claim gives its type to the others.
constexpr int kFixedType = 5;
int Firmness(const Expr& x) {
  if (!IsUntyped(x)) return x.type() == Type::kIndex ? 3 : kFixedType;
  return x.type() == Type::kF32 ? 4 : x.type() == Type::kIndex ? 2 : 1;
}

Type CommonTypeOf(std::span<const Expr> operands) {
  const Type type = std::ranges::max_element(operands, {}, Firmness)->type();
  const auto clashes = [&](const Expr& x) { return Firmness(x) == kFixedType && x.type() != type; };
  return std::ranges::any_of(operands, clashes) ? Type::kVoid : type;
}

Bits FromDouble(Type type, double value) {
  return FindEvaluator(Op::kConvert, type, Type::kF64)(ToBits(value), 0, 0);
}

// The C++ number with these bits, which for a float are a double's.
Expr Untyped(Type type, Bits bits) {
  if (IsFloat(type)) return FromBits<double>(bits);
  return type == Type::kBool ? Expr(bits != 0) : Expr(bits);
}

// An index is kept as `data + dim`, so that a Dim added later can still cancel or combine.
struct IndexSum {
  Expr data;  // Undefined for a Dim.
  Dim dim;

  static IndexSum Of(const Expr& x) {
    if (const Dim* dim = DimOf(x)) return {{}, *dim};
    if (IsOperation(x, Op::kAdd) && DimOf(OperandOf(x, 1)))
      return {OperandOf(x, 0), *DimOf(OperandOf(x, 1))};
    return {x, 0};
  }

  Expr Joined() const {
    if (!data.defined()) return dim;
    return dim == Dim(0) ? data : Operation(Op::kAdd, Type::kIndex, {data, dim});
  }
};

// The functions below return an undefined Expr when they have nothing simpler to offer.

Expr Decided(bool always, bool never) {
  return always || never ? Constant(Type::kBool, always) : Expr();
}

Expr SimplifyDims(Op op, const Dim& a, const Dim& b) {
  const auto below = [](const Dim& low, const Dim& high) {
    return ProvablyAtMost(low + Dim(1), high);
  };
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kFloorDiv:
      return a / b;
    case Op::kFloorMod:
      return a % b;
    case Op::kMin:
      return Min(a, b);
    case Op::kMax:
      return Max(a, b);
    case Op::kEqual:
      return Decided(a == b, below(a, b) || below(b, a));
    case Op::kNotEqual:
      return Decided(below(a, b) || below(b, a), a == b);
    case Op::kLess:
      return Decided(below(a, b), ProvablyAtMost(b, a));
    case Op::kLessEqual:
      return Decided(ProvablyAtMost(a, b), below(b, a));
    default:
      return {};
  }
}

Expr SimplifyIndices(Op op, const Expr& a, const Expr& b) {
  if (DimOf(a) && DimOf(b)) return SimplifyDims(op, *DimOf(a), *DimOf(b));
  const IndexSum x = IndexSum::Of(a), y = IndexSum::Of(b);
  if (op == Op::kAdd || op == Op::kSub) {
    Expr data = x.data;
    if (y.data.defined() && x.data.defined()) {
      data = Operation(op, Type::kIndex, {x.data, y.data});
    } else if (y.data.defined()) {
      data = op == Op::kAdd ? y.data : -y.data;
    }
    return IndexSum{data, op == Op::kAdd ? x.dim + y.dim : x.dim - y.dim}.Joined();
  }
  if (op == Op::kMul && DimOf(b) && x.dim != Dim(0)) return x.data * b + Expr(x.dim * y.dim);
  return {};
}

// `a op k`, where k is the constant `b`.
Expr SimplifyFloatBy(Op op, const Expr& a, Bits b) {
  const double k = a.type() == Type::kF32 ? FromBits<float>(b) : FromBits<double>(b);
  // -0 + 0 is +0, so adding +0 is not an identity.
  if (k == 0 && op == (std::signbit(k) ? Op::kAdd : Op::kSub)) return a;
  if (k == 1 && op == Op::kMul) return a;
  if (std::isinf(k) && op == (k > 0 ? Op::kMin : Op::kMax)) return a;
  int exponent = 0;
  if (op == Op::kDiv && std::abs(std::frexp(k, &exponent)) == 0.5 && std::abs(exponent) < 126)
    return a * (1 / k);
  return {};
}

Expr SimplifyIntegerBy(Op op, const Expr& a, const Expr& b, Bits k) {
  const Type type = a.type();
  switch (op) {
    case Op::kAdd:
    case Op::kSub:
    case Op::kXor:
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return k == 0 ? a : Expr();
    case Op::kMul:
      return k == 1 ? a : k == 0 ? b : Expr();
    case Op::kDiv:
    case Op::kFloorDiv:
      return k == 1 ? a : Expr();
    case Op::kRem:
    case Op::kFloorMod:
      return k == 1 ? Constant(type, 0) : Expr();
    case Op::kAnd:
    case Op::kOr:
      if (k != 0 && k != FindEvaluator(Op::kNot, type, type)(0, 0, 0)) return {};
      return (k == 0) == (op == Op::kOr) ? a : b;
    case Op::kMin:
      return k == ConstantBits(Highest(type)) ? a : Expr();
    case Op::kMax:
      return k == ConstantBits(Lowest(type)) ? a : Expr();
    default:
      return {};
  }
}

// The operands have one type, and a constant operand of a commutative operation comes second.
Expr Simplify(Op op, const Expr& a, const Expr& b, const Expr& c) {
  const Type type = a.type();
  if (!b.defined()) {
    if ((op == Op::kNeg || op == Op::kNot) && IsOperation(a, op)) return OperandOf(a, 0);
    if (op == Op::kAbs && IsOperation(a, op)) return a;
    if (op == Op::kNeg && DimOf(a)) return -*DimOf(a);
    if (op == Op::kAbs && DimOf(a)) return Max(*DimOf(a), -*DimOf(a));
    return {};
  }
  if (op == Op::kMulAdd) {
    if (ConstantBits(b) == FromDouble(type, 1)) return a + c;
    return ConstantBits(a) == FromDouble(type, 1) ? b + c : Expr();
  }
  if (type == Type::kIndex) {
    if (Expr simpler = SimplifyIndices(op, a, b); simpler.defined()) return simpler;
  }
  if ((op == Op::kMin || op == Op::kMax || op == Op::kAnd || op == Op::kOr) && a.SameAs(b))
    return a;
  const std::optional<Bits> k = ConstantBits(b);
  if (!k) return {};
  return IsFloat(type) ? SimplifyFloatBy(op, a, *k) : SimplifyIntegerBy(op, a, b, *k);
}

// Bools are ordered with false first, but the language has only logic for them.
Expr OrderBools(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::kMin:
      return a && b;
    case Op::kMax:
      return a || b;
    case Op::kLess:
      return !a && b;
    case Op::kLessEqual:
      return !a || b;
    default:
      return {};
  }
}

}  // namespace

Type CommonType(const Expr& a, const Expr& b) { return CommonTypeOf(std::array{a, b}); }

Expr Apply(Op op, const Expr& a, const Expr& b, const Expr& c) {
  std::array<Expr, 3> all = {a, b, c};
  const std::span<Expr> operands(all.data(), OperandCount(op));
  // Arithmetic on C++ numbers gives another, so it is done at full precision.
  const bool untyped =
      std::ranges::all_of(operands, [](const Expr& x) { return IsUntyped(x) && ConstantBits(x); });
  Type type = CommonTypeOf(operands);
  if (untyped && (type == Type::kF32 || op == Op::kSqrt)) type = Type::kF64;
  if (op == Op::kMulAdd && type != Type::kVoid && !IsFloat(type)) return a * b + c;
  if (type == Type::kBool) {
    if (Expr logic = OrderBools(op, a, b); logic.defined()) return logic;
  }
  const Type result = IsComparison(op) ? Type::kBool : type;
  const Evaluator evaluate = FindEvaluator(op, result, type);
  if (evaluate == nullptr) return TypeMistake(op, operands);

  for (Expr& operand : operands) operand = Convert(operand, type);
  if (std::ranges::all_of(operands, [](const Expr& x) { return ConstantBits(x).has_value(); })) {
    const auto bits = [&](int k) { return ConstantBits(all[k]).value_or(0); };
    return (untyped ? Untyped : Constant)(result, evaluate(bits(0), bits(1), bits(2)));
  }
  if (IsCommutative(op) && (ConstantBits(all[0]) || DimOf(all[0])) && !ConstantBits(all[1]))
    std::swap(all[0], all[1]);
  const Expr simpler = Simplify(op, all[0], all[1], all[2]);
  return simpler.defined() ? simpler : Operation(op, result, std::move(all));
}

Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  Expr test = Coerce(condition, Type::kBool, "the condition of a select");
  if (test.type() == Type::kVoid) return test;
  const Type type = CommonType(if_true, if_false);
  if (type == Type::kVoid) return TypeMistake(Op::kSelect, std::array{if_true, if_false});
  const bool untyped = IsUntyped(if_true) && IsUntyped(if_false);
  const auto settled = [&](const Expr& x) {
    if (!untyped) return Convert(x, type);
    if (x.type() == type) return x;
    const std::optional<Bits> whole = ConstantBits(x);
    return !whole ? x : IsFloat(type) ? Expr(static_cast<double>(*whole)) : Expr(*whole);
  };
  Expr a = settled(if_true), b = settled(if_false);
  if (const std::optional<Bits> known = ConstantBits(test)) return *known != 0 ? a : b;
  if (a.SameAs(b)) return a;
  if (IsOperation(test, Op::kNot))
    return Operation(Op::kSelect, type, {OperandOf(test, 0), b, a}, untyped);
  return Operation(Op::kSelect, type, {test, a, b}, untyped);
}

Expr Convert(const Expr& a, Type type) {
  if (a.type() == Type::kVoid) return TypeMistake(Op::kConvert, {&a, 1});
  if (type == Type::kVoid) return Mistake("cannot convert to void");
  const Expr::Node& node = *a.node();
  if (node.untyped && node.kind == Kind::kOperation) {
    return Select(OperandOf(a, 0), Convert(OperandOf(a, 1), type), Convert(OperandOf(a, 2), type));
  }
  if (node.untyped && node.type == Type::kF32)
    return Constant(type, FromDouble(type, FromBits<double>(node.bits)));
  if (node.type == type && !node.untyped) return a;
  if (const std::optional<Bits> bits = ConstantBits(a)) {
    return Constant(type, FindEvaluator(Op::kConvert, type, node.type)(*bits, 0, 0));
  }
  // An index that was widened to i64 comes back unchanged, and so stays a Dim.
  if (node.type == Type::kI64 && IsOperation(a, Op::kConvert) && OperandOf(a, 0).type() == type &&
      !IsFloat(type)) {
    return OperandOf(a, 0);
  }
  return Operation(Op::kConvert, type, {a});
}

Expr Bitcast(const Expr& a, Type type) {
  if (a.type() == Type::kVoid) return TypeMistake(Op::kBitcast, {&a, 1});
  const Evaluator evaluate = FindEvaluator(Op::kBitcast, type, a.type());
  if (evaluate == nullptr)
    return Mistake(absl::StrCat("cannot bitcast ", TypeName(a.type()), " to ", TypeName(type)));
  if (const std::optional<Bits> bits = ConstantBits(a))
    return Constant(type, evaluate(*bits, 0, 0));
  const Expr source = IsOperation(a, Op::kBitcast) ? OperandOf(a, 0) : Convert(a, a.type());
  return source.type() == type ? source : Operation(Op::kBitcast, type, {source});
}

Expr Coerce(const Expr& x, Type type, std::string_view role) {
  if (!x.defined()) return Mistake(absl::StrCat(role, " is undefined"));
  if (x.node()->kind == Kind::kMistake) return x;
  if (x.type() == type || Firmness(x) < kFixedType) return Convert(x, type);
  return Mistake(absl::StrCat(role, " must be ", TypeName(type), ", not ", TypeName(x.type())));
}

}  // namespace ferrite::kernel
