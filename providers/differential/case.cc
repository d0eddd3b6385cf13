#include "providers/differential/case.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ferrite::differential {

using kernel::Bits;
using kernel::Op;
using kernel::Type;

RawKernel::Value RawKernel::Add(Op op, Type type, std::vector<Value> operands, int64_t immediate) {
  operands.resize(3, kernel::kNoValue);
  instructions.push_back({op, type, {operands[0], operands[1], operands[2]}, immediate});
  return static_cast<Value>(instructions.size() - 1);
}

RawKernel::Value RawKernel::Constant(Type type, Bits bits) {
  if (type == Type::kI32) bits = static_cast<int32_t>(bits);
  if (type == Type::kU32 || type == Type::kF32) bits = static_cast<uint32_t>(bits);
  return Add(Op::kConstant, type, {}, type == Type::kBool ? bits != 0 : bits);
}

RawKernel::Value RawKernel::Parameter(int number) {
  parameter_count = std::max(parameter_count, number + 1);
  return Add(Op::kParameter, Type::kIndex, {}, number);
}

int RawKernel::AddBuffer(DType dtype, bool written) {
  buffers.push_back({dtype, written});
  return static_cast<int>(buffers.size() - 1);
}

RawKernel::Value RawKernel::Load(int buffer, Value index) {
  return Add(Op::kLoad, kernel::ComputeType(buffers[buffer].dtype), {index}, buffer);
}

void RawKernel::Store(int buffer, Value index, Value value) {
  Add(Op::kStore, Type::kVoid, {index, value}, buffer);
}

Elements EdgeValues(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  if (!IsFloat(dtype)) {
    return {0,
            1,
            -1,
            2,
            -2,
            7,
            -7,
            8,
            31,
            32,
            63,
            64,
            128,
            255,
            0x8000,
            0x1000001,
            INT32_MAX,
            INT32_MIN,
            UINT32_MAX,
            1LL << 32,
            INT64_MAX,
            INT64_MIN,
            INT64_MIN + (1LL << 39) + 1,
            INT64_MIN + 1025};
  }
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Elements elements;
  for (double value : {0.0,    -0.0,   1.0,       -1.0,         0.5,         -1.5,    2.5,
                       0.1,    1e-40,  6e-8,      1.00390625,   1.01171875,  65520.0, 0x1p31,
                       -3e9,   3e9,    0x1p32,    2147483647.5, 0x1p63,      -1e19,   1e19,
                       0x1p64, 3.4e38, kInfinity, -kInfinity,   std::nan("")}) {
    const auto single = static_cast<float>(value);
    elements.push_back(dtype == DType::kFloat64   ? kernel::ToBits(value)
                       : dtype == DType::kFloat32 ? kernel::ToBits(single)
                       : dtype == DType::kFloat16 ? FloatToFloat16(single)
                                                  : FloatToBfloat16(single));
  }
  // A NaN that would round to infinity, were it treated as a number.
  if (dtype == DType::kFloat32) elements.push_back(0x7F800001);
  return elements;
}

double RealValue(DType dtype, Bits bits) {
  return dtype == DType::kFloat64   ? kernel::FromBits<double>(bits)
         : dtype == DType::kFloat32 ? kernel::FromBits<float>(bits)
         : dtype == DType::kFloat16 ? Float16ToFloat(bits)
                                    : Bfloat16ToFloat(bits);
}

bool Agree(DType dtype, Bits a, Bits b, bool either_zero) {
  if (a == b || !IsFloat(dtype)) return a == b;
  const double x = RealValue(dtype, a);
  const double y = RealValue(dtype, b);
  return (std::isnan(x) && std::isnan(y)) || (either_zero && x == y);
}

}  // namespace ferrite::differential
