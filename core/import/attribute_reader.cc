#include "core/import/attribute_reader.h"

#include "core/tensor/strings.h"

namespace ferrite::importer {
namespace {

using onnx::AttributeProto;

template <typename T, typename Field>
Attribute ListOf(const Field& field) {
  return std::vector<T>(field.begin(), field.end());
}

}  // namespace

Status CheckAttributeType(const AttributeProto& proto, AttributeProto::AttributeType expected) {
  // The first versions of the format did not record the type.
  if (proto.type() == expected || proto.type() == AttributeProto::UNDEFINED) return OkStatus();
  return Invalid("expected type ", AttributeProto::AttributeType_Name(expected), ", got ",
                 AttributeProto::AttributeType_Name(proto.type()));
}

StatusOr<Attribute> ReadAttribute(const AttributeProto& proto, AttributeProto::AttributeType type,
                                  TensorReader& tensors) {
  switch (type) {
    case AttributeProto::INT:
      return Attribute(int64_t{proto.i()});
    case AttributeProto::FLOAT:
      return Attribute(proto.f());
    case AttributeProto::STRING:
      return Attribute(proto.s());
    case AttributeProto::INTS:
      return ListOf<int64_t>(proto.ints());
    case AttributeProto::FLOATS:
      return ListOf<float>(proto.floats());
    case AttributeProto::STRINGS:
      return ListOf<std::string>(proto.strings());
    case AttributeProto::TENSOR:
    case AttributeProto::SPARSE_TENSOR: {
      FERRITE_ASSIGN(Tensor tensor, type == AttributeProto::TENSOR
                                        ? tensors.Read(proto.t())
                                        : tensors.Read(proto.sparse_tensor()));
      return Attribute(std::move(tensor));
    }
    default:
      return Unsupported("unsupported type ", AttributeProto::AttributeType_Name(type));
  }
}

StatusOr<Tensor> ConstantValue(const Attributes& attributes) {
  if (attributes.entries().size() != 1) {
    return Invalid("expected 1 attribute, got ", attributes.entries().size());
  }
  const Attribute& value = attributes.entries()[0].second;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return Tensor::FromInts(DType::kInt64, {}, std::span(number, 1));
  }
  if (const auto* numbers = std::get_if<std::vector<int64_t>>(&value)) {
    return Tensor::FromInts(DType::kInt64, {std::ssize(*numbers)}, *numbers);
  }
  if (const auto* number = std::get_if<float>(&value)) {
    return Tensor::FromDoubles(DType::kFloat32, {}, std::vector<double>{*number});
  }
  if (const auto* numbers = std::get_if<std::vector<float>>(&value)) {
    return Tensor::FromDoubles(DType::kFloat32, {std::ssize(*numbers)},
                               std::vector<double>(numbers->begin(), numbers->end()));
  }
  if (const auto* text = std::get_if<std::string>(&value)) return StringTensor({}, {*text});
  const auto& texts = std::get<std::vector<std::string>>(value);
  return StringTensor({std::ssize(texts)}, texts);
}

}  // namespace ferrite::importer
