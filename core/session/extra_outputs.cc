#include "core/session/extra_outputs.h"

#include <algorithm>
#include <string_view>

#include "core/base/hash.h"
#include "core/session/names.h"

namespace ferrite {
namespace {

// The values that have names: inputs and constants, and then the results of each node.
std::vector<ValueId> NamedValues(const Graph& graph, bool only_results) {
  std::vector<ValueId> ids;
  if (!only_results) {
    ids = graph.inputs;
    for (size_t k = 0; k < graph.values.size(); ++k) {
      if (graph.values[k].is_constant()) ids.emplace_back(k);
    }
  }
  for (const Node& node : graph.nodes)
    ids.insert(ids.end(), node.outputs.begin(), node.outputs.end());
  std::erase_if(ids, [&](ValueId id) { return !id.valid() || graph[id].name.empty(); });
  return ids;
}

}  // namespace

Status AddExtraOutputs(const SessionOptions& options, Model& model) {
  if (options.extra_outputs.empty() && !options.all_outputs) return OkStatus();
  const Graph& graph = *model.graph;
  const std::vector<ValueId> named = NamedValues(graph, /*only_results=*/false);
  // Inlined functions and upgraded operators repeat names. The last has the final result.
  HashMap<std::string_view, ValueId> by_name;
  for (const ValueId id : named) by_name[graph[id].name] = id;
  for (const Port& output : model.outputs) by_name[output.name] = ValueId();

  HashSet<ValueId> wanted;
  for (const std::string& name : options.extra_outputs) {
    if (const auto found = by_name.find(name); found != by_name.end()) {
      wanted.insert(found->second);
      continue;
    }
    std::vector<std::string> known;
    for (const ValueId id : named) known.push_back(graph[id].name);
    return Within("option 'extra_output'", UnknownName("value", name, known));
  }
  if (options.all_outputs) {
    for (const ValueId id : NamedValues(graph, /*only_results=*/true))
      wanted.insert(by_name[graph[id].name]);
  }
  wanted.erase(ValueId());
  // A plan that has them all keeps its graph, to which its compiled part refers.
  if (wanted.empty()) return OkStatus();

  Graph extended = graph;
  for (const ValueId id : named) {
    if (!wanted.contains(id)) continue;
    extended.outputs.push_back(id);
    model.outputs.push_back({graph[id].name});
  }
  model.graph = std::make_shared<const Graph>(std::move(extended));
  return OkStatus();
}

std::vector<const Node*> MakersOfOutputs(const Graph& graph) {
  std::vector<const Node*> by_value(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id.valid()) by_value[id.index()] = &node;
    }
  }
  std::vector<const Node*> makers;
  for (const ValueId id : graph.outputs) makers.push_back(by_value[id.index()]);
  return makers;
}

}  // namespace ferrite
