#include "core/graph/uses.h"

namespace ferrite {

Uses::Uses(const Graph& graph) : entries_(graph.values.size()) {
  for (size_t k = 0; k < graph.nodes.size(); ++k) {
    for (ValueId input : graph.nodes[k].inputs) {
      if (input.valid()) entries_[input.index()].consumers.emplace_back(k);
    }
    for (ValueId output : graph.nodes[k].outputs) {
      if (output.valid()) entries_[output.index()].producer = NodeId(k);
    }
  }
  for (ValueId output : graph.outputs) {
    if (output.valid()) entries_[output.index()].is_output = true;
  }
}

NodeId Uses::sole_consumer(ValueId value) const {
  const Entry& entry = At(value);
  const bool is_sole = !entry.is_output && !entry.consumers.empty() &&
                       entry.consumers.front() == entry.consumers.back();
  return is_sole ? entry.consumers.front() : NodeId();
}

}  // namespace ferrite
