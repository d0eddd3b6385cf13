#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/kernel/kernel.h"

// Writes kernels as SPIR-V 1.3 compute shaders for Vulkan 1.1.
namespace ferrite::spirv {

// What VK_KHR_shader_float_controls offers for floats of one width.
struct FloatControls {
  bool preserve_specials = false;  // Signed zeros, infinities and NaNs.
  bool preserve_denormals = false;
  bool round_to_even = false;
};

struct Options {
  // A module asks for these at the widths that it uses.
  FloatControls float16;
  FloatControls float32;
  FloatControls float64;
};

// Takes a verified and legalised kernel with a workgroup size, at most three grid axes, and no
// kAccumulator or kFault. Equal arguments give equal words.
//
// The entry point is "main", and the last grid axis is WorkgroupId.x. In descriptor set 0, binding
// 0 is a uniform buffer of ParameterBytes(kernel), and buffer k is the storage buffer at binding
// k + 1 unless it is workgroup memory. A parameter takes index_bits bits. No binding is declared
// Aliased, since the language lets no two buffers share an element that is written.
//
// The module needs only those features of the device that the kernel's types and operations imply.
// Narrow buffers need storageBuffer8BitAccess or storageBuffer16BitAccess, but no narrow
// arithmetic. Matrices need cooperativeMatrix, vulkanMemoryModel and shaderFloat16. A kernel with
// a subgroup size needs a pipeline whose subgroups are full, and of that size.
StatusOr<std::vector<uint32_t>> Emit(const kernel::Kernel& kernel, const Options& options);

// A multiple of 16. It is 0 for a kernel without parameters, whose module has no binding 0.
int64_t ParameterBytes(const kernel::Kernel& kernel);

// Writes a module into an existing folder, under a name that depends only on its words.
Status Save(std::span<const uint32_t> module, const std::string& folder);

}  // namespace ferrite::spirv
