#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/kernel/kernel.h"

// What a driver would not find by itself in a kernel's use of workgroup memory.
namespace ferrite::spirv {

// One of four loads, or four stores, that cover an aligned quad of float32 workgroup memory, in
// order and with only arithmetic between them.
struct QuadLane {
  kernel::ValueIndex base;  // A multiple of four, or kNoValue for 0.
  int64_t offset;           // From there to this element.
};

// By instruction.
std::vector<std::optional<QuadLane>> FindQuadLanes(const kernel::Kernel& kernel);

// Whether `loop` is a short one that only computes on workgroup memory. Unrolled, its loads overlap
// its arithmetic.
bool RepaysUnrolling(const kernel::Kernel& kernel, kernel::ValueIndex loop);

}  // namespace ferrite::spirv
