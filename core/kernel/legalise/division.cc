#include "core/kernel/legalise/float_format.h"
#include "core/kernel/legalise/passes.h"

namespace ferrite::kernel::legalise {
namespace {

// The whole number `quotient` is less than 1 from the truth, and `remainder`, a kI32, is what is
// left of the dividend.
struct Estimate {
  Value quotient, remainder;
};

// Divides a * 2^23 by b, where b has 24 bits and b <= a < 2 * b. The target's division only gives
// guesses, from operands far from the denormals, and the remainder is exact although it wraps.
Estimate EstimateQuotient(Value a, Value b) {
  Rewriter& out = *a.writer;
  const Value reciprocal = 1 / F32(b);
  const Value guess = U32(F32(a) * (reciprocal * out.Float(Type::kF32, 0x1p23)));
  const Value rest = I32((a << 23) - guess * b);
  const Value correction = I32(Apply(Op::kRoundEven, F32(rest) * reciprocal));
  return {guess + U32(correction), rest - correction * I32(b)};
}

// For a result that is 0 or normal, and a divisor that is normal.
Value OrdinaryQuotient(const Parts& a, const Parts& b, Value x, Value y, Value field) {
  const auto [quotient, remainder] = EstimateQuotient(x, y);
  // A quotient of 24-bit numbers is never halfway between two others.
  const Value half = I32(y >> 1);
  const Value rounded = quotient + U32(remainder > half) - U32(remainder < -half);
  return Select(a.magnitude == 0, 0, (field << 23) + rounded) | (a.sign ^ b.sign);
}

Value AnyQuotient(Value dividend, Value divisor) {
  const Parts a = UnpackNormalised(dividend);
  const Parts b = UnpackNormalised(divisor);
  const Value smaller = U32(a.significand < b.significand);
  const auto [quotient, remainder] = EstimateQuotient(a.significand << smaller, b.significand);
  const Value too_large = remainder < 0;
  const Value twice_rest = (U32(remainder) + Select(too_large, b.significand, 0)) << 1;
  const Value extended = ((quotient - U32(too_large)) << 2) |
                         Select(twice_rest > b.significand, 2, 0) | U32(remainder != 0);
  return AssembleQuotient(a, b, Round(extended, a.exponent - b.exponent - I32(smaller) - 25));
}

Value Divide(Value dividend, Value divisor) {
  const Parts a = Unpack(dividend);
  const Parts b = Unpack(divisor);
  const auto significand = [](Value bits) { return (bits & 0x7FFFFF) | 0x800000; };
  const auto is_normal = [](const Parts& x) { return x.magnitude - 0x800000 < 0x7F000000; };
  const Value x = significand(dividend);
  const Value y = significand(divisor);
  const Value smaller = U32(x < y);
  // One less than the result's biased exponent.
  const Value field = (a.magnitude >> 23) - (b.magnitude >> 23) + (126 - smaller);
  const Value ordinary = is_normal(b) && (a.magnitude == 0 || (is_normal(a) && field < 254));
  return dividend.writer->Choose(
      ordinary, [&] { return OrdinaryQuotient(a, b, x << smaller, y, field); },
      [&] { return AnyQuotient(dividend, divisor); });
}

}  // namespace

Kernel RoundDivisions(const Kernel& kernel) {
  Rewriter out(kernel);
  return out.Run([&](const Instruction& in, ValueIndex) {
    if (in.op != Op::kDiv || in.type != Type::kF32) return out.Copy(in);
    const Value a = Bitcast(out.Operand(in, 0), Type::kU32);
    return Bitcast(Divide(a, Bitcast(out.Operand(in, 1), Type::kU32)), Type::kF32);
  });
}

}  // namespace ferrite::kernel::legalise
