#include "core/import/node_order.h"

#include <string_view>

#include "core/base/hash.h"

namespace ferrite::importer {
namespace {

using Names = std::vector<std::string_view>;

void AppendReads(const onnx::NodeProto& node, Names& reads);

// Appends the names that `graph` takes from the graphs around it.
void AppendCaptures(const onnx::GraphProto& graph, Names& captures) {
  HashSet<std::string_view> defined;
  Names reads;
  for (const onnx::ValueInfoProto& input : graph.input()) defined.insert(input.name());
  for (const onnx::TensorProto& tensor : graph.initializer()) defined.insert(tensor.name());
  for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer()) {
    defined.insert(tensor.values().name());
  }
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& output : node.output()) defined.insert(output);
    AppendReads(node, reads);
  }
  for (const onnx::ValueInfoProto& output : graph.output()) reads.push_back(output.name());
  for (std::string_view name : reads) {
    if (defined.insert(name).second) captures.push_back(name);
  }
}

void AppendReads(const onnx::NodeProto& node, Names& reads) {
  reads.insert(reads.end(), node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g()) AppendCaptures(attribute.g(), reads);
  }
}

}  // namespace

StatusOr<std::vector<const onnx::NodeProto*>> SortNodes(const Repeated<onnx::NodeProto>& nodes) {
  HashMap<std::string_view, int> producers;
  for (int k = 0; k < nodes.size(); ++k) {
    for (const std::string& output : nodes[k].output()) {
      if (!output.empty()) producers.emplace(output, k);
    }
  }

  enum class State : uint8_t { kUnseen, kWaiting, kPlaced };
  struct Waiting {
    int node;
    Names reads;
  };
  std::vector<State> states(nodes.size(), State::kUnseen);
  std::vector<Waiting> stack;
  const auto open = [&](int k) {
    states[k] = State::kWaiting;
    AppendReads(nodes[k], stack.emplace_back(Waiting{k}).reads);
  };

  std::vector<const onnx::NodeProto*> order;
  for (int first = 0; first < nodes.size(); ++first) {
    if (states[first] == State::kUnseen) open(first);
    while (!stack.empty()) {
      Waiting& top = stack.back();
      if (top.reads.empty()) {
        states[top.node] = State::kPlaced;
        order.push_back(&nodes[top.node]);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(top.reads.back());
      top.reads.pop_back();
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::kWaiting) {
        return Invalid("the graph has a cycle: '", std::string(producer->first),
                       "' depends on itself");
      }
      if (states[producer->second] == State::kUnseen) open(producer->second);
    }
  }
  return order;
}

}  // namespace ferrite::importer
