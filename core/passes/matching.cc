#include "core/passes/matching.h"

#include <algorithm>

namespace ferrite::passes {

bool GivesNarrowFloats(const Rewriter& graph, const Node& node) {
  const DType dtype = graph.type(node.outputs[0]).dtype;
  return IsFloat(dtype) && dtype != DType::kFloat64;
}

std::optional<WithConstant> SplitConstant(const Rewriter& graph, const Node* node) {
  if (node == nullptr) return std::nullopt;
  for (int k : {1, 0}) {
    if (graph.constant(node->inputs[k]).defined()) {
      return WithConstant{node->inputs[1 - k], node->inputs[k]};
    }
  }
  return std::nullopt;
}

std::optional<Reduction> MatchReduction(const Rewriter& graph, ValueId value, std::string_view op) {
  const Node* node = graph.Producer(value, op);
  if (node == nullptr || node->attributes.Int("keepdims", 1) == 0) return std::nullopt;
  const Tensor axes = graph.constant(node->input(1));
  if (!axes.defined() || axes.element_count() == 0) return std::nullopt;
  Reduction reduction = {node->inputs[0]};
  for (int64_t axis : axes.ToInts()) {
    reduction.axes.push_back(static_cast<int>(axis < 0 ? axis + graph.rank(value) : axis));
  }
  std::ranges::sort(reduction.axes);
  return reduction;
}

std::vector<int64_t> Permutation(const Rewriter& graph, const Node& transpose) {
  const int rank = graph.rank(transpose.inputs[0]);
  std::vector<int64_t> reversed;
  for (int axis = rank - 1; axis >= 0; --axis) reversed.push_back(axis);
  std::vector<int64_t> permutation = transpose.attributes.Ints("perm", reversed);
  for (int64_t& axis : permutation) axis += axis < 0 ? rank : 0;
  return permutation;
}

bool IsAlongLastAxis(const Rewriter& graph, const Node& node) {
  const int64_t axis = node.attributes.Int("axis", -1);
  return axis == -1 || axis == graph.rank(node.inputs[0]) - 1;
}

std::optional<int> VaryingAxis(const Shape& shape, int rank) {
  const int first = rank - static_cast<int>(shape.size());
  if (first < 0) return std::nullopt;
  int varying = -1;
  for (int axis = first; axis < rank; ++axis) {
    if (shape[axis - first] == 1) continue;
    if (varying >= 0) return std::nullopt;
    varying = axis;
  }
  return varying;
}

}  // namespace ferrite::passes
