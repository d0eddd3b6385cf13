#include "core/import/port_reader.h"

#include <algorithm>

namespace ferrite::importer {
namespace {

StatusOr<DType> ReadDType(int64_t number) {
  if (number == onnx::TensorProto::UNDEFINED) return DType::kUndefined;
  return SupportedDType(number);
}

// Of a dense or a sparse tensor. Ferrite holds both densely.
template <typename Proto>
StatusOr<Port> ReadTensorType(const Proto& type) {
  Port port;
  FERRITE_ASSIGN(port.dtype, ReadDType(type.elem_type()));
  if (!type.has_shape()) return port;
  port.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim()) {
    // Exporters write these for a size that they do not know, and such sizes need not be equal.
    const bool is_anonymous = dim.dim_param() == "?" || dim.dim_param() == "-1";
    port.shape->push_back({dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : -1,
                           is_anonymous ? "" : dim.dim_param()});
  }
  return port;
}

// Protobuf has limited the depth.
StatusOr<Port> ReadType(const onnx::TypeProto& type) {
  if (type.has_sparse_tensor_type()) return ReadTensorType(type.sparse_tensor_type());
  Port port;
  const onnx::TypeProto* inner = nullptr;
  if (type.has_sequence_type()) {
    port.kind = ValueKind::kSequence;
    inner = &type.sequence_type().elem_type();
  } else if (type.has_optional_type()) {
    port.kind = ValueKind::kOptional;
    inner = &type.optional_type().elem_type();
  } else if (type.has_map_type()) {
    port.kind = ValueKind::kMap;
    inner = &type.map_type().value_type();
    FERRITE_ASSIGN(port.dtype, ReadDType(type.map_type().key_type()));
  } else {
    return ReadTensorType(type.tensor_type());
  }
  FERRITE_ASSIGN(Port element, ReadType(*inner));
  if (!MayHold(port.kind, element.kind)) {
    return Unsupported("unsupported type: ", Describe(element), " inside a container of that kind");
  }
  port.element = std::make_shared<const Port>(std::move(element));
  return port;
}

}  // namespace

StatusOr<Port> ReadPort(const onnx::ValueInfoProto& proto, const char* role) {
  StatusOr<Port> port = ReadType(proto.type());
  if (!port.ok()) return Within(absl::StrCat(role, " '", proto.name(), "'"), port.status());
  port->name = proto.name();
  return port;
}

TensorType DeclaredType(const Port& port) {
  if (port.kind != ValueKind::kTensor) return {};
  TensorType type = {port.dtype};
  if (!port.shape) return type;
  for (const DeclaredDim& dim : *port.shape)
    type.shape.emplace_back(std::max<int64_t>(dim.size, 0));
  return type;
}

}  // namespace ferrite::importer
