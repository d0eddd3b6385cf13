// Running sums and products.

#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"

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

constexpr Operator kOperators[] = {
    {"CumProd", LowerCumulative<kernel::Op::kMul>},
    {"CumSum", LowerCumulative<kernel::Op::kAdd>},
};

}  // namespace

std::span<const Operator> ScanOperators() { return kOperators; }

}  // namespace ferrite::ops
