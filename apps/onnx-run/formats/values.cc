#include "apps/onnx-run/formats/values.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace onnx_run {

Status Take(ferrite_error* error) {
  if (error == nullptr) return OkStatus();
  Status status = Failure(ferrite_error_message(error));
  ferrite_error_release(error);
  return status;
}

std::string Take(ferrite_blob* blob) {
  std::string bytes(ferrite_blob_data(blob), ferrite_blob_size(blob));
  ferrite_blob_release(blob);
  return bytes;
}

bool IsFloat(int32_t dtype) {
  return std::string_view(ferrite_dtype_name(dtype)).find("float") != std::string_view::npos;
}

std::string TypeText(int32_t dtype, std::span<const int64_t> shape) {
  return absl::StrCat(ferrite_dtype_name(dtype), "[", absl::StrJoin(shape, ","), "]");
}

std::string IndexText(size_t flat, std::span<const int64_t> shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = static_cast<int64_t>(flat) % shape[axis];
    flat /= static_cast<size_t>(shape[axis]);
  }
  return absl::StrCat("[", absl::StrJoin(index, ","), "]");
}

const ferrite_port& Present(const ferrite_port& port) {
  return port.kind == FERRITE_VALUE_OPTIONAL ? *port.element : port;
}

StatusOr<Value> Value::Sequence(const std::vector<Value>& items) {
  std::vector<ferrite_value*> handles(items.size());
  std::ranges::transform(items, handles.begin(), &Value::get);
  ferrite_value* sequence = nullptr;
  RETURN_IF_FAILED(Take(ferrite_sequence_create(handles.data(), handles.size(), &sequence)));
  return Value(sequence);
}

StatusOr<Value> Value::Map(const Value& keys, const Value& values) {
  ferrite_value* map = nullptr;
  RETURN_IF_FAILED(Take(ferrite_map_create(keys.get(), values.get(), &map)));
  return Value(map);
}

StatusOr<Value> Value::EmptyOptional() {
  ferrite_value* optional = nullptr;
  RETURN_IF_FAILED(Take(ferrite_optional_create_empty(&optional)));
  return Value(optional);
}

std::string Value::type() const {
  if (kind() == FERRITE_VALUE_SEQUENCE) {
    return absl::StrCat("a sequence of ", ferrite_sequence_size(get()));
  }
  if (kind() == FERRITE_VALUE_MAP) return "a map";
  if (kind() == FERRITE_VALUE_OPTIONAL) return "an empty optional";
  const Tensor tensor(*this);
  return TypeText(tensor.dtype(), tensor.shape());
}

StatusOr<std::vector<Value>> Value::Parts() const {
  if (kind() == FERRITE_VALUE_MAP) {
    ferrite_value* keys = nullptr;
    ferrite_value* values = nullptr;
    RETURN_IF_FAILED(Take(ferrite_map_entries(get(), &keys, &values)));
    return std::vector{Value(keys), Value(values)};
  }
  std::vector<Value> items;
  while (items.size() < ferrite_sequence_size(get())) {
    ferrite_value* item = nullptr;
    RETURN_IF_FAILED(Take(ferrite_sequence_at(get(), items.size(), &item)));
    items.emplace_back(item);
  }
  return items;
}

std::string Value::PartName(size_t k) const {
  if (kind() != FERRITE_VALUE_MAP) return absl::StrCat("item ", k);
  return k == 0 ? "keys" : "values";
}

Tensor::Tensor(Value value) : Value(std::move(value)) {
  ferrite_error_release(ferrite_tensor_describe(get(), &info_));
}

StatusOr<Tensor> Tensor::OfStrings(const Shape& shape, const std::vector<std::string>& texts) {
  std::vector<ferrite_string> strings;
  strings.reserve(texts.size());
  for (const std::string& text : texts) strings.push_back({text.data(), text.size()});
  return Create(FERRITE_STRING, shape, strings.data());
}

std::vector<std::string_view> Tensor::strings() const {
  std::vector<std::string_view> texts;
  for (const auto& [data, size] : elements<const ferrite_string>()) texts.emplace_back(data, size);
  return texts;
}

StatusOr<Tensor> Tensor::Create(int32_t dtype, const Shape& shape, const void* data,
                                const Shape& strides) {
  const ferrite_tensor_info info = {.struct_size = sizeof(info),
                                    .dtype = dtype,
                                    .rank = static_cast<int32_t>(shape.size()),
                                    .shape = shape.data(),
                                    .strides = strides.empty() ? nullptr : strides.data(),
                                    .data = const_cast<void*>(data)};
  ferrite_value* value = nullptr;
  RETURN_IF_FAILED(Take(ferrite_tensor_create(&info, &value)));
  return Tensor(Value(value));
}

size_t Tensor::element_count() const {
  size_t count = 1;
  for (int32_t axis = 0; axis < info_.rank; ++axis) count *= static_cast<size_t>(info_.shape[axis]);
  return count;
}

std::span<char> Tensor::bytes() const {
  return {static_cast<char*>(info_.data), element_count() * ferrite_dtype_bits(dtype()) / 8};
}

StatusOr<Tensor> Tensor::As(int32_t dtype) const {
  if (dtype == info_.dtype) return *this;
  ferrite_value* converted = nullptr;
  RETURN_IF_FAILED(Take(ferrite_tensor_convert(get(), dtype, &converted)));
  return Tensor(Value(converted));
}

StatusOr<Tensor> Tensor::Widened() const {
  if (IsFloat(dtype())) return As(FERRITE_FLOAT64);
  return As(dtype() == FERRITE_UINT64 ? FERRITE_UINT64 : FERRITE_INT64);
}

StatusOr<Tensor> Tensor::Reshaped(const Shape& shape) const {
  return Create(dtype(), shape, info_.data);
}

StatusOr<NamedValue> DecodePb(std::string_view bytes, int32_t kind) {
  ferrite_value* value = nullptr;
  ferrite_blob* name = nullptr;
  RETURN_IF_FAILED(Take(ferrite_value_decode(kind, bytes.data(), bytes.size(), &value, &name)));
  return NamedValue{Take(name), Value(value)};
}

StatusOr<std::string> EncodePb(const NamedValue& named, int32_t kind) {
  ferrite_blob* bytes = nullptr;
  RETURN_IF_FAILED(Take(ferrite_value_encode(kind, named.value.get(), named.name.c_str(), &bytes)));
  return Take(bytes);
}

}  // namespace onnx_run
