#pragma once

#include <cstdint>

#include "providers/cpu/native/gemm.h"
#include "providers/cpu/native/window.h"

// A convolution is a product whose rows are windows and whose depth runs over taps, then channels.
namespace ferrite::cpu {

// Whether each output pixel reads just the input pixel in its place, from a dense input.
bool IsPointwise(const abi::Node& node, const Window& window);

// One run of such a product, which ends in the call's epilogue.
class WindowProduct {
 public:
  struct Geometry {
    const Window& window;
    bool pointwise;
    Picture input;
    Point output;     // Not empty.
    int64_t columns;  // Of one group.
  };
  struct Operands {
    const float* input;
    Panels weights;  // Of each group in turn.
    // What the sums of each column start from, laid out as one row of the weights. Null for zeros.
    const float* start = nullptr;
    uint8_t padding = 0;
  };
  // Changes a block of sums before the epilogue sees it. `column` counts over all groups.
  using Amend = absl::FunctionRef<void(int worker, const Rows& windows, const Tile& sums,
                                       const ProductSize& size, int64_t column)>;

  // Adds the arrays that it needs to `workspace`.
  WindowProduct(const Gemm& gemm, const Geometry& geometry, const NativeCall& call,
                Workspace& workspace);

  int workers() const { return workers_; }
  int64_t block_rows() const { return block_.rows; }

  // Call once the workspace is reserved.
  void Run(const Operands& operands, Amend amend) const;

 private:
  Bands CutBands() const;
  Rows ListWindows() const;
  // The product of a block with only these taps.
  void MultiplyTaps(const Bands::Band& taps, const Rows& a, const Panels& b, const Tile& tile,
                    const ProductSize& part) const;

  const Gemm& gemm_;
  const NativeCall& call_;
  const Workspace& workspace_;
  const Geometry geometry_;
  const ProductSize size_;  // Of one group.
  const int workers_;
  const Blocking block_;
  const Bands bands_;
  const Workspace::Array<int64_t> row_offsets_, depth_offsets_;
  const Workspace::Array<float> tiles_, buffers_;
  const Holdings holdings_;
};

}  // namespace ferrite::cpu
