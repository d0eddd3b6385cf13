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
  size_t bytes = 0;
};

// Indexed by ONNX's number.
constexpr TypeFacts kTypes[] = {
    {"undefined"},
    {"float32", Family::kFloat, 4},
    {"uint8", Family::kUnsigned, 1},
    {"int8", Family::kSigned, 1},
    {"uint16", Family::kUnsigned, 2},
    {"int16", Family::kSigned, 2},
    {"int32", Family::kSigned, 4},
    {"int64", Family::kSigned, 8},
    {"string"},
    {"bool", Family::kBool, 1},
    {"float16", Family::kFloat, 2},
    {"float64", Family::kFloat, 8},
    {"uint32", Family::kUnsigned, 4},
    {"uint64", Family::kUnsigned, 8},
    {"complex64"},
    {"complex128"},
    {"bfloat16", Family::kFloat, 2},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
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
size_t ByteSize(DType dtype) { return Facts(dtype).bytes; }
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
