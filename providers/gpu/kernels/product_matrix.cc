// A float16 product that copies tiles of both factors into workgroup memory, and multiplies them
// from there with the device's cooperative matrices.

#include "providers/gpu/kernels/product.h"
#include "providers/gpu/kernels/stage.h"
#include "providers/gpu/kernels/tuning.h"

namespace ferrite::gpu {
namespace {

using kernel::Type;

// One factor's tile. Where the factor lies the right way, its elements move in pairs, as words that
// are never converted.
struct Side {
  Side(const Factor& source, int lines, int depth, bool along_lines)
      : paired(source.octets && source.along_lines == along_lines),
        factor(paired ? AsPairs(source) : source),
        line_unit(paired && !along_lines ? 2 : 1),
        depth_unit(paired && along_lines ? 2 : 1),
        tile{lines / line_unit, depth / depth_unit, along_lines, paired ? 4 : 8} {}

  int Bytes() const { return tile.Elements() * (paired ? 4 : 2); }
  Values Fetch(const Stage& stage, const Dim& matrix, const Dim& line, const Dim& k) const {
    return stage.Fetch(matrix, line / line_unit, k / depth_unit);
  }
  Expr Load(DispatchWriter& out, Type type, const Dim& line, const Dim& k) const {
    return out.LoadMatrix(type, tile.buffer, tile.At(line / line_unit, k / depth_unit),
                          tile.Stride());
  }

  bool paired;
  Factor factor;
  int line_unit;
  int depth_unit;
  SharedTile tile;
};

// A band has one matrix from each subgroup. A workgroup's part is `down` by `across` bands, and its
// sums leave through workgroup memory a band at a time.
struct MatrixLayout {
  MatrixLayout(const Capabilities& device, const Product& product, const MatrixTile& tile)
      : tile(tile),
        matrix(*device.matrix),
        subgroup_size(device.subgroup_size),
        band{tile.subgroups_down * matrix.rows, tile.subgroups_across * matrix.columns, true},
        blocking{tile.down * band.lines, tile.across * band.depth, tile.deep * matrix.depth,
                 tile.subgroups_down * tile.subgroups_across * subgroup_size},
        left(product.left, blocking.rows, blocking.depth, true),
        right(product.right, blocking.columns, blocking.depth, false) {}

  int Bytes() const { return left.Bytes() + right.Bytes() + band.Elements() * int{sizeof(float)}; }

  MatrixTile tile;
  MatrixShape matrix;
  int subgroup_size;
  SharedTile band;
  Blocking blocking;
  Side left;
  Side right;
};

void WriteMatrix(MatrixLayout layout, const ProductPart& part) {
  DispatchWriter& out = part.out;
  const MatrixTile& tile = layout.tile;
  SharedTile& band = layout.band;
  for (Side* side : {&layout.left, &layout.right})
    side->tile.buffer = out.AddWorkgroupBuffer(side->factor.dtype, side->tile.Elements());
  band.buffer = out.AddWorkgroupBuffer(DType::kFloat32, band.Elements());
  const Stage left(out, layout.left.factor, layout.left.tile, layout.blocking.invocations);
  const Stage right(out, layout.right.factor, layout.right.tile, layout.blocking.invocations);
  const Dim subgroup = out.Local() / layout.subgroup_size;
  const Dim row = subgroup / tile.subgroups_across * layout.matrix.rows;
  const Dim column = subgroup % tile.subgroups_across * layout.matrix.columns;

  const auto fetch = [&](const Dim& step) {
    const Dim k = part.DepthAt(step);
    const Values rows = layout.left.Fetch(left, part.left_matrix, part.row, k);
    return Concatenated(rows, layout.right.Fetch(right, part.right_matrix, part.column, k));
  };
  const auto multiply = [&](const Dim&, Values sums) {
    for (int k = 0; k < layout.blocking.depth; k += layout.matrix.depth) {
      Values b;
      for (int j = 0; j < tile.across; ++j)
        b.push_back(layout.right.Load(out, Type::kMatrixB, column + Dim(j) * band.depth, k));
      for (int i = 0; i < tile.down; ++i) {
        const Expr a = layout.left.Load(out, Type::kMatrixA, row + Dim(i) * band.lines, k);
        for (int j = 0; j < tile.across; ++j)
          sums[i * tile.across + j] = out.MatrixMulAdd(a, b[j], sums[i * tile.across + j]);
      }
    }
    return sums;
  };
  const Values zeros(static_cast<size_t>(tile.down) * tile.across, out.ZeroMatrix());
  const Values sums = ForEachStagedPair(out, left, right, part.steps, fetch, zeros, multiply);

  out.For(std::ssize(sums), [&](const Expr& round) {
    for (int each = 0; each < std::ssize(sums); ++each) {
      out.If(round == each, [&] {
        out.StoreMatrix(band.buffer, band.At(row, column), band.Stride(), sums[each]);
      });
    }
    out.Barrier();
    const Shape at = Unflatten(*round.AsDim(), {tile.down, tile.across});
    part.PutBand(band.lines, band.depth, [&](const Dim& i, const Dim& j) {
      return ProductPart::Sum{at[0] * band.lines + i, at[1] * band.depth + j,
                              out.Load(band.buffer, band.At(i, j))};
    });
    out.Barrier();
  });
}

}  // namespace

std::vector<ProductKernel> MatrixKernels(const Capabilities& device, const Product& product) {
  if (!device.matrix || device.subgroup_size == 0 || product.left.dtype != DType::kFloat16)
    return {};
  // Every matrix must start on 16 bytes.
  if (device.matrix->columns % 8 != 0 || device.matrix->depth % 8 != 0) return {};
  std::vector<ProductKernel> kernels;
  for (const MatrixTile& tile : TuningFor(device).matrix_tiles) {
    const MatrixLayout layout(device, product, tile);
    if (!Fits(device, layout.blocking.invocations, layout.Bytes())) continue;
    kernels.push_back(
        {layout.blocking, [=](const ProductPart& part) { WriteMatrix(layout, part); }, tile.pace});
  }
  return kernels;
}

}  // namespace ferrite::gpu
