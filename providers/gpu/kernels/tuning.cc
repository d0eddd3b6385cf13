#include "providers/gpu/kernels/tuning.h"

#include <algorithm>
#include <bit>

namespace ferrite::gpu {
namespace {

// The last of each fits every device.
constexpr Tile kIntegratedTiles[] = {{64, 64, 16, 8, 4}, {64, 32, 16, 4, 4}, {32, 32, 16, 4, 4}};
constexpr Tile kDiscreteTiles[] = {{128, 128, 8, 8, 8},
                                   {128, 64, 16, 8, 8},
                                   {64, 64, 16, 8, 4},
                                   {64, 32, 16, 4, 4},
                                   {32, 32, 16, 4, 4}};

constexpr MatrixTile kMatrixTiles[] = {
    {2, 2, 4, 4, 2}, {2, 2, 4, 2, 2}, {2, 2, 2, 2, 2}, {2, 1, 1, 2, 2}};
// An emulated matrix is much code, and slow to compile.
constexpr MatrixTile kSoftwareMatrixTiles[] = {{2, 2, 2, 1, 1}};

// By DeviceClass. On a software device larger tiles gain less than they cost to compile.
constexpr Tuning kTunings[] = {
    {.workgroup_size = 64,
     .busy_invocations = 128,
     .long_invocation = 1 << 15,
     .coalesces = false,
     .tiles = {},
     .matrix_tiles = kSoftwareMatrixTiles,
     .direct_rows = 8,
     .attention_size = 32,
     .attention_queries = 4,
     .attention_keys = 2},
    {.workgroup_size = 128,
     .busy_invocations = 1 << 12,
     .long_invocation = 1 << 15,
     .coalesces = true,
     .tiles = kIntegratedTiles,
     .matrix_tiles = std::span(kMatrixTiles).subspan(1),
     .direct_rows = 4,
     .attention_size = 64,
     .attention_queries = 8,
     .attention_keys = 2},
    {.workgroup_size = 256,
     .busy_invocations = 1 << 15,
     .long_invocation = 1 << 15,
     .coalesces = true,
     .tiles = kDiscreteTiles,
     .matrix_tiles = kMatrixTiles,
     .direct_rows = 8,
     .attention_size = 64,
     .attention_queries = 16,
     .attention_keys = 2},
};

}  // namespace

const Tuning& TuningFor(const Capabilities& device) {
  return kTunings[static_cast<int>(device.device_class)];
}

int WorkgroupSize(const Capabilities& device) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(
      std::min(TuningFor(device).workgroup_size, device.max_workgroup_size))));
}

}  // namespace ferrite::gpu
