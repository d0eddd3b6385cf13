#include "core/kernel/expr.h"

#include <limits>

#include "absl/container/inlined_vector.h"
#include "core/kernel/node.h"

namespace ferrite::kernel {
namespace {

using Kind = Expr::Node::Kind;

Expr Literal(Type type, Bits bits) {
  auto node =
      std::make_shared<Expr::Node>(type == Type::kIndex ? Kind::kDim : Kind::kConstant, type);
  node->untyped = true;
  node->bits = bits;
  if (type == Type::kIndex) node->dim = bits;
  return Expr(std::move(node));
}

template <typename T>
Expr Extreme(Type type, bool highest) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) {
    return Constant(type, ToBits(highest ? Limits::infinity() : -Limits::infinity()));
  } else {
    return Constant(type, ToBits(highest ? Limits::max() : Limits::min()));
  }
}

Expr Extreme(Type type, bool highest) {
  switch (type) {
    case Type::kBool:
      return Extreme<bool>(type, highest);
    case Type::kI32:
      return Extreme<int32_t>(type, highest);
    case Type::kU32:
      return Extreme<uint32_t>(type, highest);
    case Type::kI64:
    case Type::kIndex:
      return Extreme<int64_t>(type, highest);
    case Type::kU64:
      return Extreme<uint64_t>(type, highest);
    case Type::kF32:
      return Extreme<float>(type, highest);
    case Type::kF64:
      return Extreme<double>(type, highest);
    default:
      break;
  }
  return Mistake("void has no extremes");
}

bool AreIndices(const Expr& a, const Expr& b) { return CommonType(a, b) == Type::kIndex; }

}  // namespace

Expr::Node::~Node() {
  if (kind != Kind::kOperation) return;
  absl::InlinedVector<Expr, 8> orphans;
  const auto adopt_operands = [&](const Node& node) {
    for (Expr& operand : node.operands) {
      if (!operand.defined() || operand.node()->kind != Kind::kOperation) continue;
      try {
        orphans.push_back(std::move(operand));
      } catch (const std::bad_alloc&) {
        // It goes with its parent, one level deeper.
      }
    }
  };
  adopt_operands(*this);
  while (!orphans.empty()) {
    const Expr last = std::move(orphans.back());
    orphans.pop_back();
    if (last.node().use_count() == 1) adopt_operands(*last.node());
  }
}

Expr::Expr(double value) : Expr(Literal(Type::kF32, ToBits(value))) {}
Expr Expr::Bool(bool value) { return Literal(Type::kBool, value); }
Expr Expr::Whole(int64_t value) { return Literal(Type::kIndex, value); }

Expr::Expr(const Dim& index) {
  auto node = std::make_shared<Node>(Kind::kDim, Type::kIndex);
  node->dim = index;
  node_ = std::move(node);
}

Type Expr::type() const { return defined() ? node_->type : Type::kVoid; }

std::optional<Dim> Expr::AsDim() const {
  if (!defined() || node_->kind != Kind::kDim) return std::nullopt;
  return node_->dim;
}

bool Expr::SameAs(const Expr& other) const {
  if (node_ == other.node_) return true;
  if (type() != other.type() || type() == Type::kVoid) return false;
  const Node& a = *node_;
  const Node& b = *other.node_;
  if (a.kind != b.kind) return false;
  if (a.kind == Kind::kDim) return a.dim == b.dim;
  if (a.kind == Kind::kValue)
    return a.builder == b.builder && a.value == b.value && a.block == b.block;
  return a.kind == Kind::kConstant && a.untyped == b.untyped && a.bits == b.bits;
}

Expr Constant(Type type, Bits bits) {
  if (type == Type::kIndex) return Dim(bits);
  auto node = std::make_shared<Expr::Node>(Kind::kConstant, type);
  node->bits = bits;
  return Expr(std::move(node));
}

Expr Mistake(std::string message) {
  auto node = std::make_shared<Expr::Node>(Kind::kMistake, Type::kVoid);
  node->mistake = std::make_unique<const std::string>(std::move(message));
  return Expr(std::move(node));
}

