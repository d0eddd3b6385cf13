#include "core/plugin/adapt.h"

#include "api/abi/steps_generated.h"
#include "core/kernel/legalise.h"
#include "core/kernel/serialise.h"

namespace ferrite::plugin {
namespace {

using kernel::Type;

uint64_t FeaturesOf(Type type) {
  if (type == Type::kF64) return FERRITE_FEATURE_FLOAT64;
  return type == Type::kI64 || type == Type::kU64 ? FERRITE_FEATURE_INT64 : 0;
}

uint64_t FeaturesOf(const kernel::Kernel& kernel) {
  uint64_t used = kernel.index_bits == 64 ? FERRITE_FEATURE_INT64 : 0;
  for (const kernel::Instruction& in : kernel.instructions) used |= FeaturesOf(in.type);
  for (const kernel::Buffer& buffer : kernel.buffers) {
    used |= FeaturesOf(kernel::ComputeType(buffer.dtype));
    if (ByteSize(buffer.dtype) < 4) used |= FERRITE_FEATURE_NARROW_STORAGE;
  }
  return used;
}

StatusOr<kernel::Kernel> Fit(kernel::Kernel kernel, uint64_t features, bool has_own_memory) {
  const uint64_t missing = FeaturesOf(kernel) & ~features;
  if (missing == 0) return kernel;
  // The application's own bytes need not start or end on a word.
  if ((missing & FERRITE_FEATURE_NARROW_STORAGE) != 0 && !has_own_memory) {
    return Unsupported("a device that works in host memory needs FERRITE_FEATURE_NARROW_STORAGE");
  }
  const bool int64 = (features & FERRITE_FEATURE_INT64) != 0;
  const bool narrow = (features & FERRITE_FEATURE_NARROW_STORAGE) != 0;
  return kernel::Legalise(kernel, {.int64 = int64,
                                   .int64_atomics = int64,
                                   .float64 = int64 && (features & FERRITE_FEATURE_FLOAT64) != 0,
                                   .storage8 = narrow,
                                   .storage16 = narrow,
                                   .storage_float16 = narrow,
                                   .exact_division = true});
}

}  // namespace

StatusOr<std::vector<uint8_t>> Adapt(std::span<const uint8_t> steps,
                                     const ferrite_device_info& device, bool has_own_memory) {
  constexpr uint64_t kEveryFeature =
      FERRITE_FEATURE_INT64 | FERRITE_FEATURE_FLOAT64 | FERRITE_FEATURE_NARROW_STORAGE;
  const abi::Program& program = *abi::GetProgram(steps.data());
  if (program.kernels()->size() == 0) return std::vector<uint8_t>();
  if (device.kernel_language == 0) {
    return Unsupported(
        "an operand must be copied into the layout that it asked for, which takes the kernel "
        "language; without that, ask for constants strided or packed, and for the rest row-major");
  }
  if ((device.features & kEveryFeature) == kEveryFeature) return std::vector<uint8_t>();

  // The new program starts with the old one inside it, and points at the same steps. A builder
  // counts its offsets from the end.
  flatbuffers::FlatBufferBuilder builder;
  builder.PreAlign(steps.size(), alignof(abi::Size));
  builder.PushBytes(steps.data(), steps.size());
  const flatbuffers::Offset<flatbuffers::Vector<flatbuffers::Offset<abi::Step>>> same_steps(
      builder.GetSize() - (reinterpret_cast<const uint8_t*>(program.steps()) - steps.data()));
  std::vector<flatbuffers::Offset<abi::Kernel>> kernels;
  for (const abi::Kernel* stored : *program.kernels()) {
    FERRITE_ASSIGN(kernel::Kernel kernel, kernel::Read(*stored));
    FERRITE_ASSIGN(kernel, Fit(std::move(kernel), device.features, has_own_memory));
    kernels.push_back(kernel::Write(builder, kernel));
  }
  builder.Finish(abi::CreateProgram(builder, program.kernel_language(), program.size_count(),
                                    program.buffer_count(), builder.CreateVector(kernels),
                                    same_steps));
  return std::vector(builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize());
}

}  // namespace ferrite::plugin
