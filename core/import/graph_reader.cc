#include "core/import/graph_reader.h"

#include <string_view>
#include <utility>

#include "core/import/attribute_reader.h"
#include "core/import/frame.h"
#include "core/import/node_order.h"
#include "core/import/port_reader.h"
#include "core/import/survey.h"
#include "core/import/upgrade.h"
#include "core/ops/custom.h"
#include "core/tensor/weight.h"

namespace ferrite::importer {
namespace {

struct Scope;

// An attribute, and the scope in which it was written.
struct BoundAttribute {
  const onnx::AttributeProto* proto;
  const Scope* scope;
};

// One inlining of a function.
struct Call {
  const onnx::FunctionProto* function;
  const Node* caller;
  bool is_builtin;
  HashMap<std::string_view, BoundAttribute> attributes;
};

// The names of one graph, or of one inlining of a function.
struct Scope {
  Frame& frame;
  const Scope* parent;  // Where other names are looked up.
  const Call* call;     // Null outside functions.
  int depth;
  HashMap<std::string_view, ValueId> values;
};

// An empty name, or a function's omitted input, gives an invalid id.
StatusOr<ValueId> Lookup(Scope& scope, const std::string& name) {
  if (name.empty()) return ValueId();
  for (const Scope* outer = &scope; outer != nullptr; outer = outer->parent) {
    const auto found = outer->values.find(name);
    if (found != outer->values.end()) return scope.frame.Capture(outer->frame, found->second);
  }
  return Invalid("'", name, "' is undefined: it is no input, initializer or output of a node");
}

Status Define(Scope& scope, const std::string& name, ValueId value) {
  if (name.empty() || scope.values.emplace(name, value).second) return OkStatus();
  return Invalid("'", name, "' is defined twice");
}

// Follows a reference to the caller's attribute. Nothing when the caller gave none.
std::optional<BoundAttribute> Bind(const onnx::AttributeProto& proto, const Scope& scope) {
  if (proto.ref_attr_name().empty()) return BoundAttribute{&proto, &scope};
  if (scope.call == nullptr) return std::nullopt;
  const auto found = scope.call->attributes.find(proto.ref_attr_name());
  if (found == scope.call->attributes.end()) return std::nullopt;
  return found->second;
}

// A node with its names for messages, and nothing else.
Node NamedNode(const onnx::NodeProto& proto, const Callee& callee, const Call* call) {
  Node node = {
      .op = callee.op, .name = proto.name(), .source_op = callee.op, .opset = callee.opset};
  if (call != nullptr && (call->is_builtin || node.name.empty())) node.name = call->caller->name;
  if (call != nullptr && call->is_builtin) {
    node.source_op = call->caller->source_op;
    node.opset = call->caller->opset;
  }
  return node;
}

// Recurses only over the nesting of subgraphs and functions, which is limited.
class GraphReader {
 public:
  GraphReader(const Catalogue& catalogue, TensorReader& tensors)
      : catalogue_(catalogue), tensors_(tensors) {}

  // Fills the scope's graph, and the ports of `ports`.
  Status ReadGraph(const onnx::GraphProto& proto, Scope& scope, Model& ports) {
    Graph& graph = scope.frame.graph();
    FERRITE_TRY(ReadInitializers(proto, scope));
    for (const onnx::ValueInfoProto& input : proto.input()) {
      const auto defined = scope.values.find(input.name());
      if (defined != scope.values.end() && graph[defined->second].is_constant()) {
        FERRITE_ASSIGN(ports.initializers.emplace_back(), ReadPort(input, "input"));
        ports.initializers.back().dtype = graph[defined->second].type.dtype;
        ports.initializer_values.push_back(defined->second);
        continue;
      }
      FERRITE_ASSIGN(ports.inputs.emplace_back(), ReadPort(input, "input"));
      graph.inputs.push_back(graph.AddValue({input.name()}));
      FERRITE_TRY(Define(scope, input.name(), graph.inputs.back()));
      const Port& port = ports.inputs.back();
      if (scope.depth == 0 && port.kind == ValueKind::kTensor) {
        input_types_[graph.inputs.back()] = port.dtype;
      }
    }
    for (const onnx::ValueInfoProto& output : proto.output()) {
      FERRITE_ASSIGN(ports.outputs.emplace_back(), ReadPort(output, "output"));
    }
    FERRITE_TRY(ReadNodes(proto.node(), scope));
    for (const onnx::ValueInfoProto& output : proto.output()) {
      const StatusOr<ValueId> value = Lookup(scope, output.name());
      if (!value.ok() || !value->valid()) {
        return Invalid("output '", output.name(), "' is undefined: no node produces it");
      }
      if (scope.depth > 0 && !graph[*value].is_constant()) {
        graph[*value].type = DeclaredType(ports.outputs[graph.outputs.size()]);
      }
      graph.outputs.push_back(*value);
    }
    return OkStatus();
  }

