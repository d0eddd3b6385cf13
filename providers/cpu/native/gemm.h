#pragma once

#include <cstdint>

#include "providers/cpu/native/microkernel.h"
#include "providers/cpu/native/panels.h"

namespace ferrite::cpu {

// The left-hand matrix, read where it lies. Element [i, k] is data[i * stride + k], or for a listed
// product data[row_offsets[i] + depth_offsets[k]], which is how a convolution sees its windows.
struct Rows {
  const float* data;
  int64_t stride = 0;
  const int64_t* row_offsets = nullptr;
  const int64_t* depth_offsets = nullptr;

  Rows From(int64_t row) const {
    if (row_offsets) return {data, 0, row_offsets + row, depth_offsets};
    return {data + row * stride, stride};
  }
};

// The right-hand matrix.
struct Panels {
  const float* data;
  int64_t stride;
  const Grade* grades = nullptr;
  int64_t grade_stride = 0;

  Panels From(int64_t panel) const {
    return {data + panel * stride, stride, grades + panel * grade_stride, grade_stride};
  }
};

// Where results go. Each row has room for whole panels.
struct Tile {
  float* data;
  int64_t stride;
};

// What the sums start from, in rows like a tile's. Zeros if it is null.
struct Start {
  const float* data = nullptr;
  int64_t stride = 0;
};
inline Start AddingTo(const Tile& tile) { return {tile.data, tile.stride}; }

struct ProductSize {
  int64_t rows;
  int64_t columns;
  int64_t depth;

  // In multiply-adds. A product of few rows costs what reading its panels does.
  double Cost() const { return static_cast<double>(rows < 8 ? 8 : rows) * columns * depth; }
};

// Memory that is needed right after a product. Fetching it during the arithmetic costs nothing.
struct Upcoming {
  Streams results{};  // At the product's first row and column.
  // The next product's rows, if its panels need no fetching.
  const float* input = nullptr;
  int64_t input_floats = 0;
};

// How a product is cut into blocks, each computed into a tile and finished while it is in cache.
struct Blocking {
  int64_t rows;
  int64_t columns;
  int64_t tile_stride;
  bool panels_stay;  // In cache, from one block of rows to the next.

  int64_t tile_floats() const { return rows * tile_stride; }
};

// The kernels that take some rows through one panel.
struct PanelKernels {
  GemmKernel tall;
  GemmKernel shorter;
  int64_t tall_tiles;
  int64_t short_tiles;

  void Run(GemmArguments& arguments) const {
    arguments.tiles = tall_tiles;
    tall(&arguments);
    arguments.tiles = short_tiles;
    if (short_tiles > 0) shorter(&arguments);
  }
};

// Matrix products on one thread. The order of a sum depends only on its depth, so neither blocking
// nor threading changes a result. In a product of bytes, each `float` is a word: four bytes along
// the depth of an operand, or one 32-bit sum.
class Gemm {
 public:
  enum class Addressing : uint8_t { kDense, kListed };

  // `weights` is float32, float16 or a byte.
  // `b_stride` is the step between the rows of a panel, for a matrix that is read unpacked.
  static StatusOr<Gemm> Compile(Jit& jit, Addressing addressing, DType weights = DType::kFloat32,
                                int b_stride = 0);

  int width() const { return width_; }
  int steps_per_prefetch() const { return StepsPerPrefetch(lanes_); }
  int tile_rows() const { return tile_rows_; }
  // The packed matrix at `data`, from `column` on, which starts a panel.
  Panels PanelsAt(const float* data, int64_t depth, int64_t column = 0) const {
    return Panels{data, depth * b_stride_}.From(column / width_);
  }
  // `panels`, which have no grades, from row `k` on.
  Panels Below(const Panels& panels, int64_t k) const {
    return {panels.data + k * b_stride_, panels.stride};
  }
  // A row length for `columns` that keeps the rows of a tile out of each other's cache sets.
  int64_t TileStride(int64_t columns) const;
  // For one of several like products that the workers share.
  Blocking Block(const ProductSize& size, int workers, int64_t products) const;

  void Multiply(const Rows& a, const Panels& b, const Tile& c, const ProductSize& size,
                const Start& start = {}, const Upcoming& upcoming = {}) const;
  // For many small products of one size. `columns` fit one panel.
  PanelKernels KernelsFor(int64_t rows, int64_t columns) const;

 private:
  static constexpr int kMaxVectors = 4;
  static constexpr int kMaxWideRows = 3;
  static constexpr int kMaxPanels = 6;

  static int WidePanels(int64_t rows) { return rows == 1 ? kMaxPanels : 2; }
  // About how much of the depth is taken at once.
  int64_t PieceDepth(int64_t rows) const;
  void MultiplyFewRows(const Rows& a, const Panels& b, const Tile& c, const ProductSize& size,
                       const Start& start) const;

  int lanes_ = 0;
  int width_ = 0;
  int b_stride_ = 0;
  int tile_rows_ = 0;
  int wide_rows_ = 0;
  bool sums_floats_ = false;
  int64_t level1_floats_ = 0;
  int64_t level2_floats_ = 0;
  GemmKernel tall_[kMaxVectors + 1][kTileRows + 1] = {};    // By vectors and rows.
  GemmKernel wide_[kMaxWideRows + 1][kMaxPanels + 1] = {};  // By rows and panels.
};

}  // namespace ferrite::cpu
