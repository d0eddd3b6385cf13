// Makes one value of equal small constants, and one node of nodes that compute the same thing.

#include <algorithm>
#include <string>
#include <type_traits>

#include "core/base/hash.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// Bytes that are the same only for things that are interchangeable. Floats count by their bits.
class Key {
 public:
  template <typename T>
  requires std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_pointer_v<T>
  void Add(T value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }

  template <typename T>
  void Add(const std::vector<T>& values) {
    Add(values.size());
    for (const T& value : values) Add(value);
  }

  void Add(const std::string& text) {
    Add(text.size());
    bytes_ += text;
  }

  // Large tensors are equal only when they are the same memory.
  void Add(const Tensor& tensor) {
    constexpr size_t kMostCompared = 256;
    Add(tensor.dtype());
    Add(tensor.shape());
    const bool by_value = tensor.is_dense() && tensor.byte_size() <= kMostCompared;
    Add(by_value);
    if (by_value) {
      bytes_.append(static_cast<const char*>(tensor.data()), tensor.byte_size());
    } else {
      Add(tensor.storage().get());
      Add(tensor.offset());
      Add(tensor.strides());
    }
  }

  void Add(const Dim& dim) { Add(dim.ToString()); }
  void Add(const std::shared_ptr<const Graph>& graph) { Add(graph.get()); }

  std::string Take() && { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// A subgraph may draw random numbers.
bool MayBeRandom(const Node& node) { return node.attributes.Has("captures"); }

std::string NodeKey(const Node& node, const Patch& patch) {
  Key key;
  key.Add(node.op);
  key.Add(node.inputs.size());
  for (ValueId input : node.inputs) key.Add(patch.Resolve(input).index());
  key.Add(node.outputs.size());
  for (ValueId output : node.outputs) key.Add(output.valid());
  std::vector<Attributes::Entry> attributes = node.attributes.entries();
  std::ranges::sort(attributes, {}, &Attributes::Entry::first);
  for (const auto& [name, attribute] : attributes) {
    key.Add(name);
    key.Add(attribute.index());
    std::visit([&](const auto& value) { key.Add(value); }, attribute);
  }
  return std::move(key).Take();
}

}  // namespace

Status MergeDuplicates(Graph& graph, PassContext& /*context*/) {
  Patch patch;
  HashMap<std::string, ValueId> constants;
  for (size_t k = 0; k < graph.values.size(); ++k) {
    if (!graph.values[k].is_constant()) continue;
    Key key;
    key.Add(graph.values[k].constant);
    patch.Replace(ValueId(k), constants.try_emplace(std::move(key).Take(), k).first->second);
  }

  HashMap<std::string, const Node*> nodes;
  for (const Node& node : graph.nodes) {
    if (MayBeRandom(node)) continue;
    const Node* first = nodes.try_emplace(NodeKey(node, patch), &node).first->second;
    for (size_t k = 0; k < node.outputs.size(); ++k)
      patch.Replace(node.outputs[k], first->outputs[k]);
  }
  std::move(patch).Apply(graph);
  RemoveUnused(graph);
  return OkStatus();
}

}  // namespace ferrite::passes
