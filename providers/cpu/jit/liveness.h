#pragma once

#include "providers/cpu/jit/nest.h"

namespace ferrite::cpu::jit {

// Removes the nodes that nothing uses, and marks the last use of each value that dies in the block
// that defines it, so that its register can be overwritten.
void FindLastUses(Nest& nest);

// Lets each vector loop interleave as many independent vectors as fit in the registers.
void ChooseInterleaving(Nest& nest, int vector_registers);

inline constexpr int kMaxInterleave = 4;

}  // namespace ferrite::cpu::jit
