#include "core/tensor/small_floats.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ferrite {
namespace {

using Specials = SmallFloat::Specials;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kPowerBias = 127;
constexpr uint8_t kPowerNan = 0xFF;

uint8_t EncodePower(double magnitude) {
  if (std::isnan(magnitude)) return kPowerNan;
  int exponent = 0;
  const double fraction = std::frexp(std::clamp(magnitude, 0x1p-127, 0x1p127), &exponent);
  return static_cast<uint8_t>(exponent - (fraction == 0.5 ? 1 : 0) + kPowerBias);
}

}  // namespace

int SmallFloat::largest() const {
  if (specials == Specials::kIeee) return sign() - (1 << fraction_bits) - 1;
  return sign() - (specials == Specials::kLastIsNan ? 2 : 1);
}

int SmallFloat::nan() const {
  if (specials == Specials::kNone) return 0;
  if (specials == Specials::kIeee) return sign() - (1 << (fraction_bits - 1));
  return largest() + 1;
}

int SmallFloat::overflow() const { return largest() + (specials == Specials::kNone ? 0 : 1); }

SmallFloat SmallFloatOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat8E4M3Fn:
      return {8, 3, 7, Specials::kLastIsNan};
    case DType::kFloat8E4M3Fnuz:
      return {8, 3, 8, Specials::kNegativeZeroIsNan};
    case DType::kFloat8E5M2:
      return {8, 2, 15, Specials::kIeee};
    case DType::kFloat8E5M2Fnuz:
      return {8, 2, 16, Specials::kNegativeZeroIsNan};
    case DType::kFloat6E2M3:
      return {6, 3, 1};
    case DType::kFloat6E3M2:
      return {6, 2, 3};
    default:
      return {4, 1, 1};
  }
}

double DecodeSmallFloat(DType dtype, uint8_t code) {
  if (dtype == DType::kFloat8E8M0)
    return code == kPowerNan ? kNan : std::ldexp(1.0, code - kPowerBias);
  const SmallFloat f = SmallFloatOf(dtype);
  if (f.specials == Specials::kNegativeZeroIsNan && code == f.sign()) return kNan;
  const int magnitude = code & (f.sign() - 1);
  const int exponent = std::max(magnitude >> f.fraction_bits, 1);
  double value = std::ldexp(magnitude - ((exponent - 1) << f.fraction_bits),
                            exponent - f.bias - f.fraction_bits);
  if (magnitude > f.largest()) {
    const bool is_infinite = f.specials == Specials::kIeee && magnitude == f.overflow();
    value = is_infinite ? std::numeric_limits<double>::infinity() : kNan;
  }
  return (code & f.sign()) != 0 ? -value : value;
}

uint8_t EncodeSmallFloat(DType dtype, double value) {
  if (dtype == DType::kFloat8E8M0) return EncodePower(std::abs(value));
  const SmallFloat f = SmallFloatOf(dtype);
  int code = f.nan();
  if (!std::isnan(value)) {
    const double magnitude =
        std::min(std::abs(value), DecodeSmallFloat(dtype, static_cast<uint8_t>(f.largest())));
    const int exponent = std::ilogb(std::max(magnitude, std::ldexp(1.0, 1 - f.bias)));
    const double steps = std::nearbyint(std::ldexp(magnitude, f.fraction_bits - exponent));
    code = ((exponent + f.bias - 1) << f.fraction_bits) + static_cast<int>(steps);
  }
  const bool has_sign = code != 0 || f.specials != Specials::kNegativeZeroIsNan;
  return static_cast<uint8_t>(has_sign && std::signbit(value) ? code | f.sign() : code);
}

}  // namespace ferrite
