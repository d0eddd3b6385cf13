// A product that copies tiles of both factors into workgroup memory, and multiplies them from there
// in registers.

#include <algorithm>

#include "providers/gpu/kernels/product.h"
#include "providers/gpu/kernels/stage.h"
#include "providers/gpu/kernels/tuning.h"

namespace ferrite::gpu {
namespace {

struct StagedLayout {
  StagedLayout(const Product& product, const Tile& tile)
      : tile(tile),
        down(tile.rows / tile.register_rows),
        across(tile.columns / tile.register_columns),
        left{tile.rows, tile.depth, product.left.along_lines && !tile.transposes},
        right{tile.columns, tile.depth, product.right.along_lines && !tile.transposes},
        band_depth(tile.register_rows),
        integers(SumType(product.left) == DType::kInt32) {
    right.start = left.Elements();
    const int room = integers ? kIntegerBand : std::max(TileElements(), kSmallBand);
    while (band_depth > DivideUp(tile.slices, tile.register_columns) && BandElements() > room)
      band_depth /= 2;
  }

  int Invocations() const { return down * across * tile.slices; }
  int BandStride() const { return tile.columns + 4; }
  int BandElements() const { return tile.slices * band_depth * down * BandStride(); }
  int TileElements() const { return left.Elements() + right.Elements(); }
  int Floats() const { return std::max(TileElements(), integers ? 0 : BandElements()); }
  int Elements() const { return Floats() + (integers ? BandElements() : 0); }

  static constexpr int kSmallBand = 3072;
  static constexpr int kIntegerBand = 1280;

  Tile tile;
  int down;
  int across;
  SharedTile left;
  SharedTile right;
  // The sums leave through the tiles' memory, this many rows of each invocation's at a time. There
  // the slices meet, and neighbouring invocations take neighbouring columns.
  int band_depth;
  // Integer sums have a band of their own, since a device may change the bits of what it takes for
  // a denormal or a NaN.
  bool integers;
};

void PutSums(const StagedLayout& layout, const ProductPart& part, const GridCell& cell,
             const Dim& slice, const Values& sums) {
  DispatchWriter& out = part.out;
  const Tile& tile = layout.tile;
  const int band = layout.integers ? out.AddWorkgroupBuffer(DType::kInt32, layout.BandElements())
                                   : layout.left.buffer;
  const int stride = layout.BandStride();
  const int band_rows = layout.band_depth * layout.down;
  const int rounds = tile.register_rows / layout.band_depth;
  const auto spill = [&](int round) {
    const Expr corner =
        Base((slice * band_rows + cell.row.number) * stride + layout.right.Line(cell.column, 0));
    const int count = layout.band_depth * tile.register_columns;
    for (int at = 0; at < count; ++at) {
      const Dim row = Dim(at / tile.register_columns) * layout.down;
      const Dim column = layout.right.Line({0, layout.across}, at % tile.register_columns);
      out.Store(band, corner + (row * stride + column), sums[round * count + at]);
    }
  };
  out.For(rounds, [&](const Expr& round) {
    for (int each = 0; each < rounds; ++each) out.If(round == each, [&] { spill(each); });
    out.Barrier();
    part.PutBand(band_rows, tile.columns, [&](const Dim& row, const Dim& column) {
      const Expr first = Base(row * stride + column);
      Expr sum = out.Load(band, first);
      for (int other = 1; other < tile.slices; ++other)
        sum = sum + out.Load(band, first + other * band_rows * stride);
      const Dim own_row = *round.AsDim() * layout.band_depth + row / layout.down;
      return ProductPart::Sum{layout.left.Line({row % layout.down, layout.down}, own_row), column,
                              sum};
    });
    if (rounds > 1) out.Barrier();
  });
}

void WriteStaged(StagedLayout layout, const ProductPart& part) {
  DispatchWriter& out = part.out;
  const Tile& tile = layout.tile;
  layout.left.buffer = layout.right.buffer =
      out.AddWorkgroupBuffer(DType::kFloat32, layout.Floats());
  const Stage left(out, part.product.left, layout.left, layout.Invocations());
  const Stage right(out, part.product.right, layout.right, layout.Invocations());
  const int cells = layout.down * layout.across;
  const GridCell cell(out.Local() % cells, layout.down, layout.across);
  const Dim slice = out.Local() / cells;
  const int depth = tile.depth / tile.slices;
  const Values sums = ForEachStagedPair(
      out, left, right, part.steps,
      [&](const Dim& step) {
        const Values rows = left.Fetch(part.left_matrix, part.row, part.DepthAt(step));
        return Concatenated(rows, right.Fetch(part.right_matrix, part.column, part.DepthAt(step)));
      },
      ZeroSums(part.product.left, tile.register_rows * tile.register_columns),
      [&](const Dim&, const Values& so_far) {
        return MultiplyShares(out, layout.left, layout.right, cell, slice * depth, depth, so_far);
      });
  PutSums(layout, part, cell, slice, sums);
}

}  // namespace

std::vector<ProductKernel> StagedKernels(const Capabilities& device, const Product& product) {
  std::vector<ProductKernel> kernels;
  for (const Tile& tile : TuningFor(device).tiles) {
    const StagedLayout layout(product, tile);
    if (!Fits(device, layout.Invocations(), layout.Elements() * int{sizeof(float)})) continue;
    kernels.push_back({{tile.rows, tile.columns, tile.depth, layout.Invocations()},
                       [=](const ProductPart& part) { WriteStaged(layout, part); },
                       tile.pace});
  }
  return kernels;
}

}  // namespace ferrite::gpu
