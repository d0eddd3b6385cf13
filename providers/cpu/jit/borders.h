#pragma once

#include "providers/cpu/jit/nest.h"

namespace ferrite::cpu::jit {

// Where the last grid axis clamps an address or guards a load, as a padding or a pool does, makes
// it three loops. The middle one covers the positions at which no clamp or guard acts, and has
// none.
void SplitBorders(Nest& nest);

}  // namespace ferrite::cpu::jit