 private:
  Status ReadInitializers(const onnx::GraphProto& proto, Scope& scope) {
    const auto define = [&](const std::string& name, const StatusOr<Tensor>& tensor) {
      if (!tensor.ok()) return Within(absl::StrCat("initializer '", name, "'"), tensor.status());
      scope.values[name] = scope.frame.graph().AddConstant(AsWeight(*tensor), name);
      return OkStatus();
    };
    for (const onnx::TensorProto& tensor : proto.initializer()) {
      FERRITE_TRY(define(tensor.name(), tensors_.Read(tensor)));
    }
    for (const onnx::SparseTensorProto& tensor : proto.sparse_initializer()) {
      FERRITE_TRY(define(tensor.values().name(), tensors_.Read(tensor)));
    }
    return OkStatus();
  }

  Status ReadNodes(const Repeated<onnx::NodeProto>& nodes, Scope& scope) {
    FERRITE_TRY(CheckNesting(scope.depth));
    FERRITE_ASSIGN(const std::vector<const onnx::NodeProto*> order, SortNodes(nodes));
    const onnx::FunctionProto* function = scope.call != nullptr ? scope.call->function : nullptr;
    for (const onnx::NodeProto* proto : order) {
      FERRITE_ASSIGN(const Callee callee, catalogue_.Find(*proto, function));
      const Status status = ReadNode(*proto, callee, scope);
      if (!status.ok()) return Within(Describe(NamedNode(*proto, callee, scope.call)), status);
    }
    return OkStatus();
  }

  Status ReadNode(const onnx::NodeProto& proto, const Callee& callee, Scope& scope) {
    if (!callee.supported) return Unsupported("unsupported operator ", callee.op);
    Node node = NamedNode(proto, callee, scope.call);
    for (const std::string& name : proto.input()) {
      FERRITE_ASSIGN(node.inputs.emplace_back(), Lookup(scope, name));
    }
    node.outputs.resize(proto.output_size());
    if (callee.is_custom) return ReadCustom(proto, std::move(node), scope);
    if (!callee.signature) return Inline(proto, callee, node, scope);

    const Signature& signature = *callee.signature;
    while (!node.inputs.empty() && !node.inputs.back().valid()) node.inputs.pop_back();
    if (node.op == "Loop" && node.inputs.size() < 2) node.inputs.resize(2);
    std::vector<Frame::Subgraph> subgraphs;
    FERRITE_TRY(ReadAttributes(proto, signature, scope, node, subgraphs));
    FERRITE_TRY(signature.CheckCounts(node));
    FERRITE_TRY(CheckInputTypes(node, signature, scope));
    if (callee.body != nullptr) return Inline(proto, callee, node, scope);

    Graph& graph = scope.frame.graph();
    if (node.op == "Constant") {
      FERRITE_ASSIGN(const Tensor value, ConstantValue(node.attributes));
      return Define(scope, proto.output(0), graph.AddConstant(AsWeight(value), proto.output(0)));
    }
    for (int k = 0; k < proto.output_size(); ++k) {
      if (proto.output(k).empty() && signature.IsOptionalOutput(k)) continue;
      node.outputs[k] = graph.AddValue({proto.output(k)});
      FERRITE_TRY(Define(scope, proto.output(k), node.outputs[k]));
    }
    while (!node.outputs.empty() && !node.outputs.back().valid()) node.outputs.pop_back();
    Frame::Attach(subgraphs, node);
    FERRITE_TRY(CheckControlFlow(node));
    return AppendUpgraded(std::move(node), signature.version(), graph);
  }

  Status ReadCustom(const onnx::NodeProto& proto, Node node, Scope& scope) {
    node.op = ops::kCustomOperator;
    FERRITE_TRY(CheckAttributeCount(proto.attribute_size()));
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      const std::optional<BoundAttribute> bound = Bind(attribute, scope);
      if (!bound) continue;
      StatusOr<Attribute> value = ReadAttribute(*bound->proto, bound->proto->type(), tensors_);
      if (!value.ok())
        return Within(absl::StrCat("attribute '", attribute.name(), "'"), value.status());
      node.attributes.Set(absl::StrCat(ops::kCustomAttributePrefix, attribute.name()),
                          *std::move(value));
    }
    Graph& graph = scope.frame.graph();
    for (int k = 0; k < proto.output_size(); ++k) {
      if (!proto.output(k).empty()) node.outputs[k] = graph.AddValue({proto.output(k)});
      FERRITE_TRY(Define(scope, proto.output(k), node.outputs[k]));
    }
    graph.nodes.push_back(std::move(node));
    return OkStatus();
  }

