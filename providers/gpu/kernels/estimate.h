#pragma once

#include <cstdint>

#include "providers/gpu/capabilities.h"

// Predicts the time of a tiled kernel, well enough to choose its tile and to split its steps.
namespace ferrite::gpu {

// How one tile's workgroups run on one compute unit.
struct Pace {
  double products;  // In a nanosecond, when the unit is full.
  double wait;      // The nanoseconds of a step that a lone workgroup spends on nothing else.
  int resident;     // The workgroups that the unit holds at once.
};

struct Workload {
  int64_t tiles;
  int64_t steps;  // Of each tile.
  int64_t step_products;
  int64_t tile_sums;
};

struct Estimate {
  double nanoseconds;
  int64_t splits;
};

// The fastest way to deal each tile's steps out to at most `most` workgroups.
Estimate BestSplit(const Capabilities& device, const Pace& pace, const Workload& work,
                   int64_t most);

}  // namespace ferrite::gpu
