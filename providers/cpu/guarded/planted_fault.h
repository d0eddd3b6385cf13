#pragma once

#include <string_view>

#include "api/abi/steps_generated.h"

// Deliberate faults, which show that the tests would notice real ones.
namespace ferrite::cpu::guarded {

// Whether the variable FERRITE_PLANTED_FAULT holds `name`, which is one of these:
//   overrun         A kernel's grid has one point too many on its last axis.
//   underrun        A step's addresses are one byte too low.
//   short-scratch   A native step gets half of the scratch memory that it asks for.
//   short-packing   A packed weight gets four bytes too few.
//   vast-packing    A packed weight asks for a terabyte.
//   wrong-epilogue  An epilogue subtracts floats where it should add them.
// Those that only a sanitizer would notice are use-after-free, signed-overflow, leak and race.
bool IsPlanted(std::string_view name);

// Changes a step in place, if the fault lies in the program, or else commits the fault.
void PlantFault(const abi::Program& program, const abi::Step& step);

}  // namespace ferrite::cpu::guarded
