#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/ops/lowering.h"

// The geometry of a window that slides over the spatial axes of input 0, which is [N, C, ...].
namespace ferrite::ops {

struct WindowAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim pad_begin;
  Dim pad_end;
  Dim input;
  Dim output;

  // The distance that the taps cover.
  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  // Where tap number `tap` of window number `window` lies. It may be in the padding.
  Expr Position(const Expr& window, const Expr& tap) const {
    return window * stride + tap * dilation - pad_begin;
  }
};

using Window = std::vector<WindowAxis>;

// The window of a convolution or a pool, from the node's attributes.
StatusOr<Window> SlidingWindow(const OpContext& op, std::span<const int64_t> kernel);
// The same over a tensor of `shape`, instead of input 0.
StatusOr<Window> SlidingWindow(const OpContext& op, std::span<const int64_t> kernel,
                               const Shape& shape);

// The window of a transposed convolution, whose padding crops the output and may be negative.
StatusOr<Window> TransposedWindow(const OpContext& op, std::span<const int64_t> kernel);

// How many taps of window number `number` lie from `begin` up to `end`.
Expr TapsBetween(const WindowAxis& axis, const Expr& number, const Dim& begin, const Dim& end);

Shape OutputShape(const Window& window, const Dim& batch, const Dim& channels);

// Combines `term` over the taps, which it is given as one number for each axis. Small windows may
// be unrolled.
Expr ReduceTaps(Body& body, const Window& window, kernel::Op combine, bool unroll,
                const std::function<Expr(const std::vector<Expr>& tap)>& term);

}  // namespace ferrite::ops
