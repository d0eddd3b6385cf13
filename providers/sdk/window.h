#pragma once

#include <array>
#include <cstdint>

#include "core/base/status.h"
#include "providers/sdk/node.h"

// The geometry that the convolutions share. Each is seen with four axes: the batch, and then depth,
// height and width, of which the leading ones have size 1 when the node has fewer.
namespace ferrite::sdk {

inline constexpr int kAxes = 4;
inline constexpr int kWidthAxis = kAxes - 1;
using Point = std::array<int64_t, kAxes>;

inline int64_t Volume(const Point& p) { return p[0] * p[1] * p[2] * p[3]; }
inline int64_t Dot(const Point& a, const Point& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}
// The strides of a dense array whose innermost step is `unit`.
Point DenseStrides(const Point& extent, int64_t unit = 1);

// Visits the points of a box in row-major order.
template <typename Visit>
void ForEachPoint(const Point& extent, const Visit& visit) {
  for (int64_t n = 0; n < extent[0]; ++n) {
    for (int64_t d = 0; d < extent[1]; ++d) {
      for (int64_t h = 0; h < extent[2]; ++h) {
        for (int64_t w = 0; w < extent[3]; ++w) visit(Point{n, d, h, w});
      }
    }
  }
}

// A tensor whose axis 1 holds channels. For a filter, the batch axis is the filter's first.
struct Picture {
  explicit Picture(const View& view);

  Point extent{1, 1, 1, 1};
  Point strides{};
  int64_t channels;
  int64_t channel_stride;
};

struct Window {
  enum class Padding : uint8_t { kGiven, kSameUpper, kSameLower };

  // Refuses what no native convolution handles.
  static StatusOr<Window> Of(const abi::Node& node);

  // The input pixels from the first tap to the last.
  Point Span() const;
  // Where the first tap of a convolution's first output pixel lies in its input.
  Point Origin(const Point& input, const Point& output) const;

  Point kernel{1, 1, 1, 1};
  Point stride{1, 1, 1, 1};
  Point dilation{1, 1, 1, 1};
  Point pad{};  // Before the first pixel.
  Padding padding = Padding::kGiven;
  int64_t groups = 1;
};

}  // namespace ferrite::sdk