std::optional<Bits> ConstantBits(const Expr& x) {
  if (!x.defined()) return std::nullopt;
  const Expr::Node& node = *x.node();
  if (node.kind == Kind::kDim && node.dim.is_constant()) return node.dim.constant();
  if (node.kind != Kind::kConstant) return std::nullopt;
  if (node.untyped && node.type == Type::kF32)
    return ToBits(static_cast<float>(FromBits<double>(node.bits)));
  return node.bits;
}

Expr Lowest(Type type) { return Extreme(type, false); }
Expr Highest(Type type) { return Extreme(type, true); }

Expr operator+(const Expr& a, const Expr& b) { return Apply(Op::kAdd, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return Apply(Op::kSub, a, b); }
Expr operator*(const Expr& a, const Expr& b) { return Apply(Op::kMul, a, b); }
Expr operator/(const Expr& a, const Expr& b) {
  return Apply(AreIndices(a, b) ? Op::kFloorDiv : Op::kDiv, a, b);
}
Expr operator%(const Expr& a, const Expr& b) {
  return Apply(AreIndices(a, b) ? Op::kFloorMod : Op::kRem, a, b);
}
Expr operator-(const Expr& a) { return Apply(Op::kNeg, a); }
Expr FloorDiv(const Expr& a, const Expr& b) { return Apply(Op::kFloorDiv, a, b); }
Expr FloorMod(const Expr& a, const Expr& b) { return Apply(Op::kFloorMod, a, b); }
Expr Min(const Expr& a, const Expr& b) { return Apply(Op::kMin, a, b); }
Expr Max(const Expr& a, const Expr& b) { return Apply(Op::kMax, a, b); }
Expr Clamp(const Expr& x, const Expr& low, const Expr& high) { return Min(Max(x, low), high); }
Expr Abs(const Expr& a) { return Apply(Op::kAbs, a); }
Expr MulHigh(const Expr& a, const Expr& b) { return Apply(Op::kMulHigh, a, b); }

Expr MulAdd(const Expr& a, const Expr& b, const Expr& c) { return Apply(Op::kMulAdd, a, b, c); }
Expr Sqrt(const Expr& a) { return Apply(Op::kSqrt, a); }
Expr Floor(const Expr& a) { return Apply(Op::kFloor, a); }
Expr Ceil(const Expr& a) { return Apply(Op::kCeil, a); }
Expr Trunc(const Expr& a) { return Apply(Op::kTrunc, a); }
Expr RoundEven(const Expr& a) { return Apply(Op::kRoundEven, a); }

Expr operator&(const Expr& a, const Expr& b) { return Apply(Op::kAnd, a, b); }
Expr operator|(const Expr& a, const Expr& b) { return Apply(Op::kOr, a, b); }
Expr operator^(const Expr& a, const Expr& b) { return Apply(Op::kXor, a, b); }
Expr operator~(const Expr& a) { return Apply(Op::kNot, a); }
Expr operator<<(const Expr& a, const Expr& b) { return Apply(Op::kShiftLeft, a, b); }
Expr operator>>(const Expr& a, const Expr& b) { return Apply(Op::kShiftRight, a, b); }
Expr operator&&(const Expr& a, const Expr& b) {
  return Coerce(a, Type::kBool, "an operand of &&") & Coerce(b, Type::kBool, "an operand of &&");
}
Expr operator||(const Expr& a, const Expr& b) {
  return Coerce(a, Type::kBool, "an operand of ||") | Coerce(b, Type::kBool, "an operand of ||");
}
Expr operator!(const Expr& a) { return ~Coerce(a, Type::kBool, "the operand of !"); }

Expr operator==(const Expr& a, const Expr& b) { return Apply(Op::kEqual, a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return Apply(Op::kNotEqual, a, b); }
Expr operator<(const Expr& a, const Expr& b) { return Apply(Op::kLess, a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return Apply(Op::kLessEqual, a, b); }
Expr operator>(const Expr& a, const Expr& b) { return Apply(Op::kLess, b, a); }
Expr operator>=(const Expr& a, const Expr& b) { return Apply(Op::kLessEqual, b, a); }

}  // namespace ferrite::kernel
