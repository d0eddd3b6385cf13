#include "providers/gpu/kernels/product.h"

#include <algorithm>
#include <utility>

#include "providers/gpu/kernels/tuning.h"

namespace ferrite::gpu {
namespace {

// A product with no more rows or columns than this reads too little twice to be worth staging.
constexpr int64_t kThin = 8;
// A part of the depth has at least this many terms and steps, to repay storing its sums.
constexpr int64_t kMinSplitDepth = 128;
constexpr int64_t kMinSplitSteps = 4;

Dim Elements(const Product& product) {
  return product.batch() * product.rows() * product.columns();
}

Range Partials(const Product& product, const Dim& splits) {
  return {.bytes = splits * Elements(product) * int64_t{sizeof(float)}};
}

// The first that fills the device, and computes little beyond the edges of the product, or the
// last.
size_t SuggestTile(const NativeNode& node, const Product& product,
                   std::span<const ProductKernel> kernels) {
  const Tuning& tuning = TuningFor(node.device());
  const int64_t rows = node.Typical(product.rows(), kVaryingWidth);
  const int64_t columns = node.Typical(product.columns(), kVaryingWidth);
  // A long depth can be split instead.
  const int64_t copies = node.Typical(product.batch()) *
                         std::clamp<int64_t>(node.Typical(product.depth()) / 512, 1, 4);
  const auto suits = [&](const ProductKernel& kernel) {
    const int64_t down = DivideUp(rows, kernel.blocking.rows);
    const int64_t across = DivideUp(columns, kernel.blocking.columns);
    return down * across * copies >= tuning.busy_invocations / tuning.workgroup_size &&
           down * kernel.blocking.rows <= rows + rows / 4 &&
           across * kernel.blocking.columns <= columns + columns / 4;
  };
  return std::find_if(kernels.begin(), kernels.end() - 1, suits) - kernels.begin();
}

// Every kernel worth timing, with the suggested one first.
std::vector<ProductKernel> ListKernels(const NativeNode& node, const Product& product) {
  std::vector<ProductKernel> kernels;
  if (node.Typical(product.rows(), kVaryingWidth) > kThin &&
      node.Typical(product.columns(), kVaryingWidth) > kThin) {
    kernels = MatrixKernels(node.device(), product.left.dtype);
    if (kernels.empty()) kernels = StagedKernels(node.device());
    if (!kernels.empty()) std::swap(kernels[0], kernels[SuggestTile(node, product, kernels)]);
  }
  const int rows = TuningFor(node.device()).direct_rows;
  for (const int most_rows : {rows, rows / 2}) {
    if (most_rows == rows || most_rows < node.Typical(product.rows(), kVaryingWidth))
      kernels.push_back(DirectKernel(node, product, most_rows));
  }
  return kernels;
}

// Falls to 1 in runs that have workgroups enough, which bounds the scratch memory.
Dim ChooseSplits(const NativeNode& node, const Product& product, const Blocking& blocking,
                 const Dim& groups) {
  const int64_t wanted = TuningFor(node.device()).busy_invocations / blocking.invocations;
  const int64_t most = std::min(
      wanted / node.Typical(groups),
      node.Typical(product.depth()) / std::max(kMinSplitDepth, kMinSplitSteps * blocking.depth));
  return most < 2 ? Dim(1) : Max(Min(wanted / Max(groups, 1), most), 1);
}

StatusOr<Dispatch> SumPartials(const NativeNode& node, const Product& product, const Dim& splits) {
  const int size = WorkgroupSize(node.device());
  const Dim elements = Elements(product);
  DispatchWriter out(node.device(), {CeilDiv(elements, size)}, size);
  const int partials = out.Bind(DType::kFloat32, false, Partials(product, splits));
  const Product::Sink sink = product.bind_result(out);
  const Dim element = out.Group(0) * size + out.Local();
  out.If(Expr(element) < elements, [&] {
    const Shape at = Unflatten(element, {product.batch(), product.rows(), product.columns()});
    sink(at[0], at[1], at[2], out.Sum(splits, [&](const Expr& split) {
      return out.Load(partials, split * elements + element);
    }));
  });
  return out.Conclude(node.index_bits());
}

}  // namespace

ProductPart::ProductPart(DispatchWriter& out, const Product& product, const Blocking& blocking,
                         const Dim& splits)
    : out(out),
      left(out, product.left),
      right(out, product.right),
      left_matrix(out.Group(0) / splits),
      right_matrix(product.right_matrix(left_matrix)),
      row(out.Group(1) * blocking.rows),
      column(out.Group(2) * blocking.columns),
      steps(CeilDiv(product.depth(), splits * blocking.depth)),
      product_(product),
      split_(out.Group(0) % splits),
      step_depth_(blocking.depth) {
  if (splits == 1) {
    sink_ = product.bind_result(out);
    return;
  }
  const int partials = out.Bind(DType::kFloat32, true, Partials(product, splits));
  sink_ = [&out, &product, partials, split = split_](const Dim& matrix, const Dim& i, const Dim& j,
                                                     const Expr& sum) {
    out.Store(partials,
              split * Elements(product) + (matrix * product.rows() + i) * product.columns() + j,
              sum);
  };
}

void ProductPart::Put(const Dim& i, const Dim& j, const Expr& sum) const {
  out.If(Expr(row + i) < product_.rows() && Expr(column + j) < product_.columns(),
         [&] { sink_(left_matrix, row + i, column + j, sum); });
}

void ProductPart::PutRows(const Values& sums, int count,
                          const std::function<Dim(const Dim&)>& row_at,
                          const std::function<Dim(int)>& column_at) const {
  out.For(std::ssize(sums) / count, [&](const Expr& i) {
    for (int j = 0; j < count; ++j) Put(row_at(*i.AsDim()), column_at(j), Pick(sums, i, j, count));
  });
}

Values Accumulate(Values sums, const Values& left, const Values& right, int depth) {
  const size_t columns = right.size() / depth;
  for (size_t at = 0; at < sums.size(); ++at) {
    for (int k = 0; k < depth; ++k)
      sums[at] = MulAdd(left[at / columns * depth + k], right[at % columns * depth + k], sums[at]);
  }
  return sums;
}

StatusOr<StepDispatches> CompileProduct(const NativeNode& node, const Product& product) {
  const std::vector<ProductKernel> kernels = ListKernels(node, product);
  if (node.choice() >= std::ssize(kernels)) return Invalid("there is no choice ", node.choice());
  const auto& [blocking, write] = kernels[node.choice()];
  Shape groups = {product.batch(), CeilDiv(product.rows(), blocking.rows),
                  CeilDiv(product.columns(), blocking.columns)};
  const Dim splits = ChooseSplits(node, product, blocking, ElementCount(groups));
  groups[0] = groups[0] * splits;

  DispatchWriter out(node.device(), groups, blocking.invocations);
  write(ProductPart(out, product, blocking, splits));
  StepDispatches step{.choices = static_cast<int>(kernels.size())};
  FERRITE_ASSIGN(step.dispatches.emplace_back(), out.Conclude(node.index_bits()));
  if (splits == 1) return step;
  FERRITE_ASSIGN(step.dispatches.emplace_back(), SumPartials(node, product, splits));
  step.scratch_bytes = Partials(product, splits).bytes;
  return step;
}

}  // namespace ferrite::gpu
