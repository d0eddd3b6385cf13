#include "apps/onnx-run/library.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace onnx_run {
namespace {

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

void LogAll(void*, int32_t, const char* message) { Say(message); }

void LogWarnings(void*, int32_t severity, const char* message) {
  if (severity >= FERRITE_LOG_WARNING) Say(message);
}

StatusOr<std::shared_ptr<ferrite_environment>> NewEnvironment(const Arguments& arguments) {
  std::vector<const char*> folders;
  for (const std::string& folder : arguments.provider_folders) folders.push_back(folder.c_str());
  const ferrite_environment_options options = {sizeof(options), folders.data(), folders.size(),
                                               arguments.verbose ? LogAll : LogWarnings};
  ferrite_environment* environment = nullptr;
  RETURN_IF_FAILED(Take(ferrite_environment_create(&options, &environment)));
  return std::shared_ptr<ferrite_environment>(environment, ferrite_environment_release);
}

void RecordStep(void* profile, const ferrite_step_time* step) {
  static_cast<std::vector<StepTime>*>(profile)->push_back(
      {step->name, step->provider, static_cast<double>(step->nanoseconds) / 1e6});
}

}  // namespace

bool IsFloat(int32_t dtype) {
  return std::string_view(ferrite_dtype_name(dtype)).find("float") != std::string_view::npos;
}

std::string TypeText(int32_t dtype, std::span<const int64_t> shape) {
  return absl::StrCat(ferrite_dtype_name(dtype), "[", absl::StrJoin(shape, ","), "]");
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

StatusOr<Session> Session::Open(const std::string& path, const Arguments& arguments) {
  LET(environment, NewEnvironment(arguments));
  std::vector<ferrite_entry> entries;
  for (const auto& [key, value] : arguments.options) {
    entries.push_back({key.c_str(), value.c_str()});
  }
  const ferrite_session_options options = {sizeof(options), environment.get(), entries.data(),
                                           entries.size()};
  ferrite_session* session = nullptr;
  RETURN_IF_FAILED(Take(ferrite_session_open(path.c_str(), &options, &session)));
  return Session(session);
}

Session::Session(ferrite_session* session) : session_(session, ferrite_session_release) {
  while (const ferrite_port* port = ferrite_session_input(session, inputs_.size())) {
    inputs_.push_back(port);
  }
  while (const ferrite_port* port = ferrite_session_output(session, outputs_.size())) {
    outputs_.push_back(port);
  }
}

bool Session::Takes(std::string_view name) const {
  for (size_t k = 0; k < ferrite_session_initializer_count(session_.get()); ++k) {
    if (ferrite_session_initializer(session_.get(), k)->name == name) return true;
  }
  return std::ranges::count(inputs_, name, &ferrite_port::name) != 0;
}

StatusOr<std::vector<Value>> Session::Run(std::span<const NamedValue> inputs,
                                          std::vector<StepTime>* profile) const {
  std::vector<const char*> names;
  std::vector<ferrite_value*> values;
  for (const NamedValue& input : inputs) {
    names.push_back(input.name.c_str());
    values.push_back(input.value.get());
  }
  const ferrite_run_options options = {.struct_size = sizeof(options),
                                       .profile = profile ? RecordStep : nullptr,
                                       .profile_user = profile};
  std::vector<ferrite_value*> results(outputs_.size());
  RETURN_IF_FAILED(
      Take(ferrite_session_run(session_.get(), &options, names.data(), values.data(), values.size(),
                               nullptr, results.data(), results.size())));
  return std::vector<Value>(results.begin(), results.end());
}

StatusOr<std::string> Session::Prepare(std::span<const Shape> shapes) const {
  std::vector<ferrite_shape> views;
  for (const Shape& shape : shapes) views.push_back({shape.data(), shape.size()});
  ferrite_blob* json = nullptr;
  RETURN_IF_FAILED(
      Take(ferrite_session_prepare(session_.get(), views.data(), views.size(), &json)));
  return Take(json);
}

Status Session::Save(const std::string& path) const {
  return Take(ferrite_session_save(session_.get(), path.c_str()));
}

StatusOr<uint64_t> Session::CompileCount() const {
  ferrite_counters counters = {sizeof(counters)};
  RETURN_IF_FAILED(Take(ferrite_session_counters(session_.get(), &counters)));
  return counters.graph_compilations + counters.device_compilations;
}

StatusOr<std::string> ListProviders(const Arguments& arguments) {
  LET(environment, NewEnvironment(arguments));
  ferrite_blob* json = nullptr;
  RETURN_IF_FAILED(Take(ferrite_environment_providers(environment.get(), &json)));
  return Take(json);
}

void Say(std::string_view message) { absl::FPrintF(stderr, "onnx-run: %s\n", message); }

}  // namespace onnx_run
