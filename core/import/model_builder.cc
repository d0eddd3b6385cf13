#include "core/import/model_builder.h"

#include <algorithm>

#include "core/import/signature.h"
#include "core/import/value_protos.h"

namespace ferrite {

// Each part is made on its own and then added, so a call that fails leaves the graph as it was.
struct ModelBuilder::State {
  using Proto = importer::onnx::AttributeProto;

  static Status Write(const std::string& name, const Tensor& tensor,
                      importer::onnx::TensorProto& proto) {
    FERRITE_ASSIGN(const std::string bytes, EncodeValue({name, tensor}, ValueKind::kTensor));
    return proto.ParseFromString(bytes) ? OkStatus() : Internal("a tensor cannot be read back");
  }

  template <typename Part>
  Part& New() {
    return importer::NewProto<Part>(arena);
  }

  void Import(const std::string& domain, int64_t version) {
    const auto& imports = model.opset_import();
    const auto is_it = [&](const auto& entry) { return entry.domain() == domain; };
    if (std::any_of(imports.begin(), imports.end(), is_it)) return;
    auto& entry = New<importer::onnx::OperatorSetIdProto>();
    entry.set_domain(domain);
    entry.set_version(version);
    model.mutable_opset_import()->AddAllocated(&entry);
  }

  Status Write(const Value& value, Proto& proto) {
    constexpr Proto::AttributeType kTypes[] = {Proto::INT,    Proto::FLOAT,  Proto::STRING,
                                               Proto::INTS,   Proto::FLOATS, Proto::STRINGS,
                                               Proto::TENSOR, Proto::GRAPH};
    proto.set_type(kTypes[value.index()]);
    if (const auto* one = std::get_if<int64_t>(&value)) proto.set_i(*one);
    if (const auto* one = std::get_if<float>(&value)) proto.set_f(*one);
    if (const auto* one = std::get_if<std::string>(&value)) proto.set_s(*one);
    if (const auto* many = std::get_if<std::vector<int64_t>>(&value)) {
      proto.mutable_ints()->Add(many->begin(), many->end());
    }
    if (const auto* many = std::get_if<std::vector<float>>(&value)) {
      proto.mutable_floats()->Add(many->begin(), many->end());
    }
    if (const auto* many = std::get_if<std::vector<std::string>>(&value)) {
      proto.mutable_strings()->Add(many->begin(), many->end());
    }
    if (const auto* inner = std::get_if<const ModelBuilder*>(&value)) {
      const importer::onnx::ModelProto& body = (*inner)->state_->model;
      *proto.mutable_g() = body.graph();
      for (const auto& entry : body.opset_import()) Import(entry.domain(), entry.version());
    }
    const auto* tensor = std::get_if<Tensor>(&value);
    return tensor != nullptr ? Write("", *tensor, *proto.mutable_t()) : OkStatus();
  }

  google::protobuf::Arena arena;
  importer::onnx::ModelProto& model = New<importer::onnx::ModelProto>();
  importer::onnx::GraphProto& graph = *model.mutable_graph();
};

ModelBuilder::ModelBuilder(int opset) : state_(std::make_unique<State>()) {
  state_->model.set_ir_version(importer::onnx::IR_VERSION);
  state_->graph.set_name("graph");
  state_->Import("", opset != 0 ? opset : importer::NewestOpset());
}

ModelBuilder::~ModelBuilder() = default;

void ModelBuilder::AddInput(const Port& port) {
  auto& input = state_->New<importer::onnx::ValueInfoProto>();
  input.set_name(port.name);
  auto& type = *input.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(port.dtype));
  if (port.shape) {
    auto& shape = *type.mutable_shape();
    for (const DeclaredDim& dim : *port.shape) {
      auto& size = *shape.add_dim();
      if (dim.size >= 0) size.set_dim_value(dim.size);
    }
  }
  state_->graph.mutable_input()->AddAllocated(&input);
}

Status ModelBuilder::AddConstant(const std::string& name, const Tensor& tensor) {
  auto& proto = state_->New<importer::onnx::TensorProto>();
  FERRITE_TRY(State::Write(name, tensor, proto));
  state_->graph.mutable_initializer()->AddAllocated(&proto);
  return OkStatus();
}

Status ModelBuilder::AddNode(const Operation& operation) {
  auto& node = state_->New<importer::onnx::NodeProto>();
  const size_t dot = operation.op.rfind('.');
  const std::string domain = dot == std::string::npos ? "" : operation.op.substr(0, dot);
  node.set_domain(domain);
  node.set_op_type(operation.op.substr(dot + 1));
  node.set_name(operation.name);
  node.mutable_input()->Add(operation.inputs.begin(), operation.inputs.end());
  node.mutable_output()->Add(operation.outputs.begin(), operation.outputs.end());
  for (const auto& [name, value] : operation.attributes) {
    auto& attribute = *node.add_attribute();
    attribute.set_name(name);
    FERRITE_TRY(state_->Write(value, attribute));
  }
  const std::string canonical = importer::CanonicalDomain(domain);
  state_->Import(canonical, importer::NewestOpset(canonical));
  state_->graph.mutable_node()->AddAllocated(&node);
  return OkStatus();
}

void ModelBuilder::AddOutput(const std::string& name) {
  auto& output = state_->New<importer::onnx::ValueInfoProto>();
  output.set_name(name);
  state_->graph.mutable_output()->AddAllocated(&output);
}

StatusOr<std::string> ModelBuilder::Encode() const {
  if (state_->model.ByteSizeLong() > importer::kMaxProtoBytes) {
    return Exhausted("the graph's constants pass the 2 GB that an ONNX model can hold");
  }
  return state_->model.SerializeAsString();
}

}  // namespace ferrite
