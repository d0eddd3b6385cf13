#include "providers/gpu/kernels/geometry.h"

#include <algorithm>
#include <utility>

namespace ferrite::gpu {

using Padding = sdk::Window::Padding;

Shape Joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Geometry::Geometry(const NativeNode& node)
    : x(node.Input(0)),
      w(node.Input(1)),
      y(node.Output(0)),
      input(x.shape.begin() + 2, x.shape.end()),
      output(y.shape.begin() + 2, y.shape.end()) {
  const sdk::Window window = *sdk::Window::Of(node.abi());
  const auto spatial = [&](const sdk::Point& point) {
    return Shape(point.end() - std::ssize(input), point.end());
  };
  groups = window.groups;
  kernel = spatial(window.kernel);
  stride = spatial(window.stride);
  dilation = spatial(window.dilation);
  pad = spatial(window.pad);
  const std::vector<int64_t> pads = sdk::IntsAttribute(node.abi(), "pads");
  padded = window.padding != Padding::kGiven || std::ranges::count(pads, 0) != std::ssize(pads);
  if (window.padding == Padding::kGiven) return;
  const Shape span = spatial(window.Span());
  for (size_t axis = 0; axis < pad.size(); ++axis) {
    const Dim total = Max((output[axis] - 1) * stride[axis] + span[axis] - input[axis], 0);
    pad[axis] = (window.padding == Padding::kSameUpper ? total : total + 1) / 2;
  }
}

Place Geometry::Input(const Dim& image, const Dim& channel, const Shape& pixel,
                      bool may_leave) const {
  Place place{x.Address(Joined({image, channel}, pixel))};
  for (size_t axis = 0; may_leave && axis < pixel.size(); ++axis)
    place.exists = place.exists && Expr(pixel[axis]) >= 0 && Expr(pixel[axis]) < input[axis];
  return place;
}

Place Geometry::Tap(const Dim& image, const Dim& channel, const Shape& pixel,
                    const Shape& tap) const {
  Shape under;
  for (size_t axis = 0; axis < pixel.size(); ++axis)
    under.push_back(pixel[axis] * stride[axis] + tap[axis] * dilation[axis] - pad[axis]);
  return Input(image, channel, under, padded);
}

Dim Geometry::Weight(const Dim& first, const Dim& second, const Shape& tap) const {
  return w.Address(Joined({first, second}, tap));
}

Dim Geometry::Row(const Dim& image, const Shape& pixel) const {
  Dim row = image;
  for (size_t axis = 0; axis < pixel.size(); ++axis) row = row * output[axis] + pixel[axis];
  return row;
}

void ClaimConvolution(const NativeNode& node, const Factor& filter, const std::string& name,
                      ferrite_claim& claim) {
  claim.takes_epilogue = 1;
  claim.inputs[0] = claim.outputs[0] = sdk::ChannelsLast(node.Input(0).rank());
  claim.inputs[1] =
      sdk::Input(node.abi(), 1).constant() ? PackedLayout(filter, name) : sdk::Strided();
}

std::optional<ZeroPoints> InputZeroPoint(const NativeNode& node) { return ZeroPointsOf(node, 2); }

std::optional<ZeroPoints> FilterZeroPoints(const NativeNode& node, const Dim& columns) {
  return ZeroPointsOf(node, 3, [=, &node](const Dim& group, const Dim& column) {
    return node.Input(3).Address(Shape{group * columns + column});
  });
}

Factor BoundFilter(const NativeNode& node, Factor filter) {
  return sdk::Input(node.abi(), 1).constant() ? AsPacked(std::move(filter)) : std::move(filter);
}

}  // namespace ferrite::gpu
