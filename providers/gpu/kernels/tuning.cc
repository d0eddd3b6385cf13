#include "providers/gpu/kernels/tuning.h"

#include <algorithm>
#include <bit>

namespace ferrite::gpu {
namespace {

// Each has at least 32 invocations in a slice. Integrated devices skip the first few.
constexpr Tile kTiles[] = {
    {128, 128, 16, 8, 8, 1, true, {171, 300, 2}}, {128, 64, 16, 8, 8, 1, true, {166, 400, 3}},
    {64, 64, 32, 8, 4, 2, false, {149, 400, 2}},  {64, 64, 16, 8, 4, 1, false, {145, 500, 4}},
    {64, 32, 64, 8, 4, 4, false, {135, 500, 2}},  {32, 32, 64, 4, 4, 4, false, {105, 500, 3}},
    {32, 32, 32, 4, 4, 2, false, {100, 400, 6}},  {128, 16, 16, 4, 4, 1, false, {90, 400, 6}}};

constexpr MatrixTile kMatrixTiles[] = {{2, 4, 4, 4, 2, {1300, 300, 1}},
                                       {2, 2, 4, 4, 4, {1250, 300, 2}},
                                       {2, 2, 4, 2, 2, {900, 400, 3}},
                                       {2, 2, 2, 2, 4, {600, 400, 4}},
                                       {2, 2, 1, 1, 4, {300, 400, 8}}};
// An emulated matrix is much code, and slow to compile.
constexpr MatrixTile kSoftwareMatrixTiles[] = {{2, 2, 2, 1, 1, {1, 0, 1}}};

constexpr AttentionTile kAttentionTiles[] = {{64, 32, 4, {110, 900, 3}},
                                             {32, 32, 2, {85, 900, 4}},
                                             {32, 16, 2, {60, 900, 4}},
                                             {16, 32, 1, {55, 900, 6}}};

// By DeviceClass. On a software device larger tiles gain less than they cost to compile.
constexpr Tuning kTunings[] = {
    {.workgroup_size = 64,
     .units = 2,
     .busy_invocations = 128,
     .long_invocation = 1 << 15,
     .coalesces = false,
     .tiles = {},
     .matrix_tiles = kSoftwareMatrixTiles,
     .attention_tiles = {},
     .direct_rows = 8,
     .attention_size = 32,
     .attention_queries = 4,
     .attention_keys = 2},
    {.workgroup_size = 128,
     .units = 6,
     .busy_invocations = 1 << 12,
     .long_invocation = 1 << 15,
     .coalesces = true,
     .tiles = std::span(kTiles).subspan(3),
     .matrix_tiles = std::span(kMatrixTiles).subspan(2),
     .attention_tiles = kAttentionTiles,
     .direct_rows = 4,
     .attention_size = 64,
     .attention_queries = 8,
     .attention_keys = 2},
    {.workgroup_size = 256,
     .units = 48,
     .busy_invocations = 1 << 15,
     .long_invocation = 1 << 15,
     .coalesces = true,
     .tiles = kTiles,
     .matrix_tiles = kMatrixTiles,
     .attention_tiles = kAttentionTiles,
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

bool Fits(const Capabilities& device, int invocations, int workgroup_bytes) {
  return invocations <= device.max_workgroup_size && workgroup_bytes <= device.max_workgroup_bytes;
}

}  // namespace ferrite::gpu
