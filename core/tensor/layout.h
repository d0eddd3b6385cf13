#pragma once

#include <span>
#include <vector>

#include "core/shape/dim.h"

namespace ferrite {

// The axes of a tensor in memory, outermost first.
using AxisOrder = std::vector<int>;

AxisOrder RowMajorOrder(int rank);

// Where a tensor's elements lie in a buffer. Both fields count elements.
struct Layout {
  Shape strides;  // 0 for an axis of size 1, or one that is broadcast.
  Dim offset;

  // Without gaps, with the axes in `order`.
  static Layout Dense(const Shape& shape, const AxisOrder& order);

  Dim Address(std::span<const Dim> index) const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace ferrite
