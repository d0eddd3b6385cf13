#include "core/kernel/serialise.h"

#include <vector>

namespace ferrite::kernel {

flatbuffers::Offset<abi::Kernel> Write(flatbuffers::FlatBufferBuilder& builder,
                                       const Kernel& kernel) {
  std::vector<abi::KernelBuffer> buffers;
  for (const Buffer& buffer : kernel.buffers) {
    buffers.emplace_back(static_cast<uint8_t>(buffer.dtype), buffer.written);
  }
  std::vector<abi::Instruction> instructions;
  instructions.reserve(kernel.instructions.size());
  for (const auto& [op, type, operands, immediate] : kernel.instructions) {
    instructions.emplace_back(immediate, operands[0], operands[1], operands[2],
                              static_cast<uint8_t>(op), static_cast<uint8_t>(type));
  }
  return abi::CreateKernelDirect(builder, kernel.grid_rank, kernel.parameter_count,
                                 kernel.index_bits, &buffers, &instructions);
}

StatusOr<Kernel> Read(const abi::Kernel& stored) {
  Kernel kernel{stored.grid_rank(), stored.parameter_count(), stored.index_bits()};
  for (const abi::KernelBuffer* buffer : *stored.buffers()) {
    kernel.buffers.push_back({static_cast<DType>(buffer->dtype()), buffer->written()});
  }
  kernel.instructions.reserve(stored.instructions()->size());
  for (const abi::Instruction* in : *stored.instructions()) {
    kernel.instructions.push_back({static_cast<Op>(in->op()),
                                   static_cast<Type>(in->type()),
                                   {in->a(), in->b(), in->c()},
                                   in->immediate()});
  }
  FERRITE_TRY(Verify(kernel));
  return kernel;
}

}  // namespace ferrite::kernel
