#pragma once

#include "core/kernel/legalise/rewriter.h"

// Takes floats apart and puts them together in integer code. A float is given by its bits: a kU32
// for a float32, or a kU64 for a float64.
namespace ferrite::kernel::legalise {

struct FloatFormat {
  Type bits;
  int width;
  int fraction_bits;
  int bias;

  constexpr uint64_t sign() const { return uint64_t{1} << (width - 1); }
  constexpr uint64_t leading_one() const { return uint64_t{1} << fraction_bits; }
  constexpr uint64_t infinity() const { return sign() - leading_one(); }
  constexpr uint64_t nan() const { return infinity() | leading_one() >> 1; }
};
inline constexpr FloatFormat kSingle = {Type::kU32, 32, 23, 127};
inline constexpr FloatFormat kDouble = {Type::kU64, 64, 52, 1023};

// A finite float is significand * 2^exponent, with its sign.
struct Parts {
  Value sign;       // The sign bit, in place.
  Value magnitude;  // All the other bits.
  Value significand;
  Value exponent;  // A kI32.
  Value is_zero, is_infinite, is_nan;
};

Parts Unpack(Value bits);
// The significand has its leading one in the usual place even for a denormal, or for 0, whose
// significand is then meaningless.
Parts UnpackNormalised(Value bits);

// The bits of significand * 2^exponent, rounded to nearest even, in the format as wide as the
// significand. An inexact significand has two bits more than the format, the lowest of them set.
Value Round(Value significand, Value exponent);
// A result with its special cases. `is_nan` overrules `is_infinite`, which overrules `is_zero`.
Value Assemble(Value sign, Value magnitude, Value is_zero, Value is_infinite, Value is_nan);
// a / b, given the rounded quotient of their magnitudes for when both are finite and not 0.
Value AssembleQuotient(const Parts& a, const Parts& b, Value magnitude);

}  // namespace ferrite::kernel::legalise
