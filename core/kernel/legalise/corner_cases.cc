#include <cmath>

#include "core/kernel/legalise/passes.h"
#include "core/kernel/legalise/rewriter.h"

namespace ferrite::kernel::legalise {
namespace {

// Which values are certainly not negative. Sums and products of indices count, as they never wrap.
std::vector<bool> FindNaturals(const std::vector<Instruction>& code) {
  std::vector<bool> natural;
  const auto is_natural = [&](const Instruction& in) -> bool {
    if (IsUnsigned(in.type)) return true;
    const auto [a, b, c] = in.operands;
    switch (in.op) {
      case Op::kConstant:
        return in.immediate >= 0;
      case Op::kGridIndex:
      case Op::kLocalIndex:
      case Op::kLoop:
        return true;
      case Op::kAdd:
      case Op::kMul:
        return in.type == Type::kIndex && natural[a] && natural[b];
      case Op::kDiv:
      case Op::kFloorDiv:
      case Op::kMin:
        return natural[a] && natural[b];
      case Op::kMax:
      case Op::kAnd:
        return natural[a] || natural[b];
      case Op::kRem:
      case Op::kShiftRight:
        return natural[a];
      case Op::kFloorMod:
        return natural[b];
      case Op::kSelect:
        return natural[b] && natural[c];
      default:
        return false;
    }
  };
  for (const Instruction& in : code) natural.push_back(is_natural(in));
  return natural;
}

int Width(Type integer) { return IsLong(integer) ? 64 : 32; }
Type UnsignedOf(Type integer) { return IsLong(integer) ? Type::kU64 : Type::kU32; }

// `a` and `b` are not negative.
Value DivideNaturals(bool remainder, Value a, Value b) {
  const Value divisor = Max(b, 1);
  return remainder ? a % divisor : Select(b == 0, 0, a / divisor);
}

Value DivideSigned(Op op, Value a, Value a_negative, Value b, Value b_negative) {
  const Type type = a.type();
  const Value x = Convert(Select(a_negative, -a, a), UnsignedOf(type));
  const Value y = Convert(Select(b_negative, -b, b), UnsignedOf(type));
  const Value signs_differ = a_negative ^ b_negative;
  if (op == Op::kDiv || op == Op::kFloorDiv) {
    const Value whole = DivideNaturals(false, x, y);
    const Value quotient = Convert(whole, type);
    if (op == Op::kDiv) return Select(signs_differ, -quotient, quotient);
    const Value inexact = whole * y != x && b != 0;
    return Select(signs_differ, Select(inexact, ~quotient, -quotient), quotient);
  }
  const Value rest = Convert(DivideNaturals(true, x, y), type);
  const Value remainder = Select(a_negative, -rest, rest);
  return op == Op::kRem ? remainder : Select(signs_differ && rest != 0, remainder + b, remainder);
}

Value Shift(Op op, Value a, Value count, Type sized) {
  const Value natural = Convert(count, UnsignedOf(sized));
  const int last = Width(sized) - 1;
  const Value shifted = Apply(op, a, Convert(Convert(Min(natural, last), sized), a.type()));
  const bool keeps_sign = op == Op::kShiftRight && !IsUnsigned(sized);
  return keeps_sign ? shifted : Select(natural <= last, shifted, 0);
}

Value Saturate(Value x, Type integer) {
  Rewriter& out = *x.writer;
  const int digits = Width(integer) - (IsUnsigned(integer) ? 0 : 1);
  const Value limit = out.Float(x.type(), std::ldexp(1.0, digits));
  const Value highest = out.Constant(integer, static_cast<int64_t>(~uint64_t{0} >> (64 - digits)));
  const Value inside = x < limit && x > (IsUnsigned(integer) ? Value(0) : -limit);
  const Value extreme = Select(x > 0, highest, Select(x < 0, ~highest, 0));
  return Select(inside, Convert(Select(inside, x, 0), integer), extreme);
}

}  // namespace

Kernel DefineCornerCases(const Kernel& kernel) {
  const std::vector<bool> natural = FindNaturals(kernel.instructions);
  const Type index_type = kernel.index_bits == 64 ? Type::kI64 : Type::kI32;
  Rewriter out(kernel);
  return out.Run([&](const Instruction& in, ValueIndex) {
    if (!IsArithmetic(in.op) || IsFloat(in.type) || in.type == Type::kBool) return out.Copy(in);
    const Type sized = in.type == Type::kIndex ? index_type : in.type;
    const Value a = out.Operand(in, 0);
    if (in.op == Op::kConvert && IsFloat(a.type())) return Convert(Saturate(a, sized), in.type);
    if (in.op == Op::kShiftLeft || in.op == Op::kShiftRight)
      return Shift(in.op, a, out.Operand(in, 1), sized);
    const bool remainder = in.op == Op::kRem || in.op == Op::kFloorMod;
    if (!remainder && in.op != Op::kDiv && in.op != Op::kFloorDiv) return out.Copy(in);

    const Value b = out.Operand(in, 1);
    // A kI64 always goes through kU64, which is the only division that pairs have.
    if (natural[in.operands[0]] && natural[in.operands[1]] && in.type != Type::kI64)
      return DivideNaturals(remainder, a, b);
    const auto negative = [&](int k) {
      return natural[in.operands[k]] ? out.Constant(Type::kBool, 0) : out.Operand(in, k) < 0;
    };
    return Convert(
        DivideSigned(in.op, Convert(a, sized), negative(0), Convert(b, sized), negative(1)),
        in.type);
  });
}

}  // namespace ferrite::kernel::legalise
