#pragma once

#include <cstdint>
#include <span>

// The grids that define GGUF's IQ formats. A row holds eight 2-bit or four 4-bit numbers of levels,
// least significant first.
namespace ferrite::ops {

extern const std::span<const uint16_t> kIq1Grid;
extern const std::span<const uint16_t> kIq2XxsGrid;
extern const std::span<const uint16_t> kIq2XsGrid;
extern const std::span<const uint16_t> kIq2SGrid;
extern const std::span<const uint16_t> kIq3XxsGrid;
extern const std::span<const uint16_t> kIq3SGrid;

}  // namespace ferrite::ops