  Status ReadAttributes(const onnx::NodeProto& proto, const Signature& signature, Scope& scope,
                        Node& node, std::vector<Frame::Subgraph>& subgraphs) {
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      const std::string& name = attribute.name();
      const std::optional<BoundAttribute> bound = Bind(attribute, scope);
      // ONNX sets names with two leading underscores aside for tools' own notes.
      if (!bound || name.starts_with("__")) continue;
      const auto type = signature.AttributeType(name);
      if (!type) return Invalid("unknown attribute '", name, "'");
      // Only Optional has one, and an empty optional needs no type.
      if (*type == onnx::AttributeProto::TYPE_PROTO) continue;
      const Status status = [&]() -> Status {
        FERRITE_TRY(CheckAttributeType(*bound->proto, *type));
        if (*type == onnx::AttributeProto::GRAPH) {
          node.attributes.Set(name, std::shared_ptr<const Graph>());
          subgraphs.push_back({name, Frame(&scope.frame)});
          Scope inner = {subgraphs.back().frame, bound->scope, bound->scope->call, scope.depth + 1};
          Model ports;
          return ReadGraph(bound->proto->g(), inner, ports);
        }
        FERRITE_ASSIGN(Attribute value, ReadAttribute(*bound->proto, *type, tensors_));
        node.attributes.Set(name, std::move(value));
        return OkStatus();
      }();
      if (!status.ok()) return Within(absl::StrCat("attribute '", name, "'"), status);
    }
    return CheckTypeAttributes(node.attributes);
  }

  // Only constants and the model's inputs have types yet. Definitions check the others.
  Status CheckInputTypes(const Node& node, const Signature& signature, Scope& scope) const {
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      if (!node.inputs[k].valid()) continue;
      DType dtype = scope.frame.graph()[node.inputs[k]].type.dtype;
      const auto declared = input_types_.find(node.inputs[k]);
      if (scope.depth == 0 && declared != input_types_.end()) dtype = declared->second;
      if (dtype != DType::kUndefined) FERRITE_TRY(signature.CheckInputType(k, dtype));
    }
    return OkStatus();
  }

  Status Inline(const onnx::NodeProto& proto, const Callee& callee, const Node& node,
                Scope& scope) {
    const onnx::FunctionProto& function = *callee.body;
    if (std::ssize(node.inputs) > function.input_size() ||
        proto.output_size() > function.output_size()) {
      return Invalid("the function has only ", function.input_size(), " inputs and ",
                     function.output_size(), " outputs");
    }
    Call call = {&function, &node, callee.signature.has_value()};
    Scope inner = {scope.frame, nullptr, &call, scope.depth + 1};
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (auto bound = Bind(attribute, scope)) call.attributes.emplace(attribute.name(), *bound);
    }
    std::vector<const onnx::AttributeProto*> defaults;
    if (callee.signature) defaults = callee.signature->default_attributes();
    for (const onnx::AttributeProto& given : function.attribute_proto()) defaults.push_back(&given);
    for (const onnx::AttributeProto* attribute : defaults) {
      call.attributes.emplace(attribute->name(), BoundAttribute{attribute, &inner});
    }

    for (int k = 0; k < function.input_size(); ++k) {
      FERRITE_TRY(Define(inner, function.input(k), node.input(k)));
    }
    FERRITE_TRY(ReadNodes(function.node(), inner));
    const Graph& graph = scope.frame.graph();
    for (int k = 0; k < proto.output_size(); ++k) {
      FERRITE_ASSIGN(const ValueId result, Lookup(inner, function.output(k)));
      if (result.valid() && !proto.output(k).empty() && graph[result].name == function.output(k)) {
        scope.frame.graph()[result].name = proto.output(k);
      }
      FERRITE_TRY(Define(scope, proto.output(k), result));
    }
    return OkStatus();
  }

  const Catalogue& catalogue_;
  TensorReader& tensors_;
  HashMap<ValueId, DType> input_types_;
};

}  // namespace

StatusOr<Model> ReadGraph(const onnx::GraphProto& proto, const Catalogue& catalogue,
                          TensorReader& tensors) {
  Frame frame;
  Scope scope = {frame, nullptr, nullptr, 0};
  Model model;
  FERRITE_TRY(GraphReader(catalogue, tensors).ReadGraph(proto, scope, model));
  for (const Port& port : model.inputs) FERRITE_TRY(CheckComplete(port));
  model.graph = std::make_shared<const Graph>(std::move(frame.graph()));
  return model;
}

}  // namespace ferrite::importer
