#include "core/kernel/legalise/float_format.h"

#include "core/kernel/legalise/bits.h"

namespace ferrite::kernel::legalise {
namespace {

const FloatFormat& FormatOf(Value bits) { return bits.type() == Type::kU64 ? kDouble : kSingle; }

}  // namespace

Parts Unpack(Value bits) {
  const FloatFormat& f = FormatOf(bits);
  const Value magnitude = bits & (f.sign() - 1);
  const Value biased = I32(magnitude >> f.fraction_bits);
  const Value fraction = bits & (f.leading_one() - 1);
  const Value is_special = biased == 2 * f.bias + 1;
  return {.sign = bits & f.sign(),
          .magnitude = magnitude,
          .significand = Select(biased == 0, fraction, fraction | f.leading_one()),
          .exponent = Max(biased, 1) - (f.bias + f.fraction_bits),
          .is_zero = biased == 0 && fraction == 0,
          .is_infinite = is_special && fraction == 0,
          .is_nan = is_special && fraction != 0};
}

Parts UnpackNormalised(Value bits) {
  const FloatFormat& f = FormatOf(bits);
  Parts parts = Unpack(bits);
  const Value shift = f.fraction_bits + 1 - BitLength(parts.significand);
  parts.significand = (parts.significand << Convert(shift, f.bits)) | f.leading_one();
  parts.exponent = parts.exponent - shift;
  return parts;
}

Value Round(Value significand, Value exponent) {
  const FloatFormat& f = FormatOf(significand);
  const int last = f.width - 1;
  const Value length = BitLength(significand);
  const Value top_aligned = significand << Convert(-length & last, f.bits);
  // One less than the biased exponent, because the leading one is added to it.
  const Value field = exponent + length + (f.bias - 2);
  const Value aligned = StickyShiftRight(top_aligned, Min(Max(-field, 0), last));

  const int spare = last - f.fraction_bits;
  const Value kept = aligned >> spare;
  const Value rounds_up = (U32(aligned) & ((1 << spare) - 1)) + (U32(kept) & 1) > 1 << (spare - 1);
  const Value placed = Convert(Max(field, 0), f.bits) << f.fraction_bits;
  const Value finite = placed + kept + Convert(rounds_up, f.bits);
  return Select(length == 0, 0, Select(field >= 2 * f.bias, f.infinity(), finite));
}

Value Assemble(Value sign, Value magnitude, Value is_zero, Value is_infinite, Value is_nan) {
  const FloatFormat& f = FormatOf(sign);
  const Value number = Select(is_infinite, f.infinity(), Select(is_zero, 0, magnitude));
  return Select(is_nan, f.nan(), number | sign);
}

Value AssembleQuotient(const Parts& a, const Parts& b, Value magnitude) {
  const Value undefined = (a.is_zero && b.is_zero) || (a.is_infinite && b.is_infinite);
  return Assemble(a.sign ^ b.sign, magnitude, a.is_zero || b.is_infinite,
                  a.is_infinite || b.is_zero, a.is_nan || b.is_nan || undefined);
}

}  // namespace ferrite::kernel::legalise
