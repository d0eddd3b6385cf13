#include "core/import/value_protos.h"

#include <cstring>

#include "core/import/packing.h"
#include "core/import/tensor_reader.h"
#include "core/tensor/strings.h"
#include "onnx/onnx-data.pb.h"

namespace ferrite::importer {
namespace {

StatusOr<Value> Read(const onnx::TensorProto& proto) {
  FERRITE_ASSIGN(Tensor tensor, TensorReader().Read(proto));
  return Value(std::move(tensor));
}

StatusOr<Value> Read(const onnx::MapProto& proto);

StatusOr<Value> Read(const onnx::SequenceProto& proto) {
  if (!proto.sparse_tensor_values().empty() || !proto.sequence_values().empty() ||
      !proto.optional_values().empty()) {
    return Unsupported("a sequence can hold only dense tensors or maps");
  }
  Values items;
  for (const onnx::TensorProto& item : proto.tensor_values()) {
    FERRITE_ASSIGN(items.emplace_back(), Read(item));
  }
  for (const onnx::MapProto& item : proto.map_values()) {
    FERRITE_ASSIGN(items.emplace_back(), Read(item));
  }
  FERRITE_ASSIGN(Sequence sequence, Sequence::Of(std::move(items)));
  return Value(std::move(sequence));
}

// The tensors of one element each in `proto`, as one list.
StatusOr<Tensor> ReadScalars(const onnx::SequenceProto& proto) {
  if (!proto.map_values().empty())
    return Unsupported("the values of a map must be single elements");
  FERRITE_ASSIGN(const Value read, Read(proto));
  const Sequence& scalars = *read.sequence();
  const DType dtype = scalars.size() == 0 ? DType::kFloat32 : scalars.dtype();
  FERRITE_ASSIGN(const Tensor list, Tensor::Allocate(dtype, {std::ssize(scalars)}));
  std::vector<std::string> texts;
  auto* next = static_cast<std::byte*>(list.data());
  for (const Value& item : scalars.items()) {
    const Tensor& scalar = *item.tensor();
    if (scalar.element_count() != 1) {
      return Unsupported("the values of a map must be single elements, not ", Describe(scalar));
    }
    if (dtype == DType::kString) texts.emplace_back(StringsOf(scalar).front());
    std::memcpy(next, scalar.data(), scalar.byte_size());
    next += scalar.byte_size();
  }
  return dtype == DType::kString ? StringTensor(list.shape(), std::move(texts)) : list;
}

StatusOr<Value> Read(const onnx::MapProto& proto) {
  const auto& texts = proto.string_keys();
  const std::vector<int64_t> numbers(proto.keys().begin(), proto.keys().end());
  const Tensor keys = proto.key_type() == onnx::TensorProto::STRING
                          ? StringTensor({texts.size()}, {texts.begin(), texts.end()})
                          : Tensor::FromInts(DType::kInt64, {std::ssize(numbers)}, numbers);
  FERRITE_ASSIGN(const Tensor values, ReadScalars(proto.values()));
  FERRITE_ASSIGN(Map map, Map::Of(keys, values));
  return Value(std::move(map));
}

StatusOr<Value> Read(const onnx::OptionalProto& proto) {
  if (proto.has_tensor_value()) return Read(proto.tensor_value());
  if (proto.has_sequence_value()) return Read(proto.sequence_value());
  if (proto.has_map_value()) return Read(proto.map_value());
  if (proto.has_sparse_tensor_value() || proto.has_optional_value()) {
    return Unsupported("an optional can hold only a dense tensor, a sequence or a map");
  }
  return Value::EmptyOptional();
}

template <typename Proto>
StatusOr<NamedValue> Parse(std::span<const std::byte> bytes, std::string_view noun) {
  google::protobuf::Arena arena;
  auto& proto = NewProto<Proto>(arena);
  bool parsed = bytes.size() <= kMaxProtoBytes &&
                proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  if constexpr (std::is_same_v<Proto, onnx::TensorProto>) {
    parsed = parsed && proto.has_data_type();
  } else {
    // Another kind of message parses too, into fields that this one does not have.
    parsed = parsed && proto.unknown_fields().empty();
  }
  if (!parsed) return Invalid("the data is truncated or corrupt, or is not an ONNX ", noun);
  StatusOr<Value> value = Read(proto);
  if (!value.ok()) return Within(absl::StrCat(noun, " '", proto.name(), "'"), value.status());
  return NamedValue{proto.name(), *std::move(value)};
}

void Write(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const int64_t size : tensor.shape()) proto.add_dims(size);
  if (tensor.dtype() != DType::kString) {
    *proto.mutable_raw_data() = RawData(tensor.Dense().value());
    return;
  }
  for (const std::string_view text : StringsOf(tensor)) proto.add_string_data(std::string(text));
}

void Write(const Map& map, onnx::MapProto& proto) {
  proto.set_key_type(static_cast<int>(map.keys.dtype()));
  if (map.keys.dtype() == DType::kString) {
    for (const std::string_view key : StringsOf(map.keys)) proto.add_string_keys(std::string(key));
  } else {
    for (const int64_t key : map.keys.ToInts()) proto.add_keys(key);
  }
  onnx::SequenceProto& values = *proto.mutable_values();
  values.set_elem_type(onnx::SequenceProto::TENSOR);
  for (int64_t k = 0; k < map.values.element_count(); ++k) {
    const Tensor scalar(map.values.dtype(), {}, {}, map.values.offset() + k, map.values.storage());
    Write(scalar, *values.add_tensor_values());
  }
}

void Write(const Sequence& sequence, onnx::SequenceProto& proto) {
  proto.set_elem_type(onnx::SequenceProto::TENSOR);
  for (const Value& item : sequence.items()) {
    if (item.map() != nullptr) {
      proto.set_elem_type(onnx::SequenceProto::MAP);
      Write(*item.map(), *proto.add_map_values());
    } else {
      Write(*item.tensor(), *proto.add_tensor_values());
    }
  }
}

void Write(const Value& value, onnx::OptionalProto& proto) {
  if (value.tensor() != nullptr) {
    proto.set_elem_type(onnx::OptionalProto::TENSOR);
    Write(*value.tensor(), *proto.mutable_tensor_value());
  } else if (value.sequence() != nullptr) {
    proto.set_elem_type(onnx::OptionalProto::SEQUENCE);
    Write(*value.sequence(), *proto.mutable_sequence_value());
  } else if (value.map() != nullptr) {
    proto.set_elem_type(onnx::OptionalProto::MAP);
    Write(*value.map(), *proto.mutable_map_value());
  }
}

template <typename Proto, typename Content>
StatusOr<std::string> Serialise(const NamedValue& named, const Content& content) {
  google::protobuf::Arena arena;
  auto& proto = NewProto<Proto>(arena);
  proto.set_name(named.name);
  Write(content, proto);
  if (proto.ByteSizeLong() > kMaxProtoBytes) {
    return Exhausted(Describe(named.value), " is larger than the 2 GB that an ONNX value can hold");
  }
  return proto.SerializeAsString();
}

}  // namespace

StatusOr<NamedValue> ParseValue(std::span<const std::byte> bytes, ValueKind kind) {
  if (kind == ValueKind::kSequence) return Parse<onnx::SequenceProto>(bytes, "sequence");
  if (kind == ValueKind::kMap) return Parse<onnx::MapProto>(bytes, "map");
  if (kind == ValueKind::kOptional) return Parse<onnx::OptionalProto>(bytes, "optional");
  return Parse<onnx::TensorProto>(bytes, "tensor");
}

StatusOr<std::string> SerialiseValue(const NamedValue& named, ValueKind kind) {
  const Value& value = named.value;
  if (kind == ValueKind::kOptional) return Serialise<onnx::OptionalProto>(named, value);
  if (kind != value.kind()) return Invalid("expected ", Describe(kind), ", got ", Describe(value));
  if (kind == ValueKind::kSequence) return Serialise<onnx::SequenceProto>(named, *value.sequence());
  if (kind == ValueKind::kMap) return Serialise<onnx::MapProto>(named, *value.map());
  return Serialise<onnx::TensorProto>(named, *value.tensor());
}

}  // namespace ferrite::importer
