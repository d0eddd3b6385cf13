#include "core/tensor/dtype.h"

#include <bit>
#include <cmath>
#include <iterator>

namespace ferrite {
namespace {

enum class Family : uint8_t { kUnsupported, kFloat, kSigned, kUnsigned, kBool };

struct TypeFacts {
  std::string_view name;
  Family family = Family::kUnsupported;
  int bits = 0;
};

// Indexed by ONNX's number.
constexpr TypeFacts kTypes[] = {
    {"undefined"},
    {"float32", Family::kFloat, 32},
    {"uint8", Family::kUnsigned, 8},
    {"int8", Family::kSigned, 8},
    {"uint16", Family::kUnsigned, 16},
    {"int16", Family::kSigned, 16},
    {"int32", Family::kSigned, 32},
    {"int64", Family::kSigned, 64},
    {"string", Family::kUnsupported, 32},
    {"bool", Family::kBool, 8},
    {"float16", Family::kFloat, 16},
    {"float64", Family::kFloat, 64},
    {"uint32", Family::kUnsigned, 32},
    {"uint64", Family::kUnsigned, 64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", Family::kFloat, 16},
    {"float8e4m3fn", Family::kFloat, 8},
    {"float8e4m3fnuz", Family::kFloat, 8},
    {"float8e5m2", Family::kFloat, 8},
    {"float8e5m2fnuz", Family::kFloat, 8},
    {"uint4", Family::kUnsigned, 4},
    {"int4", Family::kSigned, 4},
    {"float4e2m1", Family::kFloat, 4},
    {"float8e8m0", Family::kFloat, 8},
    {"uint2", Family::kUnsigned, 2},
    {"int2", Family::kSigned, 2},
    {"float6e2m3", Family::kFloat, 6},
    {"float6e3m2", Family::kFloat, 6},
};
constexpr TypeFacts kUnknownType = {"unknown"};

const TypeFacts& Facts(int64_t number) {
  return number >= 0 && number < std::ssize(kTypes) ? kTypes[number] : kUnknownType;
}

const TypeFacts& Facts(DType dtype) { return Facts(static_cast<int64_t>(dtype)); }

// Drops the low `shift` bits, rounding to nearest even.
uint32_t RoundOff(uint32_t bits, int shift) {
  const uint32_t odd = (bits >> shift) & 1;
  return (bits + (1U << (shift - 1)) - 1 + odd) >> shift;
}

}  // namespace

std::optional<DType> DTypeFromOnnx(int64_t number) {
  if (Facts(number).family == Family::kUnsupported) return std::nullopt;
  return static_cast<DType>(number);
}

std::string_view OnnxTypeName(int64_t number) { return Facts(number).name; }
std::string_view Name(DType dtype) { return Facts(dtype).name; }
size_t ByteSize(DType dtype) { return static_cast<size_t>((BitWidth(dtype) + 7) / 8); }
int BitWidth(DType dtype) { return Facts(dtype).bits; }
bool IsCoded(DType dtype) {
  return ByteSize(dtype) == 1 && (IsFloat(dtype) || BitWidth(dtype) < 8);
}
bool IsFloat(DType dtype) { return Facts(dtype).family == Family::kFloat; }
bool IsSigned(DType dtype) { return IsFloat(dtype) || Facts(dtype).family == Family::kSigned; }

bool IsInteger(DType dtype) {
  const Family family = Facts(dtype).family;
  return family == Family::kSigned || family == Family::kUnsigned;
}

float Float16ToFloat(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t exponent = (bits >> 10) & 0x1FU;
  const uint32_t fraction = bits & 0x3FFU;
  if (exponent == 0) {
    const float subnormal = static_cast<float>(fraction) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const uint32_t widened = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  return std::bit_cast<float>(sign | (widened << 23) | (fraction << 13));
}

uint16_t FloatToFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  const auto exponent = static_cast<int>(magnitude >> 23) - 127;
  uint32_t narrow = 0;
  if (std::isnan(value)) {
    narrow = 0x7E00U | ((magnitude >> 13) & 0x3FFU);
  } else if (exponent > 15) {
    narrow = 0x7C00U;
  } else if (exponent >= -14) {
    narrow = RoundOff(magnitude - ((127U - 15) << 23), 13);
  } else if (exponent >= -25) {
    narrow = RoundOff((magnitude & 0x7FFFFFU) | 0x800000U, -1 - exponent);
  }
  return static_cast<uint16_t>(sign | narrow);
}

float Bfloat16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t FloatToBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>(std::isnan(value) ? (bits >> 16) | 0x40U : RoundOff(bits, 16));
}

}  // namespace ferrite
