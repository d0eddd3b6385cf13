#pragma once

#include "providers/cpu/jit/jit.h"

namespace ferrite::cpu {

// Writes a verified kernel into `code`, as one KernelFunction. `few_columns` is the expected size
// of the grid's last axis when that is less than a vector, and otherwise 0.
Status EmitKernel(const kernel::Kernel& kernel, int64_t few_columns, const Isa& isa,
                  asmjit::CodeHolder& code);

}  // namespace ferrite::cpu
