#pragma once

#include "providers/cpu/jit/nest.h"

namespace ferrite::cpu::jit {

// Picks the loops that are cheapest to run `lanes` iterations at a time, sets their `vectors` to 1,
// and classifies the nodes inside them. No chosen loop holds another. `few_columns`, unless 0, is
// the expected size of a last axis so short that the axis before it is a candidate too.
// Returns the estimated cost of the whole nest.
double ChooseVectorLoops(Nest& nest, int lanes, int64_t few_columns);

}  // namespace ferrite::cpu::jit
