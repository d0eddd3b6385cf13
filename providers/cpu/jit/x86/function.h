#pragma once

#include "providers/cpu/jit/jit.h"
#include "providers/cpu/jit/nest.h"

namespace ferrite::cpu::jit {

// Writes a lowered nest as one KernelFunction. Errors go to the code's error handler too.
Status WriteFunction(const Nest& nest, const Isa& isa, asmjit::CodeHolder& code);

}  // namespace ferrite::cpu::jit
