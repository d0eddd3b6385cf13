// Nodes whose output is a value that the graph has already.

#include <algorithm>

#include "core/passes/matching.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// The source of a Transpose that does nothing, or that undoes the one before it.
ValueId UndoneTranspose(const Rewriter& graph, const Node& node) {
  std::vector<int64_t> order = Permutation(graph, node);
  if (std::ranges::is_sorted(order)) return node.inputs[0];
  const Node* earlier = graph.Producer(node.inputs[0], "Transpose");
  if (earlier == nullptr) return {};
  const std::vector<int64_t> first = Permutation(graph, *earlier);
  for (int64_t& axis : order) axis = first[axis];
  return std::ranges::is_sorted(order) ? earlier->inputs[0] : ValueId();
}

// The operand that comes through unchanged, provided that the output has its type.
ValueId PassedThrough(const Rewriter& graph, const Node& node) {
  const std::string& op = node.op;
  if (op == "Cast" || op == "Expand" || op == "Identity" || op == "Tile") return node.inputs[0];
  if (op == "Concat" && node.inputs.size() == 1) return node.inputs[0];
  if (op == "Dropout" && !node.input(2).valid()) return node.inputs[0];
  if (op == "Transpose") return UndoneTranspose(graph, node);
  if (op != "Add" && op != "Sub" && op != "Mul" && op != "Div") return {};

  const double neutral = op == "Add" || op == "Sub" ? 0 : 1;
  if (graph.Scalar(node.inputs[1]) == neutral) return node.inputs[0];
  const bool commutes = op == "Add" || op == "Mul";
  return commutes && graph.Scalar(node.inputs[0]) == neutral ? node.inputs[1] : ValueId();
}

}  // namespace

ValueId RemoveNoOp(Rewriter& graph, const Node& node) {
  const ValueId output = node.outputs[0];
  if (const ValueId source = graph.ReshapedFrom(output); source.valid()) {
    return graph.FindWithShape(source, graph.shape(output));
  }
  const ValueId source = PassedThrough(graph, node);
  return source.valid() && graph.type(source) == graph.type(output) ? source : ValueId();
}

}  // namespace ferrite::passes
