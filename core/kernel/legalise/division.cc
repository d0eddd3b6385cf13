#include "core/kernel/legalise/float_format.h"
#include "core/kernel/legalise/passes.h"

namespace ferrite::kernel::legalise {
namespace {

// `quotient` is the rounding of a number very near the truth, and `remainder`, a kI32, is what is
// left of the dividend.
struct Estimate {
  Value quotient, remainder;
};

// Divides a * 2^23 by b, where b has 24 bits and b <= a < 2 * b. The target's division only gives
// guesses, from operands far from the denormals, and the remainder is exact although it wraps.
Estimate EstimateQuotient(Value a, Value b, Op rounding) {
  Rewriter& out = *a.writer;
  const Value reciprocal = 1 / F32(b);
  const Value guess = U32(F32(a) * (reciprocal * out.Float(Type::kF32, 0x1p23)));
  const Value rest = I32((a << 23) - guess * b);
  const Value correction = I32(Apply(rounding, F32(rest) * reciprocal));
  return {guess + U32(correction), rest - correction * I32(b)};
}

// The significand of a normal quotient, which is never halfway between two floats.
Value NearestQuotient(Value a, Value b) {
  const auto [quotient, remainder] = EstimateQuotient(a, b, Op::kFloor);
  return quotient + U32(remainder > I32(b >> 1));
}

Value AnyQuotient(Value dividend, Value divisor) {
  const Parts a = UnpackNormalised(dividend);
  const Parts b = UnpackNormalised(divisor);
  const Value smaller = U32(a.significand < b.significand);
  const auto [quotient, remainder] =
      EstimateQuotient(a.significand << smaller, b.significand, Op::kRoundEven);
  const Value too_large = remainder < 0;
  const Value twice_rest = (U32(remainder) + Select(too_large, b.significand, 0)) << 1;
  const Value extended = ((quotient - U32(too_large)) << 2) |
                         Select(twice_rest > b.significand, 2, 0) | U32(remainder != 0);
  return AssembleQuotient(a, b, Round(extended, a.exponent - b.exponent - I32(smaller) - 25));
}

// The short way serves a normal divisor, where the dividend and the result are both normal or 0.
Value Divide(Value dividend, Value divisor) {
  const auto significand = [](Value bits) { return (bits & 0x7FFFFF) | 0x800000; };
  const auto is_normal = [](Value magnitude) { return magnitude - 0x800000 < 0x7F000000; };
  const Value a = dividend & 0x7FFFFFFF;
  const Value b = divisor & 0x7FFFFFFF;
  const Value x = significand(dividend);
  const Value y = significand(divisor);
  const Value smaller = U32(x < y);
  // One less than the result's biased exponent.
  const Value field = (a >> 23) - (b >> 23) + (126 - smaller);
  const auto short_way = [&] {
    const Value magnitude = (field << 23) + NearestQuotient(x << smaller, y);
    return Select(a == 0, 0, magnitude) | ((dividend ^ divisor) & kSingle.sign());
  };
  return dividend.writer->Choose(is_normal(b) && (a == 0 || (is_normal(a) && field < 254)),
                                 short_way, [&] { return AnyQuotient(dividend, divisor); });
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
