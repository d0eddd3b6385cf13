// A constant factor or offset after a normalisation becomes part of its scale or bias.

#include <algorithm>

#include "core/passes/matching.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// Fills a place that is still free, when `operand` varies only along the normalised axes.
ValueId FoldIntoLayer(Rewriter& graph, const Node& layer, bool is_factor, ValueId operand) {
  const int rank = graph.rank(layer.inputs[0]);
  const int64_t axis = layer.attributes.Int("axis", -1);
  const int64_t normalised = axis < 0 ? -axis : rank - axis;
  const Shape shape = graph.shape(operand);
  const auto tail = shape.end() - std::min(normalised, std::ssize(shape));
  if (layer.input(2).valid() ||
      !std::all_of(shape.begin(), tail, [](const Dim& size) { return size == 1; }) ||
      (is_factor ? graph.Scalar(layer.inputs[1]) != 1 : layer.op != "LayerNormalization")) {
    return {};
  }
  std::vector<ValueId> inputs = layer.inputs;
  inputs.resize(is_factor ? 2 : 3);
  inputs.back() = graph.Reshape(operand, Shape(tail, shape.end()));
  return graph.Emit(layer.op, inputs, layer.attributes);
}

ValueId FoldIntoGroup(Rewriter& graph, const Node& group, bool is_factor, ValueId operand) {
  const ValueId x = group.inputs[0];
  ValueId scale = group.inputs[1];
  const ValueId bias = group.inputs[2];
  if (VaryingAxis(graph.shape(operand), graph.rank(x)) != 1 || !graph.constant(scale).defined() ||
      !graph.constant(bias).defined()) {
    return {};
  }
  const ValueId per_channel = graph.Reshape(operand, graph.shape(scale));
  if (is_factor) scale = graph.Emit("Mul", {scale, per_channel});
  return graph.Emit(group.op,
                    {x, scale, graph.Emit(is_factor ? "Mul" : "Add", {bias, per_channel})},
                    group.attributes);
}

}  // namespace

ValueId FoldIntoNormalisation(Rewriter& graph, const Node& node) {
  if (node.op != "Mul" && node.op != "Add") return {};
  const std::optional<WithConstant> operands = SplitConstant(graph, &node);
  if (!operands || graph.ReadCount(operands->variable) != 1) return {};
  const Node* source = graph.Producer(operands->variable);
  if (source == nullptr || source->outputs.size() != 1) return {};
  if (source->op == "LayerNormalization" || source->op == "RMSNormalization") {
    return FoldIntoLayer(graph, *source, node.op == "Mul", operands->constant);
  }
  if (source->op == "GroupNormalization") {
    return FoldIntoGroup(graph, *source, node.op == "Mul", operands->constant);
  }
  return {};
}

}  // namespace ferrite::passes
