#pragma once

#include "providers/cpu/jit/nest.h"

namespace ferrite::cpu::jit {

// Picks the loops that are cheapest to run `lanes` iterations at a time, sets their `vectors` to 1,
// and classifies the nodes inside them. No chosen loop holds another.
void ChooseVectorLoops(Nest& nest, int lanes);

}  // namespace ferrite::cpu::jit
