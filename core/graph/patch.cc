#include "core/graph/patch.h"

#include <algorithm>

namespace ferrite {

void Patch::Insert(NodeId anchor, Node node) {
  if (anchor.index() >= inserted_.size()) inserted_.resize(anchor.index() + 1);
  inserted_[anchor.index()].push_back(std::move(node));
}

void Patch::Replace(ValueId old_value, ValueId new_value) {
  new_value = Resolve(new_value);
  if (old_value == new_value) return;
  if (old_value.index() >= replacements_.size()) replacements_.resize(old_value.index() + 1);
  replacements_[old_value.index()] = new_value;
}

ValueId Patch::Resolve(ValueId value) const {
  while (value.index() < replacements_.size() && replacements_[value.index()].valid()) {
    value = replacements_[value.index()];
  }
  return value;
}

void Patch::Apply(Graph& graph) && {
  // Shortening each chain as it is walked keeps the total work linear.
  const auto redirect = [&](ValueId& use) {
    const ValueId last = Resolve(use);
    while (use != last) use = std::exchange(replacements_[use.index()], last);
  };
  inserted_.resize(graph.nodes.size());
  std::vector<Node> nodes;
  nodes.reserve(graph.nodes.size());
  for (size_t k = 0; k < graph.nodes.size(); ++k) {
    for (Node& node : inserted_[k]) nodes.push_back(std::move(node));
    nodes.push_back(std::move(graph.nodes[k]));
  }
  for (Node& node : nodes) std::for_each(node.inputs.begin(), node.inputs.end(), redirect);
  std::for_each(graph.outputs.begin(), graph.outputs.end(), redirect);
  graph.nodes = std::move(nodes);
}

void RemoveUnused(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  const auto need = [&](const std::vector<ValueId>& values) {
    for (ValueId value : values) {
      if (value.valid()) needed[value.index()] = true;
    }
  };
  const auto is_dead = [&](const Node& node) {
    return std::none_of(node.outputs.begin(), node.outputs.end(),
                        [&](ValueId value) { return value.valid() && needed[value.index()]; });
  };
  need(graph.inputs);
  need(graph.outputs);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_dead(*node)) need(node->inputs);
  }
  std::erase_if(graph.nodes, is_dead);
  for (size_t k = 0; k < graph.values.size(); ++k) {
    if (!needed[k]) graph.values[k].constant = Tensor();
  }
}

}  // namespace ferrite
