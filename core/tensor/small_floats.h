#pragma once

#include <cstdint>

#include "core/tensor/dtype.h"

// The floats of eight bits or fewer. An element's bits are its code.
namespace ferrite {

// A sign, an exponent and a fraction, with denormals. float8e8m0 is not of this form: its code is
// float32's exponent field, except that 0 means 2^-127 and 255 NaN.
struct SmallFloat {
  enum class Specials : uint8_t {
    kNone,
    kIeee,       // Infinity follows the largest number, and NaNs follow it.
    kLastIsNan,  // Only the magnitude of all ones.
    kNegativeZeroIsNan,
  };

  int bits = 0;
  int fraction_bits = 0;
  int bias = 0;
  Specials specials = Specials::kNone;

  int sign() const { return 1 << (bits - 1); }
  int largest() const;
  // Codes for a positive NaN, and for what overflows without saturating. A format that has no NaN
  // gives 0 and the largest number.
  int nan() const;
  int overflow() const;
};

// `dtype` is a coded float other than float8e8m0.
SmallFloat SmallFloatOf(DType dtype);

// These take any coded float. Encoding saturates, and rounds to nearest even, or up for float8e8m0.
double DecodeSmallFloat(DType dtype, uint8_t code);
uint8_t EncodeSmallFloat(DType dtype, double value);

}  // namespace ferrite
