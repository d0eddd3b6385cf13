#include "core/passes/segments.h"

#include <algorithm>
#include <memory>

#include "core/base/hash.h"

namespace ferrite::passes {
namespace {

// For each value, the position of the last node that reads it. The outputs are read after all.
std::vector<size_t> LastReaders(const Graph& graph) {
  std::vector<size_t> last(graph.values.size());
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    for (const ValueId id : graph.nodes[n].inputs) {
      if (id.valid()) last[id.index()] = n;
    }
  }
  for (const ValueId id : graph.outputs) {
    if (id.valid()) last[id.index()] = graph.nodes.size();
  }
  return last;
}

}  // namespace

Graph InSegments(const Graph& source) {
  const std::vector<size_t> last_readers = LastReaders(source);
  Graph result = {source.values, {}, source.inputs, source.outputs};
  for (size_t begin = 0; begin < source.nodes.size(); begin += kSegmentNodes) {
    const size_t end = std::min(begin + kSegmentNodes, source.nodes.size());
    Node& segment = result.nodes.emplace_back(Node{"ferrite.Segment"});
    Graph body;
    HashMap<ValueId, ValueId> inner;
    for (size_t n = begin; n < end; ++n) {
      Node& node = body.nodes.emplace_back(source.nodes[n]);
      for (ValueId& id : node.inputs) {
        if (!id.valid()) continue;
        const auto [entry, is_new] = inner.try_emplace(id);
        if (is_new) entry->second = body.AddValue(source[id]);
        if (is_new && !source[id].is_constant()) {
          segment.inputs.push_back(id);
          body.inputs.push_back(entry->second);
        }
        id = entry->second;
      }
      for (ValueId& id : node.outputs) {
        if (!id.valid()) continue;
        const ValueId own = inner[id] = body.AddValue(source[id]);
        if (last_readers[id.index()] >= end) {
          segment.outputs.push_back(id);
          body.outputs.push_back(own);
        }
        id = own;
      }
    }
    segment.attributes.Set("body", std::make_shared<const Graph>(std::move(body)));
  }
  return result;
}

}  // namespace ferrite::passes
