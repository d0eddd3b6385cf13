#include "providers/cpu/native/gemm.h"

#include <algorithm>

#include "core/base/system.h"
#include "providers/cpu/native/flushed_denormals.h"

namespace ferrite::cpu {
namespace {

// One core's data cache, or a size that is common where the system does not say.
int64_t CacheFloats(int level) {
  auto bytes = static_cast<int64_t>(DataCacheBytes(level));
  if (bytes <= 0) bytes = level == 1 ? 32 << 10 : 512 << 10;
  return bytes / kFloatBytes;
}

// Bounds on a block, chosen by timing convolutional networks and transformers.
constexpr int64_t kFewestRows = 2 * kTileRows;  // For the sake of more threads.
constexpr int64_t kShortRows = 8 * kTileRows;
constexpr int64_t TallRows(int lanes) {
  return int64_t{lanes == kAvx512.lanes ? 22 : 11} * kTileRows;
}
constexpr int64_t kMaxColumns = 256;
constexpr int64_t kMaxStreamedColumns = 1536;
constexpr int64_t kMinDepth = 256;
constexpr int64_t kMaxDepth = 1024;
// A longer sum of floats would lose its later terms, so it is added up from pieces of kMaxDepth.
constexpr int64_t kLongDepth = 1 << 16;

// Points the kernel at the top of A from depth `k`, and of C and its start from `column`.
void Aim(GemmArguments& arguments, const Rows& a, int64_t k, const Tile& c, const Start& start,
         int64_t column) {
  const bool listed = a.row_offsets != nullptr;
  arguments.a = listed ? a.data : a.data + k;
  arguments.a_stride = a.stride;
  arguments.row_offsets = a.row_offsets;
  arguments.depth_offsets = listed ? a.depth_offsets + k : nullptr;
  arguments.c = c.data + column;
  arguments.c_stride = c.stride;
  arguments.start = start.data ? start.data + column : nullptr;
  arguments.start_stride = start.stride;
}

Arithmetic ArithmeticFor(const Isa& isa, DType dtype) {
  if (dtype == DType::kFloat32) return Arithmetic::kFloats;
  if (dtype == DType::kFloat16) return Arithmetic::kHalves;
  return isa.vnni ? Arithmetic::kByteDots : Arithmetic::kGradedBytes;
}

}  // namespace

StatusOr<Gemm> Gemm::Compile(Jit& jit, Addressing addressing, DType weights, int b_stride) {
  const Arithmetic arithmetic = ArithmeticFor(jit.isa(), weights);
  Gemm gemm;
  gemm.lanes_ = jit.isa().lanes;
  gemm.width_ = PanelWidth(jit.isa());
  gemm.b_stride_ = b_stride ? b_stride : gemm.width_ / (arithmetic == Arithmetic::kHalves ? 2 : 1);
  // Integer additions are quick enough that one row keeps the processor busy.
  const bool graded = arithmetic == Arithmetic::kGradedBytes;
  gemm.tile_rows_ = graded ? kGradedTileRows : kTileRows;
  gemm.wide_rows_ = graded ? 0 : kMaxWideRows;
  gemm.sums_floats_ = SumsFloats(arithmetic);
  gemm.level1_floats_ = CacheFloats(1);
  gemm.level2_floats_ = CacheFloats(2);
  const int panel_vectors = gemm.width_ / gemm.lanes_;
  const auto assemble = [&](int rows, int vectors, int panels) {
    const GemmSpec spec{
        gemm.lanes_,    rows,      vectors, panels, addressing == Addressing::kListed,
        gemm.b_stride_, arithmetic};
    return Assemble<GemmKernel>(jit, spec, EmitGemm);
  };
  for (int rows = 1; rows <= gemm.tile_rows_; ++rows) {
    for (int vectors = 1; vectors <= panel_vectors; ++vectors) {
      FERRITE_ASSIGN(gemm.tall_[vectors][rows], assemble(rows, vectors, 1));
    }
  }
  for (int rows = 1; rows <= gemm.wide_rows_; ++rows) {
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

Blocking Gemm::Block(const ProductSize& size, int workers, int64_t products) const {
  const bool panels_stay = size.columns * size.depth <= level2_floats_ / 4;
  const int64_t parts = DivideUp(TasksFor(workers, size.Cost() * products), products);
  const auto share = [&](int64_t shares, int64_t limit) {
    return EvenPart(size.columns, std::min(limit, DivideUp(size.columns, shares)), width_);
  };
  int64_t rows = size.rows;
  int64_t columns = 0;
  if (size.rows <= kMaxWideRows) {
    // Memory holds all threads back alike, and long streams suit it.
    columns = share(DivideUp(workers, products), kMaxStreamedColumns);
  } else if (panels_stay) {
    // Blocks can then be short, which keeps the tile near.
    columns = share(1, kMaxColumns);
    const int64_t fitting = std::max(level1_floats_ / 2 / columns, kShortRows);
    rows = EvenPart(size.rows, std::clamp(DivideUp(size.rows, parts), kFewestRows, fitting),
                    tile_rows_);
  } else {
    // The panels come from afar, so each should meet many rows.
    rows = EvenPart(size.rows, TallRows(lanes_), tile_rows_);
    columns = share(DivideUp(parts, DivideUp(size.rows, rows)), kMaxColumns);
  }
  return {rows, columns, TileStride(columns), panels_stay};
}

void Gemm::MultiplyFewRows(const Rows& a, const Panels& b, const Tile& c, const ProductSize& size,
                           const Start& start) const {
  GemmArguments arguments;  // Clearing it all would show in the smallest products.
  arguments.panel_stride = b.stride;
  arguments.depth = size.depth;
  arguments.tiles = 1;
  arguments.adds_to_c = false;
  arguments.prefetch_step = 0;
  const int64_t panels = DivideUp(size.columns, width_);
  int64_t passes = DivideUp(panels, WidePanels(size.rows));
  for (int64_t panel = 0; panel < panels; --passes) {
    const int64_t count = DivideUp(panels - panel, passes);
    Aim(arguments, a, 0, c, start, panel * width_);
    arguments.b = arguments.prefetch = b.data + panel * b.stride;
    wide_[size.rows][count](&arguments);
    panel += count;
  }
}

PanelKernels Gemm::KernelsFor(int64_t rows, int64_t columns) const {
  // Tiles of even height: a last one of one or two rows would wait on its own sums.
  const int64_t tiles = DivideUp(rows, tile_rows_);
  const int64_t height = DivideUp(rows, tiles);
  const int64_t short_tiles = tiles * height - rows;
  const GemmKernel* kernels = tall_[DivideUp(columns, lanes_)];
  return {kernels[height], kernels[height - 1], tiles - short_tiles, short_tiles};
}

int64_t Gemm::PieceDepth(int64_t rows) const {
  // A wide panel is read faster than the second cache can give it, so its piece stays in the first.
  if (lanes_ == kAvx512.lanes) return level1_floats_ * 2 / 3 / width_;
  // A piece of the rows stays in the second cache while all panels pass.
  return std::clamp(level2_floats_ / 2 / rows, kMinDepth, kMaxDepth);
}

void Gemm::Multiply(const Rows& a, const Panels& b, const Tile& c, const ProductSize& size,
                    const Start& start, const Upcoming& upcoming) const {
  const FlushedDenormals flushed;
  const bool is_long = sums_floats_ && size.depth > kLongDepth;
  if (size.rows <= wide_rows_ && !is_long) return MultiplyFewRows(a, b, c, size, start);
  const int64_t panels = DivideUp(size.columns, width_);
  if (panels == 0) return;
  const PanelKernels last = KernelsFor(size.rows, size.columns - (panels - 1) * width_);
  const PanelKernels whole = panels == 1 ? last : KernelsFor(size.rows, width_);
  const int64_t tiles = last.tall_tiles + last.short_tiles;
  const int64_t piece =
      is_long ? kMaxDepth : EvenPart(size.depth, PieceDepth(size.rows), kCacheLine / kFloatBytes);

  // Prefetches are spread evenly: over the whole product for the next one's input, or else over
  // each piece of a panel for the next piece.
  GemmArguments arguments{.prefetch = upcoming.input};
  const int64_t steps = steps_per_prefetch();
  const int64_t prefetches =
      upcoming.input ? tiles * panels * (std::max<int64_t>(size.depth / steps, 1)) : tiles;
  const int64_t fetched = upcoming.input ? upcoming.input_floats : steps * b_stride_;
  arguments.prefetch_step = std::min(kCacheLine, DivideUp(fetched * kFloatBytes, prefetches));

  int64_t k = 0;
  do {
    arguments.depth = std::min(piece, size.depth - k);
    const bool last_piece = k + arguments.depth == size.depth;
    arguments.adds_to_c = is_long && k > 0;
    const Start from = k == 0 ? start : is_long ? Start{} : AddingTo(c);
    for (int64_t panel = 0; panel < panels; ++panel) {
      const bool last_panel = panel + 1 == panels;
      Aim(arguments, a, k, c, from, panel * width_);
      arguments.b = b.data + panel * b.stride + k * b_stride_;
      if (b.grades) arguments.grades = b.From(panel).grades + k / kDepthUnroll;
      if (last_piece) arguments.streams = Moved(upcoming.results, 0, panel * width_);
      if (!upcoming.input) {
        arguments.prefetch = last_panel && !last_piece ? b.data + (k + piece) * b_stride_
                             : last_panel              ? b.data + panels * b.stride
                                                       : arguments.b + b.stride;
      }
      (last_panel ? last : whole).Run(arguments);
    }
    k += piece;
  } while (k < size.depth);
}

}  // namespace ferrite::cpu
