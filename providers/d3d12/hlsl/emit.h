#pragma once

#include <string>

#include "core/base/status.h"
#include "core/kernel/kernel.h"

// Writes kernels as HLSL compute shaders for cs_5_0.
namespace ferrite::hlsl {

// A shader may take this much workgroup memory beyond its kernel's.
inline constexpr int kOwnWorkgroupBytes = 4;

struct Options {
  // For a driver that rearranges floats whatever the bytecode says: each sum, product and quotient
  // passes through an integer operation that no compiler can see through.
  bool fence_floats = false;
  // Whether the text will pass through the compiler's optimiser, from which more must be hidden.
  bool optimised = true;
};

// Takes a verified kernel with a workgroup size, at most three grid axes and no subgroups, which
// was legalised for no feature but float64. Equal arguments give equal text.
//
// The entry point is "main", and the last grid axis is SV_GroupID.x. The parameters are the words
// of the constant buffer b0, b1 must hold a zero, and buffer k is the raw view uk unless it is
// workgroup memory. The text must be compiled with D3DCOMPILE_IEEE_STRICTNESS.
StatusOr<std::string> Emit(const kernel::Kernel& kernel, const Options& options);

}  // namespace ferrite::hlsl
