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
constexpr int64_t kMostStagedSplits = 32;
// The sums that an invocation stores at once, so that their epilogues' loads overlap.
constexpr int kPutsAtOnce = 4;

Dim Elements(const Product& product) {
  return product.batch() * product.rows() * product.columns();
}

Range Partials(const Product& product, const Dim& splits) {
  return {.bytes = splits * Elements(product) * int64_t{sizeof(float)}};
}

struct Choice {
  ProductKernel kernel;
  Estimate estimate;
};

Shape TilesOf(const Product& product, const Blocking& blocking) {
  return {product.batch(), CeilDiv(product.rows(), blocking.rows),
          CeilDiv(product.columns(), blocking.columns)};
}

Workload WorkloadOf(const NativeNode& node, const Product& product, const Blocking& blocking) {
  const int64_t sums = int64_t{blocking.rows} * blocking.columns;
  return {.tiles = node.Typical(product.batch()) *
                   DivideUp(node.Typical(product.rows(), kVaryingWidth), blocking.rows) *
                   DivideUp(node.Typical(product.columns(), kVaryingWidth), blocking.columns),
          .steps = DivideUp(node.Typical(product.depth()), blocking.depth),
          .step_products = sums * blocking.depth,
          .tile_sums = sums};
}

// Splits the depth until the device is full.
Choice DirectChoice(const NativeNode& node, const Product& product, int most_rows) {
  const ProductKernel kernel = DirectKernel(node, product, most_rows);
  const Blocking& blocking = kernel.blocking;
  const int64_t wanted = TuningFor(node.device()).busy_invocations / blocking.invocations;
  const int64_t splits = std::min(
      wanted / node.Typical(ElementCount(TilesOf(product, blocking))),
      node.Typical(product.depth()) / std::max(kMinSplitDepth, kMinSplitSteps * blocking.depth));
  return {kernel, {.splits = splits}};
}

// Every kernel worth timing, with the likely fastest first.
std::vector<Choice> ListChoices(const NativeNode& node, const Product& product) {
  std::vector<ProductKernel> staged;
  if (node.Typical(product.rows(), kVaryingWidth) > kThin &&
      node.Typical(product.columns(), kVaryingWidth) > kThin) {
    staged = MatrixKernels(node.device(), product);
    if (staged.empty()) staged = StagedKernels(node.device(), product);
  }
  std::vector<Choice> choices;
  for (const ProductKernel& kernel : staged) {
    const Workload work = WorkloadOf(node, product, kernel.blocking);
    choices.push_back({kernel, BestSplit(node.device(), kernel.pace, work, kMostStagedSplits)});
  }
  std::ranges::stable_sort(choices, {},
                           [](const Choice& each) { return each.estimate.nanoseconds; });
  const int rows = TuningFor(node.device()).direct_rows;
  for (const int most_rows : {rows, rows / 2}) {
    if (most_rows == rows || most_rows < node.Typical(product.rows(), kVaryingWidth))
      choices.push_back(DirectChoice(node, product, most_rows));
  }
  return choices;
}

StatusOr<Dispatch> SumPartials(const NativeNode& node, const Product& product, const Dim& splits) {
  const int size = WorkgroupSize(node.device());
  const Dim elements = Elements(product);
  DispatchWriter out(node.device(), {CeilDiv(elements, size)}, size);
  const int partials = out.Bind(SumType(product.left), false, Partials(product, splits));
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
      product(product),
      left_matrix(out.Group(0) / splits),
      right_matrix(product.right_matrix(left_matrix)),
      row(out.Group(1) * blocking.rows),
      column(out.Group(2) * blocking.columns),
      steps(CeilDiv(product.depth(), splits * blocking.depth)),
      split_(out.Group(0) % splits),
      blocking_(blocking) {
  if (splits == 1) {
    sink_ = product.bind_result(out);
    return;
  }
  const int partials = out.Bind(SumType(product.left), true, Partials(product, splits));
  sink_ = [&out, &product, partials, split = split_](const Dim& matrix, const Dim& i, const Dim& j,
                                                     const Expr& sum) {
    out.Store(partials,
              split * Elements(product) + (matrix * product.rows() + i) * product.columns() + j,
              sum);
  };
}

Expr ProductPart::Exists(const Dim& i, const Dim& j) const {
  return Expr(row + i) < product.rows() && Expr(column + j) < product.columns();
}

void ProductPart::Put(const Dim& i, const Dim& j, const Expr& sum) const {
  out.If(Exists(i, j), [&] { sink_(left_matrix, row + i, column + j, sum); });
}

void ProductPart::PutBand(int rows, int columns,
                          const std::function<Sum(const Dim&, const Dim&)>& sum_at) const {
  const int each = rows * columns / blocking_.invocations;
  const int together = std::min(each, kPutsAtOnce);
  out.For(each / together, [&](const Expr& batch) {
    const auto sum = [&](const Dim& k) {
      const Dim item = (*batch.AsDim() * together + k) * blocking_.invocations + out.Local();
      return sum_at(item / columns, item % columns);
    };
    std::vector<Sum> sums;
    Expr whole = true;
    for (int k = 0; k < together; ++k) {
      sums.push_back(sum(k));
      whole = whole && Exists(sums.back().i, sums.back().j);
    }
    const auto put_all = [&] {
      for (const auto& [i, j, value] : sums) sink_(left_matrix, row + i, column + j, value);
    };
    out.If(whole, put_all, [&] {
      if (together == 1) return;
      out.For(together, [&](const Expr& k) {
        const auto [i, j, value] = sum(*k.AsDim());
        Put(i, j, value);
      });
    });
  });
}

void ProductPart::PutRows(const Values& sums, int count,
                          const std::function<Dim(const Dim&)>& row_at,
                          const std::function<Dim(int)>& column_at) const {
  out.For(std::ssize(sums) / count, [&](const Expr& i) {
    for (int j = 0; j < count; ++j) Put(row_at(*i.AsDim()), column_at(j), Pick(sums, i, j, count));
  });
}

Dim LimitSplits(const NativeNode& node, int64_t splits, const Dim& tiles) {
  if (splits < 2) return 1;
  return Max(Min(2 * splits * node.Typical(tiles) / Max(tiles, 1), splits), 1);
}

StatusOr<StepDispatches> CompileProduct(const NativeNode& node, const Product& product) {
  const std::vector<Choice> choices = ListChoices(node, product);
  if (node.choice() >= std::ssize(choices)) return Invalid("there is no choice ", node.choice());
  const auto& [chosen, estimate] = choices[node.choice()];
  const Blocking& blocking = chosen.blocking;
  Shape groups = TilesOf(product, blocking);
  const Dim splits = LimitSplits(node, estimate.splits, ElementCount(groups));
  groups[0] = groups[0] * splits;

  DispatchWriter out(node.device(), groups, blocking.invocations);
  chosen.write(ProductPart(out, product, blocking, splits));
  StepDispatches step{.choices = static_cast<int>(choices.size())};
  FERRITE_ASSIGN(step.dispatches.emplace_back(), out.Conclude(node.index_bits()));
  if (splits == 1) return step;
  FERRITE_ASSIGN(step.dispatches.emplace_back(), SumPartials(node, product, splits));
  step.scratch_bytes = Partials(product, splits).bytes;
  return step;
}

}  // namespace ferrite::gpu
