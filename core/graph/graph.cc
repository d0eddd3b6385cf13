#include "core/graph/graph.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace ferrite {
namespace {

std::string TensorText(const Tensor& tensor) {
  constexpr int64_t kMostShown = 8;
  if (tensor.element_count() > kMostShown || tensor.dtype() == DType::kString)
    return Describe(tensor);
  return absl::StrCat(Describe(tensor), "{", absl::StrJoin(tensor.ToDoubles(), ","), "}");
}

struct AttributeText {
  std::string operator()(int64_t value) const { return absl::StrCat(value); }
  std::string operator()(float value) const { return absl::StrCat(value); }
  std::string operator()(const std::string& value) const { return value; }
  std::string operator()(const Tensor& value) const { return TensorText(value); }
  std::string operator()(const Shape& value) const { return ToString(value); }
  std::string operator()(const std::shared_ptr<const Graph>& graph) const {
    return absl::StrCat("{\n", ToText(*graph), "}");
  }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    return absl::StrCat("[", absl::StrJoin(values, ","), "]");
  }
};

std::string ValueText(const Graph& graph, ValueId id, bool with_type) {
  if (!id.valid()) return "_";
  const ValueInfo& value = graph[id];
  if (value.is_constant()) return TensorText(value.constant);
  std::string text = value.name.empty() ? absl::StrCat("%", id.index()) : value.name;
  if (with_type && value.type.dtype != DType::kUndefined) {
    absl::StrAppend(&text, ": ", std::string(Name(value.type.dtype)), ToString(value.type.shape));
  }
  return text;
}

std::string ListText(const Graph& graph, const std::vector<ValueId>& ids, bool with_types) {
  return absl::StrJoin(
      ids, ", ", [&](std::string* text, ValueId id) { *text += ValueText(graph, id, with_types); });
}

Status CheckArity(const Node& node, const char* attribute, size_t inputs, size_t outputs) {
  const Graph& graph = **node.attributes.Find<std::shared_ptr<const Graph>>(attribute);
  if (graph.inputs.size() == inputs && graph.outputs.size() == outputs) return OkStatus();
  const auto captures = static_cast<size_t>(node.attributes.Int("captures"));
  return Invalid("'", attribute, "' should have ", inputs - captures, " inputs and ", outputs,
                 " outputs, but has ", graph.inputs.size() - captures, " and ",
                 graph.outputs.size());
}

}  // namespace

std::string Describe(const Node& node) {
  return absl::StrCat("node ", node.name.empty() ? "" : absl::StrCat("'", node.name, "' "), "(",
                      node.source_op.empty() ? node.op : node.source_op,
                      node.opset > 0 ? absl::StrCat(", opset ", node.opset) : "", ")");
}

ValueId AppendNode(Graph& graph, std::string op, std::vector<ValueId> inputs, Attributes attributes,
                   std::string name) {
  const ValueId output = graph.AddValue({});
  graph.nodes.push_back(
      {std::move(op), std::move(inputs), {output}, std::move(attributes), std::move(name)});
  return output;
}

Graph Isolate(const Graph& graph, const Node& node) {
  Graph alone;
  Node& copy = alone.nodes.emplace_back(node);
  for (ValueId& id : copy.inputs) {
    if (id.valid()) id = alone.AddValue(graph[id]);
  }
  for (ValueId& id : copy.outputs) {
    if (id.valid()) id = alone.outputs.emplace_back(alone.AddValue({"", graph[id].type}));
  }
  return alone;
}

void ForEachSubgraph(const Graph& graph,
                     const std::function<void(const std::shared_ptr<const Graph>&)>& visit) {
  for (const Node& node : graph.nodes) {
    for (const auto& [name, value] : node.attributes.entries()) {
      if (const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&value))
        visit(*subgraph);
    }
  }
}

Status CheckControlFlow(const Node& node) {
  const auto captures = static_cast<size_t>(node.attributes.Int("captures"));
  if (node.op == "If") {
    FERRITE_TRY(CheckArity(node, "then_branch", captures, node.outputs.size()));
    return CheckArity(node, "else_branch", captures, node.outputs.size());
  }
  if (node.op == "SequenceMap") {
    return CheckArity(node, "body", node.inputs.size(), node.outputs.size());
  }
  if (node.op != "Loop") return OkStatus();
  const size_t carried = node.inputs.size() - captures - 2;
  if (node.outputs.size() < carried) {
    return Invalid("expected at least ", carried, " outputs, got ", node.outputs.size());
  }
  return CheckArity(node, "body", node.inputs.size(), node.outputs.size() + 1);
}

std::string ToText(const Graph& graph) {
  std::string text = absl::StrCat("inputs ", ListText(graph, graph.inputs, true), "\n");
  for (const Node& node : graph.nodes) {
    absl::StrAppend(&text, ListText(graph, node.outputs, true), " = ", node.op, "(",
                    ListText(graph, node.inputs, false), ")");
    for (const auto& [name, value] : node.attributes.entries()) {
      absl::StrAppend(&text, " ", name, "=", std::visit(AttributeText(), value));
    }
    text += "\n";
  }
  return absl::StrCat(text, "outputs ", ListText(graph, graph.outputs, false), "\n");
}

}  // namespace ferrite
