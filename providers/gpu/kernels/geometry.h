#pragma once

#include "providers/gpu/kernels/factor.h"
#include "providers/sdk/window.h"

namespace ferrite::gpu {

// A claimed convolution's window over its tensors. Each Shape has one entry for each spatial axis.
struct Geometry {
  explicit Geometry(const NativeNode& node);

  // The input's element. Where a pixel may lie outside the picture, `may_leave` has it checked.
  Place Input(const Dim& image, const Dim& channel, const Shape& pixel, bool may_leave) const;
  // The input's element under one tap of a convolution's output pixel.
  Place Tap(const Dim& image, const Dim& channel, const Shape& pixel, const Shape& tap) const;
  Dim Weight(const Dim& first, const Dim& second, const Shape& tap) const;
  // The epilogue's row for an output pixel.
  Dim Row(const Dim& image, const Shape& pixel) const;

  Tensor x;
  Tensor w;
  Tensor y;
  int64_t groups;
  bool padded;
  Shape input;
  Shape output;
  Shape kernel;
  Shape stride;
  Shape dilation;
  Shape pad;  // Before the first pixel.
};

Shape Joined(Shape first, const Shape& second);

// Asks for channels last, and for a constant filter to be packed under `name`.
void ClaimConvolution(const NativeNode& node, const Factor& filter, const std::string& name,
                      ferrite_claim& claim);
// ConvInteger's zero points, if it has them. Each matrix of its filter has `columns` lines.
std::optional<ZeroPoints> InputZeroPoint(const NativeNode& node);
std::optional<ZeroPoints> FilterZeroPoints(const NativeNode& node, const Dim& columns);
// The filter as a run finds it.
Factor BoundFilter(const NativeNode& node, Factor filter);

}  // namespace ferrite::gpu
