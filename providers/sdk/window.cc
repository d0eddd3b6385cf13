#include "providers/sdk/window.h"

#include <algorithm>

namespace ferrite::sdk {
namespace {

// Keeps offsets, buffers and generated code in proportion to the tensors.
constexpr int64_t kMaxAttribute = 4096;

}  // namespace

Point DenseStrides(const Point& extent, int64_t unit) {
  Point strides;
  for (int axis = kWidthAxis; axis >= 0; --axis) {
    strides[axis] = unit;
    unit *= extent[axis];
  }
  return strides;
}

Picture::Picture(const View& view) : channels(view.shape[1]), channel_stride(view.strides[1]) {
  extent[0] = view.shape[0];
  strides[0] = view.strides[0];
  for (int axis = 2; axis < view.rank; ++axis) {
    extent[kAxes - view.rank + axis] = view.shape[axis];
    strides[kAxes - view.rank + axis] = view.strides[axis];
  }
}

StatusOr<Window> Window::Of(const abi::Node& node) {
  const View filter = ViewOf(Input(node, 1));
  const int spatial = filter.rank - 2;
  if (spatial < 1 || spatial >= kAxes) return Unsupported("it has more than three spatial axes");
  if (!HasFixedShape(Input(node, 1))) return Unsupported("the filter's shape varies");

  Window window;
  window.kernel = Picture(filter).extent;
  window.kernel[0] = 1;
  window.groups = IntAttribute(node, "group", 1);
  for (const auto& [name, target] : {std::pair{"strides", &window.stride},
                                     {"dilations", &window.dilation},
                                     {"pads", &window.pad}}) {
    const std::vector<int64_t> values = IntsAttribute(node, name);
    for (const int64_t value : values) {
      if (value < -kMaxAttribute || value > kMaxAttribute) {
        return Unsupported("its ", name, " are too large");
      }
    }
    if (std::ssize(values) >= spatial)
      std::copy_n(values.begin(), spatial, target->end() - spatial);
  }
  const std::string_view padding = StringAttribute(node, "auto_pad", "NOTSET");
  if (padding == "SAME_UPPER") window.padding = Padding::kSameUpper;
  if (padding == "SAME_LOWER") window.padding = Padding::kSameLower;
  return window;
}

Point Window::Span() const {
  Point span;
  for (int axis = 0; axis < kAxes; ++axis) span[axis] = (kernel[axis] - 1) * dilation[axis] + 1;
  return span;
}

Point Window::Origin(const Point& input, const Point& output) const {
  const Point span = Span();
  Point origin;
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t total =
        std::max<int64_t>((output[axis] - 1) * stride[axis] + span[axis] - input[axis], 0);
    const int64_t same = padding == Padding::kSameUpper ? total / 2 : total - total / 2;
    origin[axis] = padding == Padding::kGiven ? -pad[axis] : -same;
  }
  return origin;
}

}  // namespace ferrite::sdk
