#pragma once

#include <cstdint>
#include <span>

#include "providers/gpu/capabilities.h"
#include "providers/gpu/kernels/estimate.h"

// The choices that depend on the class of device. None changes what a kernel computes.
namespace ferrite::gpu {

// The part of a product that one workgroup computes, and the part of that in one invocation's
// registers. Every size is a power of two, and at least 4.
struct Tile {
  int rows;
  int columns;
  int depth;  // Staged in workgroup memory at once.
  int register_rows;
  int register_columns;
  int slices;       // Copies of the grid of invocations, each with its share of the depth.
  bool transposes;  // Whether it stages lines side by side, which takes fewer registers to read.
  Pace pace;
};

// The part of a product that one workgroup computes with cooperative matrices.
struct MatrixTile {
  int subgroups_down;
  int subgroups_across;
  int down;  // Matrices in one subgroup.
  int across;
  int deep;
  Pace pace;
};

// The scores that one workgroup computes at once.
struct AttentionTile {
  int queries;
  int keys;
  int register_queries;
  Pace pace;
};

struct Tuning {
  int workgroup_size;
  int units;                 // Assumed where a device does not count its compute units.
  int64_t busy_invocations;  // About this many keep the whole device working.
  int64_t long_invocation;   // Instructions that one invocation should not exceed by much.
  // Whether it pays for neighbouring invocations to read neighbouring memory.
  bool coalesces;
  // Empty where workgroup memory is no faster than a buffer.
  std::span<const Tile> tiles;
  std::span<const MatrixTile> matrix_tiles;
  std::span<const AttentionTile> attention_tiles;
  // An invocation's rows, in a product that reads its operands straight from their buffers.
  int direct_rows;
  // For few queries: attention's workgroup, the queries in it, and the keys that an invocation
  // scores at once.
  int attention_size;
  int attention_queries;
  int attention_keys;
};

const Tuning& TuningFor(const Capabilities& device);
// The tuning's size, or the largest power of two that the device allows.
int WorkgroupSize(const Capabilities& device);
bool Fits(const Capabilities& device, int invocations, int workgroup_bytes);

}  // namespace ferrite::gpu
