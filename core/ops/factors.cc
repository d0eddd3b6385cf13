#include "core/ops/factors.h"

#include "core/ops/indexing.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {

StatusOr<Factors> ReadFactors(Lowering& op) {
  for (const int k : {0, 1}) FERRITE_TRY(RequireRankAtLeast(op, k, 2));
  const Operand a = op.Input(0), b = op.Input(1);
  const Dim rows = a.size(a.rank() - 2), depth = a.shape().back(), columns = b.shape().back();
  if (!op.shapes().Equal(depth, b.size(b.rank() - 2))) {
    return Invalid("cannot multiply ", op.shapes().Describe(a.shape()), " by ",
                   op.shapes().Describe(b.shape()), ": the inner sizes differ");
  }
  FERRITE_ASSIGN(const Shape batch, op.BroadcastShape(SubShape(a.shape(), 0, a.rank() - 2),
                                                      SubShape(b.shape(), 0, b.rank() - 2)));
  const auto stack_of = [&](const Dim& height, const Dim& width) {
    Shape shape = batch;
    shape.insert(shape.end(), {height, width});
    return shape;
  };
  return Factors{a.BroadcastTo(stack_of(rows, depth)),
                 b.BroadcastTo(stack_of(b.size(b.rank() - 2), columns)), stack_of(rows, columns)};
}

Status ExpandVectorFactors(Expansion& op) {
  std::vector<ValueId> inputs = op.node().inputs;
  std::vector<int64_t> added_axes;
  for (const int k : {0, 1}) {
    FERRITE_TRY(RequireRankAtLeast(op, k, 1));
    if (op.InputType(k).rank() > 1) continue;
    inputs[k] = op.Emit("Unsqueeze", {inputs[k], op.Ints({k})});
    added_axes.push_back(k - 2);
  }
  if (added_axes.empty()) return OkStatus();
  op.SetOutput(0, op.Emit("Squeeze", {op.Emit(op.node().op, inputs), op.Ints(added_axes)}));
  return OkStatus();
}

}  // namespace ferrite::ops
