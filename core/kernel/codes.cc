#include "core/kernel/codes.h"

#include <cmath>

#include "core/tensor/small_floats.h"

// No float that is computed here is denormal, so a target that flushes gives the same.
namespace ferrite::kernel {
namespace {

using Specials = SmallFloat::Specials;

// Of float32.
constexpr int kFractionBits = 23;
constexpr int kBias = 127;
constexpr int kMagnitude = 0x7FFFFFFF;
constexpr int kInfinityBits = 0x7F800000;
constexpr int kNanBits = 0x7FC00000;
// The range of float8e8m0, as the bits of float32s.
constexpr int kLeastPower = 0x00400000;
constexpr int kGreatestPower = 0x7F000000;
constexpr int kPowerNan = 0xFF;

Expr Word(int value) { return Convert(value, Type::kU32); }

// A float64 is rounded to odd, which a second rounding cannot tell from the exact value.
Expr Float32Bits(const Expr& x) {
  const Expr single = Convert(x, Type::kF32);
  Expr bits = Bitcast(single, Type::kU32);
  if (x.type() != Type::kF64) return bits;
  const Expr rounded = Abs(Convert(single, Type::kF64));
  return Select(rounded > Abs(x), (bits - 1) | 1, Select(rounded < Abs(x), bits | 1, bits));
}

Expr DecodePower(const Expr& code) {
  return Select(code == kPowerNan, kNanBits, Max(code << kFractionBits, kLeastPower));
}

Expr EncodePower(const Expr& bits, bool saturate, PowerRounding rounding) {
  constexpr int kLeastNormal = 2 * kLeastPower;
  const Expr magnitude = bits & kMagnitude;
  const Expr inside = Clamp(magnitude, kLeastPower, kGreatestPower);
  // Puts the denormals from 2^-127 up where an exponent field of 0 would be, were it normal.
  const Expr linear = Select(inside < kLeastNormal, (inside - kLeastPower) << 1, inside);
  const int bump = rounding == PowerRounding::kUp     ? kLeastNormal - 1
                   : rounding == PowerRounding::kDown ? 0
                                                      : kLeastNormal / 2;
  const Expr is_nan = saturate ? magnitude > kInfinityBits : magnitude != inside;
  return Select(is_nan, kPowerNan, (linear + bump) >> kFractionBits);
}

Expr DecodeFloat(const Expr& code, const SmallFloat& f) {
  const Expr magnitude = code & (f.sign() - 1);
  const Expr denormal = Convert(Convert(magnitude, Type::kI32), Type::kF32) *
                        std::ldexp(1.0, 1 - f.bias - f.fraction_bits);
  const Expr normal =
      (magnitude << (kFractionBits - f.fraction_bits)) + ((kBias - f.bias) << kFractionBits);
  Expr bits = Select(magnitude < 1 << f.fraction_bits, Bitcast(denormal, Type::kU32), normal);
  if (f.specials == Specials::kIeee) bits = Select(magnitude == f.overflow(), kInfinityBits, bits);
  if (f.specials == Specials::kIeee) bits = Select(magnitude > f.overflow(), kNanBits, bits);
  if (f.specials == Specials::kLastIsNan) bits = Select(magnitude == f.nan(), kNanBits, bits);
  if (f.specials == Specials::kNegativeZeroIsNan) bits = Select(code == f.nan(), kNanBits, bits);
  return bits | ((code & f.sign()) << (32 - f.bits));
}

Expr EncodeFloat(const Expr& bits, const SmallFloat& f, bool saturate) {
  const Expr magnitude = bits & kMagnitude;
  const int dropped = kFractionBits - f.fraction_bits;
  const int rebias = (kBias - f.bias) << kFractionBits;
  const int least_normal = rebias + (1 << kFractionBits);
  const Expr normal =
      (magnitude + ((magnitude >> dropped) & 1) + ((1 << (dropped - 1)) - 1) - rebias) >> dropped;
  // The last place of `rounder` is worth one denormal step, so adding it rounds.
  const Expr rounder = Word(least_normal + (dropped << kFractionBits));
  const Expr sum = Bitcast(magnitude, Type::kF32) + Bitcast(rounder, Type::kF32);
  const Expr rounded = Select(magnitude < least_normal, Bitcast(sum, Type::kU32) - rounder, normal);
  const Expr code = Select(magnitude > kInfinityBits, f.nan(),
                           Min(rounded, saturate ? f.largest() : f.overflow()));
  Expr with_sign = code | ((bits >> (32 - f.bits)) & f.sign());
  if (f.specials != Specials::kNegativeZeroIsNan) return with_sign;
  return Select(code == 0, code, with_sign);
}

}  // namespace

Expr Decode(const Expr& code, DType dtype) {
  if (dtype == DType::kFloat8E8M0) return Bitcast(DecodePower(code), Type::kF32);
  if (IsFloat(dtype)) return Bitcast(DecodeFloat(code, SmallFloatOf(dtype)), Type::kF32);
  const int spare = 32 - BitWidth(dtype);
  if (IsSigned(dtype)) return (Convert(code, Type::kI32) << spare) >> spare;
  return code & ((1 << BitWidth(dtype)) - 1);
}

Expr Encode(const Expr& x, DType dtype, bool saturate, PowerRounding rounding) {
  if (dtype == DType::kFloat8E8M0) return EncodePower(Float32Bits(x), saturate, rounding);
  if (IsFloat(dtype)) return EncodeFloat(Float32Bits(x), SmallFloatOf(dtype), saturate);
  return Convert(Convert(x, Type::kI32), Type::kU32) & ((1 << BitWidth(dtype)) - 1);
}

}  // namespace ferrite::kernel
