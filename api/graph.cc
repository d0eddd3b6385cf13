// Graphs made in code.

#include <set>

#include "api/session_handle.h"
#include "core/import/model_builder.h"

struct ferrite_graph : ferrite::api::Counted {
  explicit ferrite_graph(int opset) : builder(opset) {}

  ferrite::ModelBuilder builder;
};

namespace ferrite::api {
namespace {

StatusOr<std::vector<std::string>> Texts(const char* const* texts, size_t count,
                                         std::string_view name) {
  FERRITE_ASSIGN(const auto given, Array(texts, count, name));
  if (std::ranges::count(given, nullptr) != 0) return Invalid("'", name, "' holds a null");
  return std::vector<std::string>(given.begin(), given.end());
}

template <typename T>
StatusOr<std::vector<T>> Numbers(const ferrite_attribute& attribute) {
  FERRITE_ASSIGN(const auto given,
                 Array(static_cast<const T*>(attribute.values), attribute.count, "values"));
  return std::vector<T>(given.begin(), given.end());
}

StatusOr<ModelBuilder::Value> AttributeValue(const ferrite_attribute& attribute) {
  const void* values = attribute.values;
  if (attribute.kind == FERRITE_ATTRIBUTE_INTS) return Numbers<int64_t>(attribute);
  if (attribute.kind == FERRITE_ATTRIBUTE_FLOATS) return Numbers<float>(attribute);
  if (attribute.kind == FERRITE_ATTRIBUTE_STRINGS) {
    return Texts(static_cast<const char* const*>(values), attribute.count, "values");
  }
  FERRITE_REQUIRE(values);
  switch (attribute.kind) {
    case FERRITE_ATTRIBUTE_INT:
      return *static_cast<const int64_t*>(values);
    case FERRITE_ATTRIBUTE_FLOAT:
      return *static_cast<const float*>(values);
    case FERRITE_ATTRIBUTE_STRING:
      return std::string(static_cast<const char*>(values));
    case FERRITE_ATTRIBUTE_TENSOR:
      return HostTensorIn(static_cast<const ferrite_value*>(values), "tensor");
    case FERRITE_ATTRIBUTE_GRAPH:
      return &static_cast<const ferrite_graph*>(values)->builder;
    default:
      return Invalid(attribute.kind, " is not a kind of attribute");
  }
}

StatusOr<ModelBuilder::Operation> OperationOf(const ferrite_node* node) {
  FERRITE_REQUIRE(node);
  FERRITE_ASSIGN(const ferrite_node given,
                 ReadStruct(node, FERRITE_SIZE_THROUGH(ferrite_node, name), "node"));
  FERRITE_REQUIRE(node->op);
  ModelBuilder::Operation operation = {given.op, given.name != nullptr ? given.name : ""};
  FERRITE_ASSIGN(operation.inputs, Texts(given.inputs, given.input_count, "inputs"));
  FERRITE_ASSIGN(operation.outputs, Texts(given.outputs, given.output_count, "outputs"));
  FERRITE_ASSIGN(const auto attributes,
                 Array(given.attributes, given.attribute_count, "attributes"));
  for (const ferrite_attribute& attribute : attributes) {
    FERRITE_REQUIRE(attribute.name);
    StatusOr<ModelBuilder::Value> value = AttributeValue(attribute);
    if (!value.ok())
      return Within(absl::StrCat("attribute '", attribute.name, "'"), value.status());
    operation.attributes.emplace_back(attribute.name, *std::move(value));
  }
  return operation;
}

Status OpenBuilt(const ModelBuilder& builder, const ferrite_session_options* options,
                 ferrite_session** session) {
  FERRITE_ASSIGN(const std::string bytes, builder.Encode());
  return OpenSession(Source::Memory(std::as_bytes(std::span(bytes)), ""), options, session);
}

}  // namespace
}  // namespace ferrite::api

using namespace ferrite;
using namespace ferrite::api;

ferrite_error* ferrite_graph_create(int32_t opset, ferrite_graph** graph) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(graph);
    *graph = new ferrite_graph(opset);
    return OkStatus();
  });
}

ferrite_error* ferrite_graph_add_input(ferrite_graph* graph, const char* name, int32_t dtype,
                                       int32_t rank, const int64_t* shape) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(graph);
    FERRITE_REQUIRE(name);
    Port port = {name};
    FERRITE_ASSIGN(port.dtype, SupportedType(dtype));
    if (rank >= 0) {
      FERRITE_ASSIGN(const auto sizes, ShapeIn(shape, rank));
      port.shape.emplace();
      for (const int64_t size : sizes) port.shape->push_back({size});
    }
    graph->builder.AddInput(port);
    return OkStatus();
  });
}

ferrite_error* ferrite_graph_add_constant(ferrite_graph* graph, const char* name,
                                          const ferrite_value* tensor) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(graph);
    FERRITE_REQUIRE(name);
    FERRITE_ASSIGN(const Tensor constant, HostTensorIn(tensor, "tensor"));
    return graph->builder.AddConstant(name, constant);
  });
}

ferrite_error* ferrite_graph_add_node(ferrite_graph* graph, const ferrite_node* node) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(graph);
    FERRITE_ASSIGN(const ModelBuilder::Operation operation, OperationOf(node));
    return graph->builder.AddNode(operation);
  });
}

ferrite_error* ferrite_graph_add_output(ferrite_graph* graph, const char* name) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(graph);
    FERRITE_REQUIRE(name);
    graph->builder.AddOutput(name);
    return OkStatus();
  });
}

void ferrite_graph_retain(ferrite_graph* graph) { Retain(graph); }
void ferrite_graph_release(ferrite_graph* graph) { Release(graph); }

ferrite_error* ferrite_session_open_graph(const ferrite_graph* graph,
                                          const ferrite_session_options* options,
                                          ferrite_session** session) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(graph);
    return OpenBuilt(graph->builder, options, session);
  });
}

ferrite_error* ferrite_session_open_operator(int32_t opset, const ferrite_node* node,
                                             const int32_t* dtypes,
                                             const ferrite_session_options* options,
                                             ferrite_session** session) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_ASSIGN(const ModelBuilder::Operation operation, OperationOf(node));
    FERRITE_ASSIGN(const auto types, Array(dtypes, operation.inputs.size(), "dtypes"));
    ModelBuilder builder(opset);
    std::set<std::string> named = {""};
    for (size_t k = 0; k < types.size(); ++k) {
      if (!named.insert(operation.inputs[k]).second) continue;
      FERRITE_ASSIGN(const DType dtype, SupportedType(types[k]));
      builder.AddInput({operation.inputs[k], dtype});
    }
    FERRITE_TRY(builder.AddNode(operation));
    for (const std::string& output : operation.outputs) {
      if (!output.empty()) builder.AddOutput(output);
    }
    return OpenBuilt(builder, options, session);
  });
}
