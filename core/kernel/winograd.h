#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/kernel/expr.h"

namespace ferrite::kernel {

// Winograd's filtering along one axis: Output(Filter(taps) * Input(pixels)), multiplied point by
// point, gives `tile` neighbouring results of a filter with three taps. The points are 0, infinity,
// and one or two pairs of opposite sign. All division is left to the output.
struct Winograd {
  using Values = std::vector<Expr>;

  int tile = 1;  // 2 or 4, or 1 for a single tap and no transform.
  // With a tile of 4 this may be 2. The outer taps then meet the even pixels, as a filter of two
  // taps over five points, and the middle tap meets the four odd ones as they are.
  int stride = 1;

  int taps() const { return tile == 1 ? 1 : 3; }
  int points() const { return (tile - 1) * stride + taps(); }
  // A longer filter is a sum of such pieces, the last filled up with zeros.
  int64_t PiecesOf(int64_t kernel) const { return (kernel + taps() - 1) / taps(); }

  Values Input(const Values& d) const;
  Values Filter(const Values& g) const;
  Values Output(const Values& m) const;
  // The taps that Filter made `u` from. Not for a stride.
  Values Unfilter(const Values& u) const;
};

// Applies one of those functions along each axis of a row-major box whose extents `size` gives.
Winograd::Values Transformed(Winograd::Values box, std::span<const Winograd> axes,
                             int (Winograd::*size)() const,
                             Winograd::Values (Winograd::*transform)(const Winograd::Values&)
                                 const);

}  // namespace ferrite::kernel
