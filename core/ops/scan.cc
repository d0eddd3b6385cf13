// Running sums and products.

#include "core/kernel/math.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

template <kernel::Op kCombine>
Status LowerCumulative(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 2));
  FERRITE_TRY(RequireNumeric(op, 0));
  FERRITE_TRY(RequireInteger(op, 1));
  FERRITE_TRY(RequireScalar(op, 1));
  Operand x = op.Input(0);
  FERRITE_ASSIGN(std::vector<int64_t> axes, op.InputInts(1));
  FERRITE_ASSIGN(int axis, op.Axis(axes[0], x.rank()));
  Operand totals = Scanned(
      op, x,
      {kCombine, axis, op.attributes().Int("exclusive") != 0, op.attributes().Int("reverse") != 0});
  if (totals.dtype() == x.dtype()) return op.SetOutput(0, totals);
  return op.Define(0, [=](const Index& i) { return totals[i]; });
}

// exp(-|a - b|), which is 1 for equal infinities too.
Expr LesserWeight(const Expr& a, const Expr& b) { return Select(a == b, 1, Exp(-Abs(a - b))); }

// The running log-sum-exp of `x`, of its working type. Each block is scanned alone, and then takes
// in the total of those before it.
Operand LogScanned(Lowering& op, const Operand& x, int axis) {
  constexpr int64_t kBlock = 1024;
  const Dim size = x.size(axis);
  const bool is_long = op.shapes().Less(kBlock, size);
  Shape blocks = x.shape();
  blocks[axis] = is_long ? CeilDiv(size, kBlock) : 1;
  Operand within = op.Scratch(WorkingType(x.dtype()), x.shape());
  op.Launch(blocks, [=](const Index& i) {
    const Expr first = i[axis] * kBlock;
    // The state is the largest element, and the sum of the others' weights relative to it.
    const auto take = [&](const Expr& step, const Body::Values& state) {
      const Index at = i.With(axis, first + step);
      const Expr value = x[at], weight = LesserWeight(value, state[0]);
      const Expr largest = Max(value, state[0]);
      const Expr others = Select(value > state[0], (state[1] + 1) * weight, state[1] + weight);
      within.Store(at, largest + Log1p(others));
      return Body::Values{largest, others};
    };
    i.body().Fold(is_long ? Min(size - first, kBlock) : Expr(size),
                  {Lowest(x.compute_type()), Convert(0, x.compute_type())}, take);
  });
  if (!is_long) return within;
  const Operand totals = op.Compute(within.dtype(), blocks, [=](const Index& i) {
    return i.body().Choose(
        i[axis] > 0, [&] { return within[i.With(axis, i[axis] * kBlock - 1)]; },
        [&] { return Lowest(x.compute_type()); });
  });
  const Operand before = LogScanned(op, totals, axis);
  return op.Compute(within.dtype(), x.shape(), [=](const Index& i) {
    const Expr own = within[i], earlier = before[i.With(axis, i[axis] / kBlock)];
    return Max(own, earlier) + Log1p(LesserWeight(own, earlier));
  });
}

Status LowerLogCumSumExp(Lowering& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis"), x.rank()));
  return op.Define(0, [totals = LogScanned(op, x, axis)](const Index& i) { return totals[i]; });
}

constexpr Operator kScanOperators[] = {
    {"CumProd", LowerCumulative<kernel::Op::kMul>},
    {"CumSum", LowerCumulative<kernel::Op::kAdd>},
    {"LogCumSumExp", LowerLogCumSumExp},
};

}  // namespace

std::span<const Operator> ScanOperators() { return kScanOperators; }

}  // namespace ferrite::ops
