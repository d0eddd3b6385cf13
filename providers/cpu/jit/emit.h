#pragma once

#include "providers/cpu/jit/jit.h"

namespace ferrite::cpu {

// Writes a verified kernel into `code`, as one KernelFunction.
Status EmitKernel(const kernel::Kernel& kernel, const Isa& isa, asmjit::CodeHolder& code);

}  // namespace ferrite::cpu
