// A Concat that adds one input to those of an earlier one takes that one's result instead. The
// growing tensor of a DenseNet block can then be one piece of memory.

#include <algorithm>

#include "core/passes/rewrites.h"

namespace ferrite::passes {

ValueId NestConcats(Rewriter& graph, const Node& node) {
  if (node.op != "Concat" || node.inputs.size() < 3) return {};
  const int rank = graph.rank(node.outputs[0]);
  const auto axis_of = [&](const Node& concat) {
    return (concat.attributes.Int("axis") + rank) % rank;
  };
  const Node* shorter = nullptr;
  // Far fewer nodes read the last input but one than the first.
  for (const Node* other : graph.EarlierReaders(node.inputs[node.inputs.size() - 2])) {
    if (other->op == "Concat" && axis_of(*other) == axis_of(node) &&
        std::ranges::equal(other->inputs, std::span(node.inputs).first(node.inputs.size() - 1))) {
      shorter = other;
    }
  }
  if (shorter == nullptr) return {};
  return graph.Emit("Concat", {shorter->outputs[0], node.inputs.back()}, node.attributes);
}

}  // namespace ferrite::passes
