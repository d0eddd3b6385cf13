#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/status.h"
#include "providers/differential/case.h"

namespace ferrite::differential {

// Every operation at every type, on every pair of edge values.
std::vector<Case> OperationCases();
// The same with 32-bit indices, which get only values that cannot overflow them.
std::vector<Case> NarrowIndexOperationCases();
// As the first, with each edge value as a constant in the place of each operand.
std::vector<Case> ConstantOperandCases();
// Loads and stores of every element type in several patterns, up to the ends of their buffers.
std::vector<Case> AccessCases();
// Stores of 16-bit floats at and beside the ties of every exponent, and loads of the results.
std::vector<Case> RoundingCases();
std::vector<Case> AtomicCases();
std::vector<Case> ReductionCases();
// Every edge value of every type but the index, as a constant.
std::vector<Case> ConstantCases();
// Grids, parameters, control flow, contended atomics and faults, each in a small kernel of its own.
std::vector<Case> StructureCases();

// A kernel with control flow and faults, and none of the operations in `without`. Its results do
// not depend on the order of a float sum, the bits of a NaN or the width of an index.
Case RandomCase(uint32_t seed, std::span<const kernel::Op> without = {});

// The seeds from `first` up to but not including `end`.
struct Seeds {
  uint32_t first;
  uint32_t end;
};
// What the variable FERRITE_KERNEL_SEEDS says, as "FIRST:END", or else the first `usual_count`.
StatusOr<Seeds> RandomCaseSeeds(uint32_t usual_count);

}  // namespace ferrite::differential
