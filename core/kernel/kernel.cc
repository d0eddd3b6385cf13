#include "core/kernel/kernel.h"

#include <initializer_list>

namespace ferrite::kernel {

Type ComputeType(DType dtype) {
  const bool is_wide = ByteSize(dtype) == 8;
  if (IsFloat(dtype)) return is_wide ? Type::kF64 : Type::kF32;
  if (IsSigned(dtype)) return is_wide ? Type::kI64 : Type::kI32;
  if (IsInteger(dtype)) return is_wide ? Type::kU64 : Type::kU32;
  return dtype == DType::kBool ? Type::kBool : Type::kVoid;
}

DType StorageFor(Type type) {
  switch (type) {
    case Type::kBool:
      return DType::kBool;
    case Type::kI32:
      return DType::kInt32;
    case Type::kU32:
      return DType::kUint32;
    case Type::kU64:
      return DType::kUint64;
    case Type::kF32:
      return DType::kFloat32;
    case Type::kF64:
      return DType::kFloat64;
    default:
      return DType::kInt64;
  }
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
