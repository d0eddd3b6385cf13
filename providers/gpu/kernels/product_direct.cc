// A product whose invocations read their operands straight from the buffers. It serves thin
// products, where nothing is read often enough to stage, and devices without fast workgroup memory.

#include <algorithm>

#include "providers/gpu/kernels/product.h"
#include "providers/gpu/kernels/tuning.h"

namespace ferrite::gpu {
namespace {

// The columns that an invocation computes, and the terms that it takes at once.
constexpr int kColumns = 4;
constexpr int kRun = 4;
// With no more rows than this, there are registers for a second word of codes under one scale.
constexpr int kMostRowsForTwoWords = 2;
// Neighbouring invocations whose quads fill a memory transaction.
constexpr int kSideBySide = 8;

// A workgroup is `slices` copies of a grid of invocations, each copy with its share of the depth.
struct DirectLayout {
  int Invocations() const { return slices * down * across; }
  int Sums() const { return Invocations() * rows * columns; }

  int rows;  // In one invocation's registers.
  int columns;
  int run = kRun;
  int down = 1;
  int across = 1;
  int slices = 1;
  bool slices_fastest = false;
};

DirectLayout ChooseDirectLayout(const NativeNode& node, const Product& product, int most_rows) {
  const Tuning& tuning = TuningFor(node.device());
  const int size = WorkgroupSize(node.device());
  const int64_t rows = node.Typical(product.rows(), kVaryingWidth);
  const int64_t columns = node.Typical(product.columns(), kVaryingWidth);
  DirectLayout layout{static_cast<int>(std::min<int64_t>(most_rows, rows)),
                      PowerOfTwoFor(columns, kColumns)};
  if (const std::optional<Codes>& codes = product.right.codes) {
    layout.run = codes->per_word;
    if (layout.rows <= kMostRowsForTwoWords && codes->block / layout.run % 2 == 0) layout.run *= 2;
  }
  const int64_t down = DivideUp(rows, layout.rows);
  const int64_t across = DivideUp(columns, layout.columns);

  layout.slices_fastest =
      tuning.coalesces && (rows <= columns ? product.right : product.left).along_lines;
  const int64_t wanted =
      std::max<int64_t>(tuning.busy_invocations / node.Typical(product.batch()) / down / across,
                        layout.slices_fastest ? kSideBySide : 1);
  layout.across = layout.slices_fastest ? 1 : PowerOfTwoFor(across, kSideBySide);
  layout.slices =
      PowerOfTwoFor(std::min(wanted, node.Typical(product.depth()) / (int64_t{2} * layout.run)),
                    size / layout.across);
  layout.down = PowerOfTwoFor(down, size / layout.slices / layout.across);
  layout.across = PowerOfTwoFor(across, size / layout.slices / layout.down);
  while (layout.slices > 1 &&
         layout.Sums() * int{sizeof(float)} > node.device().max_workgroup_bytes) {
    (layout.down > 1 ? layout.down : layout.slices) /= 2;
  }
  return layout;
}

void WriteDirect(const DirectLayout& layout, const ProductPart& part) {
  DispatchWriter& out = part.out;
  const FactorReader rows(out, part.product.left);
  const FactorReader columns(out, part.product.right);
  const int grid = layout.down * layout.across;
  const Dim slice = layout.slices_fastest ? out.Local() % layout.slices : out.Local() / grid;
  const Dim cell = layout.slices_fastest ? out.Local() / layout.slices : out.Local() % grid;
  const Dim row = cell / layout.across * layout.rows;
  const Dim column = cell % layout.across * layout.columns;

  const Values sums =
      out.Fold(part.steps, ZeroSums(part.product.left, layout.rows * layout.columns),
               [&](const Expr& step, const Values& state) {
                 const Dim k = part.DepthAt(*step.AsDim()) + slice * layout.run;
                 const Values left =
                     rows.Block(part.left_matrix, part.row + row, layout.rows, k, layout.run);
                 const Values right = columns.Block(part.right_matrix, part.column + column,
                                                    layout.columns, k, layout.run);
                 return Accumulate(state, left, right, layout.run);
               });
  if (layout.slices == 1) {
    part.PutRows(
        sums, layout.columns, [&](const Dim& i) { return row + i; },
        [&](int j) { return column + j; });
    return;
  }

  const int width = layout.across * layout.columns;
  const int area = layout.Sums() / layout.slices;
  const int partials = out.AddWorkgroupBuffer(SumType(part.product.left), layout.Sums());
  const Expr corner = Base(slice * area + row * width + column);
  for (int at = 0; at < std::ssize(sums); ++at)
    out.Store(partials, corner + (at / layout.columns * width + at % layout.columns), sums[at]);
  out.Barrier();
  out.ForEachShared(area, [&](const Dim& at) {
    part.Put(at / width, at % width, out.Sum(layout.slices, [&](const Expr& other) {
      return out.Load(partials, other * area + at);
    }));
  });
}

}  // namespace

ProductKernel DirectKernel(const NativeNode& node, const Product& product, int most_rows) {
  const DirectLayout layout = ChooseDirectLayout(node, product, most_rows);
  return {{layout.down * layout.rows, layout.across * layout.columns, layout.slices * layout.run,
           layout.Invocations()},
          [=](const ProductPart& part) { WriteDirect(layout, part); }};
}

}  // namespace ferrite::gpu
