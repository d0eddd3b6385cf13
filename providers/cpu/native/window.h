#pragma once

#include <cstdint>

#include "providers/cpu/native/node.h"
#include "providers/cpu/native/workspace.h"
#include "providers/sdk/window.h"

// What the convolutions share.
namespace ferrite::cpu {

using sdk::DenseStrides;
using sdk::Dot;
using sdk::ForEachPoint;
using sdk::kAxes;
using sdk::kWidthAxis;
using sdk::Picture;
using sdk::Point;
using sdk::Volume;
using sdk::Window;

// Where the panels of a convolution have its filter's elements: [group][panel][tap][word of
// channels][column in panel][channel in word].
Digits FilterDigits(const View& filter, int64_t groups, int width, int64_t word_channels);

// A convolution's filter in packed form. One that is not constant is packed in each run.
class Filter {
 public:
  using Packer = absl::FunctionRef<void(const Picture& filter, const float* source, float* packed)>;

  Filter(const abi::Node& node, int64_t packed_floats, Workspace& workspace)
      : operand_(Input(node, 1)),
        workspace_(workspace),
        array_(workspace.Add<float>(operand_.constant() ? 0 : packed_floats)) {}

  static ferrite_layout_request Request(const abi::Node& node, const std::string& packing,
                                        int64_t floats, const Digits& digits = {}) {
    return Input(node, 1).constant() ? Packed(packing, floats, digits, InputType(node, 1))
                                     : Strided();
  }

  // Call once the workspace is reserved.
  const float* Get(const NativeCall& call, Packer pack) const;

 private:
  const abi::Operand& operand_;
  const Workspace& workspace_;
  Workspace::Array<float> array_;
};

// Cuts a grid of windows into bands, each a box that is also a run in row-major order. Where
// windows leave the picture, a band's input is copied into a buffer with padding around it, so that
// every window has the same offsets and the product needs no special case for borders.
class Bands {
 public:
  // Tap `t` of window `p` is at origin + p * step + t * dilation.
  struct Grid {
    Point extent;
    Point origin;
    Point step;
    Point kernel;
    Point dilation{1, 1, 1, 1};
  };
  struct Band {
    Point begin;
    Point extent;
  };

  // A band has at most `windows` windows.
  Bands(const Picture& picture, const Grid& grid, int64_t windows);

  int64_t count() const { return Volume(counts_); }
  const Point& largest() const { return largest_; }
  Band operator[](int64_t index) const;

  int64_t buffer_floats() const { return padded_ ? Volume(buffer_) * picture_.channels : 0; }
  // The steps through the memory that `Input` gives.
  Point TapStrides() const;
  int64_t channel_stride() const { return channel_stride_; }
  // Writes the offset of each window of the largest band. Other bands use the first of them.
  void ListWindows(int64_t* offsets) const;

  // The box of taps with which some window of the band meets the picture. It is never empty.
  Band TapsInside(const Band& band) const;
  // The offset in the picture that follows the last pixel under the band.
  int64_t End(const Band& band) const;

  // The band's first window. `fill` says that `buffer` does not hold this band yet. `padding` is
  // each byte outside the picture.
  const float* Input(const Band& band, const float* data, float* buffer, bool fill,
                     uint8_t padding = 0) const;

 private:
  // Shapes the bands and their buffer, and returns the floats in that.
  double Cut(int64_t windows);
  Point Covered(const Point& windows, const Point& pitch) const;
  void CopyPlane(const Point& corner, const Point& extent, const float* data, int64_t cell,
                 uint8_t padding, float* buffer) const;
  void CopyLine(const float* line, int64_t begin, int64_t count, int64_t cell, uint8_t padding,
                float* target) const;

  Picture picture_;
  Grid grid_;
  Point largest_;
  Point counts_;
  bool padded_ = false;
  Point buffer_{};
  // The pixels from tap to tap. The buffer leaves out those that dilation keeps a band from
  // reading.
  Point pitch_;
  Point strides_;
  int64_t channel_stride_;
};

}  // namespace ferrite::cpu
