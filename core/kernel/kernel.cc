#include "core/kernel/kernel.h"

#include <initializer_list>

namespace ferrite::kernel {

Type ComputeType(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return Type::kBool;
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
      return Type::kI32;
    case DType::kUint8:
    case DType::kUint16:
    case DType::kUint32:
      return Type::kU32;
    case DType::kInt64:
      return Type::kI64;
    case DType::kUint64:
      return Type::kU64;
    case DType::kFloat16:
    case DType::kBfloat16:
    case DType::kFloat32:
      return Type::kF32;
    case DType::kFloat64:
      return Type::kF64;
    case DType::kUndefined:
      break;
  }
  return Type::kVoid;
}

uint64_t Fingerprint(const Kernel& kernel) {
  // absl::Hash differs between processes, so this mixes the fields itself.
  uint64_t hash = 1;
  const auto mix = [&](std::initializer_list<int64_t> words) {
    for (int64_t word : words) {
      hash = (hash ^ static_cast<uint64_t>(word)) * 0x9E3779B97F4A7C15;
      hash ^= hash >> 32;
    }
  };
  mix({kernel.grid_rank, kernel.parameter_count, kernel.index_bits, std::ssize(kernel.buffers)});
  mix({kernel.workgroup_size, kernel.subgroup_size, kernel.matrix.rows, kernel.matrix.columns,
       kernel.matrix.depth});
  for (const Buffer& buffer : kernel.buffers)
    mix({static_cast<int64_t>(buffer.dtype), buffer.written, buffer.workgroup_elements});
  for (const auto& [op, type, operands, immediate] : kernel.instructions) {
    mix({static_cast<int64_t>(op), static_cast<int64_t>(type), operands[0], operands[1],
         operands[2], immediate});
  }
  return hash;
}

}  // namespace ferrite::kernel
