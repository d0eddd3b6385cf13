// Where a cache's present is its past and some new rows, only those are written, straight into the
// caller's buffer. See core/ops/shared_caches.cc.

#include <algorithm>
#include <optional>
#include <string_view>

#include "core/ops/registry.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

constexpr std::string_view kPresent = "ferrite.CachePresent";

// What could stand for `grower`, without its outputs.
std::optional<Node> InPlace(const Graph& graph, const Uses& uses, const Node& grower,
                            const Node& present) {
  const bool is_concat = grower.op == "Concat";
  if (!is_concat && grower.op != "ferrite.AppendToCache") return std::nullopt;
  const ValueId past = grower.input(is_concat ? 0 : 3);
  const NodeId source = uses.producer(past);
  if (!source.valid() || graph[source].op != "ferrite.CachePast" ||
      graph[source].inputs[0] != present.inputs[0]) {
    return std::nullopt;
  }
  const int rank = graph[past].type.rank();
  if ((grower.attributes.Int("axis", 2) + rank) % rank != present.attributes.Int("axis"))
    return std::nullopt;
  // AppendToCache writes among the past's rows, which another reader would see.
  if (!is_concat &&
      (!uses.sole_consumer(past).valid() || graph[grower.inputs[0]].type.shape[2] == 0))
    return std::nullopt;
  Node node = grower;
  node.op = is_concat ? "ferrite.ConcatInPlace" : "ferrite.AppendInPlace";
  node.attributes = present.attributes;
  node.inputs.erase(is_concat ? node.inputs.begin() : node.inputs.end() - 1);
  node.inputs.insert(node.inputs.begin(), present.inputs.begin(), present.inputs.end() - 1);
  return node;
}

}  // namespace

Status AppendInPlace(Graph& graph, PassContext& context) {
  if (std::ranges::count(graph.nodes, kPresent, &Node::op) == 0) return OkStatus();
  const Uses uses(graph);
  Patch patch;
  for (const Node& present : graph.nodes) {
    if (present.op != kPresent) continue;
    const NodeId grower = uses.producer(present.inputs.back());
    std::optional<Node> node =
        grower.valid() ? InPlace(graph, uses, graph[grower], present) : std::nullopt;
    if (!node) continue;
    node->outputs = {graph.AddValue({}), graph.AddValue({})};
    // A bound tensor of the wrong size is reported after an ordinary run.
    const auto types = ops::InferTypes(graph, *node, context.shapes);
    if (!types.ok()) continue;
    for (const int k : {0, 1}) graph[node->outputs[k]].type = (*types)[k];
    patch.Replace(present.inputs.back(), node->outputs[0]);
    patch.Replace(present.outputs[0], node->outputs[1]);
    patch.Insert(grower, *std::move(node));
  }
  if (patch.empty()) return OkStatus();
  std::move(patch).Apply(graph);
  RemoveUnused(graph);
  return OkStatus();
}

}  // namespace ferrite::passes
