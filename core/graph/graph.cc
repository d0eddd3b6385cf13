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

}  // namespace

std::string Describe(const Node& node) {
  return absl::StrCat("node ", node.name.empty() ? "" : absl::StrCat("'", node.name, "' "), "(",
                      node.source_op.empty() ? node.op : node.source_op,
                      node.opset > 0 ? absl::StrCat(", opset ", node.opset) : "", ")");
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
