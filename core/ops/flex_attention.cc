// FlexAttention, whose scores and probabilities pass through graphs of the model's own.

#include <cmath>
#include <memory>

#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

// Emits the nodes of the graph in `attribute`, if there is one, applied to `value`.
StatusOr<ValueId> Modified(Expansion& op, const char* attribute, ValueId value) {
  const auto* found = op.attributes().Find<std::shared_ptr<const Graph>>(attribute);
  if (found == nullptr) return value;
  const Graph& graph = **found;
  const int captures = static_cast<int>(op.attributes().Int("captures"));
  if (std::ssize(graph.inputs) != captures + 1 || graph.outputs.size() != 1) {
    return Invalid("'", attribute, "' should have one input and one output");
  }
  std::vector<ValueId> inputs = {value};
  inputs.insert(inputs.end(), op.node().inputs.end() - captures, op.node().inputs.end());
  return op.Inline(graph, inputs);
}

Status ExpandFlexAttention(Expansion& op) {
  FERRITE_TRY(RequireInputs(op, 3));
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1, 2}));
  for (const int k : {0, 1, 2}) FERRITE_TRY(RequireRank(op, k, 4));
  const Attributes& attributes = op.attributes();
  const DType dtype = op.InputType(0).dtype;
  DType working = WorkingType(dtype);
  if (attributes.Has("softmax_precision")) {
    FERRITE_ASSIGN(working, ElementType(attributes.Int("softmax_precision")));
  }
  const Shape q = op.InputType(0).shape, k = op.InputType(1).shape, v = op.InputType(2).shape;
  const double scale = attributes.Has("scale") ? attributes.Float("scale")
                                               : 1 / std::sqrt(op.shapes().Specialise(q[3]));
  if (!attributes.Has("score_mod") && !attributes.Has("prob_mod") && dtype != DType::kFloat64 &&
      working == DType::kFloat32) {
    op.SetOutput(0, op.Emit("ferrite.ScaledAttention", {op.Input(0), op.Input(1), op.Input(2)},
                            {{"scale", static_cast<float>(scale)}}));
    return OkStatus();
  }

  if (!op.shapes().Less(0, k[1]) || !op.shapes().Equal(q[1] % k[1], 0)) {
    return Invalid(op.shapes().Sample(q[1]), " query heads do not divide among ",
                   op.shapes().Sample(k[1]), " key heads");
  }
  FERRITE_TRY(RequireShape(op, 1, "K", {q[0], k[1], k[2], q[3]}));
  FERRITE_TRY(RequireShape(op, 2, "V", {q[0], k[1], k[2], v[3]}));
  // The queries that share a key head are the rows of one product, so no key is repeated.
  const Dim rows = op.shapes().Equal(q[1], k[1]) ? q[2] : q[1] / k[1] * q[2];
  const auto times = [&](ValueId left, const Dim& depth, ValueId right, const Dim& columns) {
    const ValueId product =
        op.Emit("MatMul", {Reshaped(op, left, {q[0], k[1], rows, depth}), right});
    return Reshaped(op, product, {q[0], q[1], q[2], columns});
  };
  const auto input = [&](int number) { return Converted(op, op.Input(number), working); };
  ValueId scores = times(input(0), q[3], Permuted(op, input(1), {0, 1, 3, 2}), k[2]);
  scores = op.Emit("Mul", {scores, op.Scalar(working, scale)});
  FERRITE_ASSIGN(scores, Modified(op, "score_mod", scores));
  FERRITE_ASSIGN(const ValueId weights, Modified(op, "prob_mod", op.Emit("Softmax", {scores})));
  op.SetOutput(0, Converted(op, times(weights, k[2], input(2), v[3]), dtype));
  return OkStatus();
}

constexpr Operator kFlexAttentionOperators[] = {
    {"ai.onnx.preview.FlexAttention", nullptr, ExpandFlexAttention}};

}  // namespace

std::span<const Operator> FlexAttentionOperators() { return kFlexAttentionOperators; }

}  // namespace ferrite::ops
