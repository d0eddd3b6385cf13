#pragma once

#include <cstdint>

#include "core/kernel/winograd.h"
#include "providers/cpu/native/window.h"

// How a convolution is cut up for Winograd's method, and what that is expected to cost.
namespace ferrite::cpu {

inline constexpr int kHeightAxis = kWidthAxis - 1;

// A tile's results lie `dilation` apart, so that many tiles interleave to make one cluster.
struct WinogradAxis : kernel::Winograd {
  int64_t dilation = 1;
  int64_t pieces = 1;  // Of the filter.

  int64_t cluster() const { return tile * dilation; }
  // The pixels under `clusters` neighbours.
  int64_t Span(int64_t clusters) const {
    return ((clusters * tile - 1) * stride + pieces * taps()) * dilation;
  }
};

struct WinogradForm {
  // The cheapest for the node. Unless it is `forced`, refuses one that is no faster than a direct
  // convolution.
  static StatusOr<WinogradForm> Of(const Isa& isa, const abi::Node& node);

  int points() const { return height.points() * width.points(); }
  int taps() const { return height.taps() * width.taps(); }
  int64_t pieces() const { return height.pieces * width.pieces; }
  int64_t panels() const { return DivideUp(columns, panel_width); }
  // The filter is packed as [group][panel][piece][channel][tap][column in panel].
  int64_t panel_elements() const { return pieces() * channels * taps() * panel_width; }

  // The rows of tiles in a picture of results, and the clusters in each.
  int64_t TileRows(const Point& output) const;
  int64_t RowClusters(const Point& output) const {
    return DivideUp(output[kWidthAxis], width.cluster());
  }

  Window window;
  WinogradAxis height;
  WinogradAxis width;
  int panel_width = 0;
  int64_t channels = 0;  // Of a group, as are the columns.
  int64_t columns = 0;
  int64_t slice = 0;           // The channels that are transformed and multiplied at once.
  int64_t block_clusters = 0;  // The most that one transform of the filter serves.
};

}  // namespace ferrite::cpu
