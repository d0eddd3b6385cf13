#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/id.h"
#include "core/graph/attributes.h"
#include "core/tensor/tensor.h"

namespace ferrite {

using ValueId = Id<struct ValueTag>;
using NodeId = Id<struct NodeTag>;

// Of subgraphs and function calls together.
inline constexpr int kMaxNesting = 64;
// After inlining.
inline constexpr int64_t kMaxNodes = 4'000'000;

// A tensor in a graph: an input, a constant, or the output of one node.
struct ValueInfo {
  std::string name;
  // Known for constants from the start, and for the others once the graph is specialised.
  TensorType type;
  // Defined for a constant, which no node produces. A large one may be a strided view.
  Tensor constant;
  // The elements, row-major, of a small integer or bool tensor that follows from sizes alone.
  std::optional<std::vector<Dim>> dims;

  bool is_constant() const { return constant.defined(); }
};

// One use of an operator, in the form of that operator's newest opset.
//
// If, Loop and Scan hold graphs that name nothing outside themselves. What those graphs read from
// enclosing ones is appended to the node's inputs and to each graph's inputs, in the same order,
// and the attribute "captures" counts it. Captured constants are constants of the inner graph.
struct Node {
  std::string op;  // "Conv". Other domains are a prefix: "com.microsoft.Gelu", "ferrite.Sizes".
  std::vector<ValueId> inputs;   // An omitted optional input is an invalid id,
  std::vector<ValueId> outputs;  // and so is an omitted output.
  Attributes attributes;
  // Of the node in the model that this one stands for. For messages only.
  std::string name;
  std::string source_op;
  int opset = 0;

  // Invalid when the input is omitted or beyond the list.
  ValueId input(size_t k) const { return k < inputs.size() ? inputs[k] : ValueId(); }
};

// For example "node '/head/Gather' (Gather, opset 13)".
std::string Describe(const Node& node);

// Nodes are in an order in which they can run. An output may be an input or a constant, and may
// be listed twice.
struct Graph {
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  ValueInfo& operator[](ValueId id) { return values[id.index()]; }
  const ValueInfo& operator[](ValueId id) const { return values[id.index()]; }
  Node& operator[](NodeId id) { return nodes[id.index()]; }
  const Node& operator[](NodeId id) const { return nodes[id.index()]; }

  ValueId AddValue(ValueInfo value) {
    values.push_back(std::move(value));
    return ValueId(values.size() - 1);
  }
  ValueId AddConstant(Tensor tensor, std::string name = "") {
    TensorType type = tensor.type();
    return AddValue({std::move(name), std::move(type), std::move(tensor)});
  }
};

// Adds a node with one new output, and returns that.
ValueId AppendNode(Graph& graph, std::string op, std::vector<ValueId> inputs, Attributes attributes,
                   std::string name);

// `node` in a graph of its own, with only the values that it names, and no inputs.
Graph Isolate(const Graph& graph, const Node& node);

// Visits the graphs in the attributes of `graph`'s nodes, but not those inside them.
void ForEachSubgraph(const Graph& graph,
                     const std::function<void(const std::shared_ptr<const Graph>&)>& visit);

// Checks that an If, a Loop or a SequenceMap agrees with its graphs on the numbers of inputs and
// outputs. It must have those graphs.
Status CheckControlFlow(const Node& node);

// One line for each node, for tests and for dumps between passes.
std::string ToText(const Graph& graph);

}  // namespace ferrite
