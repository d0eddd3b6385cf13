// A quantised depthwise filter has a few weights for each channel. Where it meets no integer
// kernel, dequantising and packing it in every run would cost more than its floats take.

#include "core/passes/rewrites.h"

namespace ferrite::passes {

ValueId FoldDepthwiseFilter(Rewriter& graph, const Node& node) {
  const Node* filter =
      node.op == "Conv" ? graph.Producer(node.inputs[1], "DequantizeLinear") : nullptr;
  if (filter == nullptr || graph.shape(node.inputs[1])[0] != node.attributes.Int("group", 1) ||
      graph.shape(node.inputs[1])[1] != 1) {
    return {};
  }
  const ValueId reals = graph.Emit(filter->op, filter->inputs, filter->attributes);
  if (!graph.constant(reals).defined()) return {};
  return graph.Emit(node.op, {node.inputs[0], reals}, node.attributes);
}

}  // namespace ferrite::passes
