#include "core/graph/open_constants.h"

#include <algorithm>

namespace ferrite {
namespace {

using GraphPointer = std::shared_ptr<const Graph>;

// A constant is known in every graph by its storage. This recurses only over the nesting of graphs.
void Open(Graph& graph, std::span<const Storage* const> storages) {
  std::vector<ValueId> opened;
  for (const Storage* storage : storages) {
    const auto holds = [&](const ValueInfo& value) {
      return value.constant.storage().get() == storage;
    };
    const auto found = std::ranges::find_if(graph.values, holds);
    const ValueId id(found - graph.values.begin());
    if (found == graph.values.end()) graph.AddValue({});
    graph[id] = {graph[id].name};
    opened.push_back(id);
  }
  graph.inputs.insert(graph.inputs.end(), opened.begin(), opened.end());
  for (Node& node : graph.nodes) {
    if (!node.attributes.Has("captures")) continue;
    const Attributes before = node.attributes;
    for (const auto& [name, attribute] : before.entries()) {
      if (!std::holds_alternative<GraphPointer>(attribute)) continue;
      Graph inner = *std::get<GraphPointer>(attribute);
      Open(inner, storages);
      node.attributes.Set(name, std::make_shared<const Graph>(std::move(inner)));
    }
    node.inputs.insert(node.inputs.end(), opened.begin(), opened.end());
    node.attributes.Set("captures", before.Int("captures") + std::ssize(opened));
  }
}

}  // namespace

Graph OpenConstants(const Graph& graph, std::span<const ValueId> constants) {
  std::vector<const Storage*> storages;
  for (const ValueId id : constants) storages.push_back(graph[id].constant.storage().get());
  Graph opened = graph;
  Open(opened, storages);
  return opened;
}

}  // namespace ferrite
