#pragma once

#include "providers/cpu/jit/nest.h"

namespace ferrite::cpu::jit {

// Gives every varying node operands that are vectors, and splits every scalar index into a pointer
// that moves in the outer loops, an index for the innermost, and a displacement. What this adds
// stands as far out as it can.
void LowerOperands(Nest& nest, int lanes);

}  // namespace ferrite::cpu::jit
