#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ferrite {

// An element type. The numbers are ONNX's.
enum class DType : uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,  // A uint32 that numbers a string in the storage's table. Kernels never see one.
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kFloat8E4M3Fn = 17,
  kFloat8E4M3Fnuz = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2Fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,
};

// Nothing for a number that names no type that kernels can hold.
std::optional<DType> DTypeFromOnnx(int64_t number);
// The name of any ONNX element type, supported or not: "float32", "string", "int4".
std::string_view OnnxTypeName(int64_t number);

std::string_view Name(DType dtype);
// In memory. An element of fewer than eight bits is the low bits of a byte of its own.
size_t ByteSize(DType dtype);
// The bits that hold the value.
int BitWidth(DType dtype);
// The floats of eight bits or fewer, and the integers of fewer. Providers see only their bytes.
bool IsCoded(DType dtype);
bool IsFloat(DType dtype);
// False for bool.
bool IsInteger(DType dtype);
// True for floats too.
bool IsSigned(DType dtype);

// Narrowing rounds to nearest even, and keeps NaN a NaN.
float Float16ToFloat(uint16_t bits);
uint16_t FloatToFloat16(float value);
float Bfloat16ToFloat(uint16_t bits);
uint16_t FloatToBfloat16(float value);

}  // namespace ferrite
