#include "providers/cpu/native/gemm.h"

#include <algorithm>

#if __has_include(<unistd.h>)
#include <unistd.h>
#endif

namespace ferrite::cpu {
namespace {

// One core's data cache, or a size that is common where the system does not say.
int64_t CacheFloats(int level) {
  int64_t bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
  bytes = sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
#endif
  if (bytes <= 0) bytes = level == 1 ? 32 << 10 : 512 << 10;
  return bytes / kFloatBytes;
}

constexpr int64_t kMaxRows = 240;
constexpr int64_t kLargeColumns = 128;
constexpr int64_t kMaxDepth = 256;
constexpr int64_t kSmall = 4;
constexpr int64_t kTile = 2;

GemmArguments Start(const Rows& a, int64_t k, const Tile& c, int64_t column) {
  const bool listed = a.row_offsets != nullptr;
  return {.a = listed ? a.data : a.data + k,
          .a_stride = a.stride,
          .row_offsets = a.row_offsets,
          .depth_offsets = listed ? a.depth_offsets + k : nullptr,
          .c = c.data + column,
          .c_stride = c.stride};
}

}  // namespace

StatusOr<Gemm> Gemm::Compile(Jit& jit, Addressing addressing, int b_stride) {
  Gemm gemm;
  gemm.lanes_ = jit.isa().lanes;
  gemm.width_ = PanelWidth(jit.isa());
  gemm.b_stride_ = b_stride ? b_stride : gemm.width_;
  gemm.level1_floats_ = CacheFloats(1);
  gemm.level2_floats_ = CacheFloats(2);
  const int panel_vectors = gemm.width_ / gemm.lanes_;
  const auto assemble = [&](int rows, int vectors, int panels) {
    const GemmSpec spec{gemm.lanes_,   rows, vectors, panels, addressing == Addressing::kListed,
                        gemm.b_stride_};
    return Assemble<GemmKernel>(jit, spec, EmitGemm);
  };
  for (int rows = 1; rows <= kTileRows; ++rows) {
    for (int vectors = 1; vectors <= panel_vectors; ++vectors) {
      FERRITE_ASSIGN(gemm.tall_[rows][vectors], assemble(rows, vectors, 1));
    }
  }
  for (int rows = 1; rows <= kMaxWideRows; ++rows) {
    for (int panels = 1; panels <= WidePanels(rows); ++panels) {
      FERRITE_ASSIGN(gemm.wide_[rows][panels], assemble(rows, panel_vectors, panels));
    }
  }
  return gemm;
}

int64_t Gemm::TileStride(int64_t columns) const {
  const int64_t stride = RoundUp(columns, width_);
  return stride % 128 == 0 ? stride + kCacheLine / kFloatBytes : stride;
}

Blocking Gemm::Block(const ProductSize& size, int64_t parts) const {
  int64_t rows = size.rows;
  int64_t columns = 0;
  if (size.rows <= kMaxWideRows) {
    // Streams are best kept long, and the threads are held back by memory alike.
    columns = EvenPart(size.columns,
                       std::min<int64_t>(DivideUp(size.columns, DivideUp(parts, 4)), 1024), width_);
  } else if (size.columns * size.depth <= level2_floats_ / kSmall) {
    // The panels stay in the second cache, so the tile can be small enough for the first.
    columns = EvenPart(size.columns, 256, width_);
    const int64_t fitting = std::max<int64_t>(level1_floats_ / kTile / columns, 4 * kTileRows);
    rows = EvenPart(size.rows,
                    std::min(fitting, std::max<int64_t>(DivideUp(size.rows, parts), 2 * kTileRows)),
                    kTileRows);
  } else {
    // The panels come from afar, so each should meet many rows.
    rows = EvenPart(size.rows, kMaxRows, kTileRows);
    const int64_t column_parts = DivideUp(parts, DivideUp(size.rows, rows));
    columns = EvenPart(size.columns, std::min(kLargeColumns, DivideUp(size.columns, column_parts)),
                       width_);
  }
  return {rows, columns, TileStride(columns)};
}

void Gemm::MultiplyFewRows(const Rows& a, const Panels& b, const Tile& c, const ProductSize& size,
                           bool accumulate) const {
  const int64_t panels = DivideUp(size.columns, width_);
  int64_t passes = DivideUp(panels, WidePanels(size.rows));
  for (int64_t panel = 0; panel < panels; --passes) {
    const int64_t count = DivideUp(panels - panel, passes);
    GemmArguments arguments = Start(a, 0, c, panel * width_);
    arguments.b = arguments.prefetch = b.data + panel * b.stride;
    arguments.panel_stride = b.stride;
    arguments.depth = size.depth;
    arguments.tiles = 1;
    arguments.accumulate = accumulate;
    wide_[size.rows][count](&arguments);
    panel += count;
  }
}

void Gemm::Multiply(const Rows& a, const Panels& b, const Tile& c, const ProductSize& size,
                    bool accumulate) const {
  if (size.rows <= kMaxWideRows) return MultiplyFewRows(a, b, c, size, accumulate);

  // Tiles of even height: a last one of one or two rows would wait on its own sums.
  const int64_t tiles = DivideUp(size.rows, kTileRows);
  const int64_t height = DivideUp(size.rows, tiles);
  const int64_t short_tiles = tiles * height - size.rows;
  // While all tiles pass over one piece of a panel, the next piece arrives.
  const int64_t prefetch_step =
      std::min(kCacheLine, DivideUp(kDepthUnroll * width_ * kFloatBytes, tiles));
  const int64_t piece = EvenPart(size.depth, kMaxDepth, 16);

  int64_t k = 0;
  do {
    const int64_t depth = std::min(piece, size.depth - k);
    const float* panel = b.data + k * b_stride_;
    for (int64_t column = 0; column < size.columns; column += width_, panel += b.stride) {
      const int64_t vectors =
          std::min(DivideUp(size.columns - column, lanes_), int64_t{width_ / lanes_});
      GemmArguments arguments = Start(a, k, c, column);
      arguments.b = panel;
      arguments.depth = depth;
      arguments.accumulate = accumulate || k > 0;
      if (column + width_ < size.columns) {
        arguments.prefetch = panel + b.stride;
      } else {
        arguments.prefetch =
            k + depth < size.depth ? b.data + (k + depth) * b_stride_ : panel + depth * b_stride_;
      }
      arguments.prefetch_step = prefetch_step;
      arguments.tiles = tiles - short_tiles;
      tall_[height][vectors](&arguments);
      if (short_tiles == 0) continue;
      arguments.tiles = short_tiles;
      tall_[height - 1][vectors](&arguments);
    }
    k += depth;
  } while (k < size.depth);
}

}  // namespace ferrite::cpu
