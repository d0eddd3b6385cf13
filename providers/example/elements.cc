#include "elements.h"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace example {
namespace {

float FromFloat16(uint32_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float magnitude = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                          : exponent == 0 ? std::ldexp(fraction, -24)
                                          : std::ldexp(fraction + 1024, exponent - 25);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint32_t ToFloat16(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return sign | 0x7E00;
  if (magnitude >= 65520) return sign | 0x7C00;
  // Counts in units of the last place. A count that rounds up to 2048 carries into the exponent.
  const int exponent = std::max(std::ilogb(magnitude), -14);
  const auto units = static_cast<uint32_t>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + units);
}

uint32_t ToBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Calls `use` with a reference to the element, as the integer type that holds its bits.
template <typename Use>
Bits WithElement(const Buffer& buffer, int64_t index, const Use& use) {
  switch (buffer.dtype) {
    case DType::kBool:
    case DType::kUint8:
      return use(static_cast<uint8_t*>(buffer.start)[index]);
    case DType::kInt8:
      return use(static_cast<int8_t*>(buffer.start)[index]);
    case DType::kUint16:
    case DType::kFloat16:
    case DType::kBfloat16:
      return use(static_cast<uint16_t*>(buffer.start)[index]);
    case DType::kInt16:
      return use(static_cast<int16_t*>(buffer.start)[index]);
    case DType::kUint32:
    case DType::kFloat32:
      return use(static_cast<uint32_t*>(buffer.start)[index]);
    case DType::kInt32:
      return use(static_cast<int32_t*>(buffer.start)[index]);
    default:
      return use(static_cast<int64_t*>(buffer.start)[index]);
  }
}

}  // namespace

Bits Buffer::Load(int64_t index) const {
  const Bits bits = WithElement(*this, index, [](auto element) { return element; });
  if (dtype == DType::kBool) return bits != 0;
  if (dtype == DType::kFloat16) return ToBits(FromFloat16(bits));
  return dtype == DType::kBfloat16 ? bits << 16 : bits;
}

void Buffer::Store(int64_t index, Bits value) const {
  if (dtype == DType::kFloat16) value = ToFloat16(FromBits<float>(value));
  if (dtype == DType::kBfloat16) value = ToBfloat16(FromBits<float>(value));
  WithElement(*this, index,
              [&]<typename T>(T& element) { return element = static_cast<T>(value); });
}

Bits Buffer::CompareSwap(int64_t index, Bits expected, Bits desired) const {
  return WithElement(*this, index, [&]<typename T>(T& element) {
    auto seen = static_cast<T>(expected);
    std::atomic_ref(element).compare_exchange_strong(seen, static_cast<T>(desired));
    return seen;
  });
}

}  // namespace example
