// Ferrite for C++17 and later: owning types over ferrite.h, which states the contracts.
//
// A failure throws ferrite::Error. Copying an object shares its handle. `get()` gives that handle,
// for any function of the C API that has no twin here.
#ifndef FERRITE_HPP_
#define FERRITE_HPP_

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "ferrite.h"

namespace ferrite {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(int32_t code, const std::string& message) : std::runtime_error(message), code_(code) {}

  // One of FERRITE_ERROR_*.
  int32_t code() const noexcept { return code_; }

 private:
  int32_t code_;
};

// Releases and throws what a function of the C API returned, unless that is null.
inline void Check(ferrite_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<ferrite_error, void (*)(ferrite_error*)> owned(error,
                                                                       ferrite_error_release);
  throw Error(ferrite_error_code(error), ferrite_error_message(error));
}

using Shape = std::vector<int64_t>;

// The element type of a C++ type, or 0.
template <typename T>
inline constexpr int32_t kDType =
    std::is_same_v<T, bool>     ? FERRITE_BOOL
    : std::is_same_v<T, float>  ? FERRITE_FLOAT32
    : std::is_same_v<T, double> ? FERRITE_FLOAT64
    : !std::is_integral_v<T>    ? 0
    : sizeof(T) == 1            ? (std::is_signed_v<T> ? FERRITE_INT8 : FERRITE_UINT8)
    : sizeof(T) == 2            ? (std::is_signed_v<T> ? FERRITE_INT16 : FERRITE_UINT16)
    : sizeof(T) == 4            ? (std::is_signed_v<T> ? FERRITE_INT32 : FERRITE_UINT32)
                                : (std::is_signed_v<T> ? FERRITE_INT64 : FERRITE_UINT64);

namespace detail {

// One reference. The functions are no template arguments, because a DLL's have no constant address.
template <typename T>
class Handle {
 public:
  T* get() const noexcept { return handle_.get(); }
  explicit operator bool() const noexcept { return handle_ != nullptr; }

 protected:
  Handle() = default;
  Handle(T* adopted, void (*release)(T*)) : handle_(adopted, release) {}

 private:
  std::shared_ptr<T> handle_;
};

// Calls a function whose last argument receives a new handle.
template <typename T, typename Function, typename... Arguments>
T* Make(Function function, Arguments... arguments) {
  T* made = nullptr;
  Check(function(arguments..., &made));
  return made;
}

template <typename Function, typename... Arguments>
std::string Text(Function function, Arguments... arguments) {
  const std::unique_ptr<ferrite_blob, void (*)(ferrite_blob*)> blob(
      Make<ferrite_blob>(function, arguments...), ferrite_blob_release);
  return {ferrite_blob_data(blob.get()), ferrite_blob_size(blob.get())};
}

template <typename Struct>
Struct Zeroed() {
  Struct zeroed = {};
  zeroed.struct_size = sizeof(Struct);
  return zeroed;
}

inline std::vector<const char*> Pointers(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

inline size_t ElementCount(const Shape& shape) {
  size_t count = 1;
  for (const int64_t size : shape) count *= static_cast<size_t>(size);
  return count;
}

}  // namespace detail

// A tensor, a sequence, a map or an empty optional. The default is none of them.
class Value : public detail::Handle<ferrite_value> {
 public:
  Value() = default;
  // Takes over the caller's reference.
  static Value Adopt(ferrite_value* value) { return Value(value); }
  // Adds a reference.
  static Value Share(ferrite_value* value) {
    ferrite_value_retain(value);
    return Value(value);
  }

  static Value Zeros(int32_t dtype, const Shape& shape) {
    return Of(ferrite_tensor_create, dtype, shape, nullptr);
  }
  template <typename T>
  static Value Copy(const std::vector<T>& elements, const Shape& shape) {
    RequireCount(elements.size(), shape);
    if constexpr (std::is_same_v<T, std::string>) {
      std::vector<ferrite_string> strings;
      strings.reserve(elements.size());
      for (const std::string& text : elements) strings.push_back({text.data(), text.size()});
      return Of(ferrite_tensor_create, FERRITE_STRING, shape, strings.data());
    } else if constexpr (std::is_same_v<T, bool>) {
      const std::vector<uint8_t> bytes(elements.begin(), elements.end());
      return Of(ferrite_tensor_create, FERRITE_BOOL, shape, bytes.data());
    } else {
      return Of(ferrite_tensor_create, TypeOf<T>(), shape, elements.data());
    }
  }
  // `data` must outlive every use of the tensor. `strides` count elements; none means dense.
  template <typename T>
  static Value Borrow(const T* data, const Shape& shape, const Shape& strides = {}) {
    return Borrow(TypeOf<T>(), data, shape, strides);
  }
  static Value Borrow(int32_t dtype, const void* data, const Shape& shape,
                      const Shape& strides = {}) {
    return Of(ferrite_tensor_borrow, dtype, shape, data, strides);
  }
  static Value Borrow(const ferrite_layout& layout, void* buffer) {
    return From(ferrite_tensor_borrow_layout, &layout, buffer);
  }
  static Value FromDlpack(DLManagedTensorVersioned* managed) {
    return From(ferrite_tensor_from_dlpack, managed);
  }
  static Value Sequence(const std::vector<Value>& items) {
    std::vector<ferrite_value*> handles;
    handles.reserve(items.size());
    for (const Value& item : items) handles.push_back(item.get());
    return From(ferrite_sequence_create, handles.data(), handles.size());
  }
  static Value Map(const Value& keys, const Value& values) {
    return From(ferrite_map_create, keys.get(), values.get());
  }
  static Value EmptyOptional() { return From(ferrite_optional_create_empty); }
  // From ONNX's `.pb` form.
  static Value Decode(std::string_view bytes, int32_t kind = FERRITE_VALUE_TENSOR) {
    ferrite_value* value = nullptr;
    Check(ferrite_value_decode(kind, bytes.data(), bytes.size(), &value, nullptr));
    return Value(value);
  }

  int32_t kind() const noexcept { return ferrite_value_kind(get()); }
  std::string Encode(const std::string& name = "") const {
    return detail::Text(ferrite_value_encode, kind(), get(), name.c_str());
  }

  // Of a tensor.
  ferrite_tensor_info info() const {
    auto info = detail::Zeroed<ferrite_tensor_info>();
    Check(ferrite_tensor_describe(get(), &info));
    return info;
  }
  int32_t dtype() const { return info().dtype; }
  Shape shape() const {
    const ferrite_tensor_info own = info();
    return {own.shape, own.shape + own.rank};
  }
  size_t element_count() const { return detail::ElementCount(shape()); }
  // Null for the host.
  const char* provider() const noexcept { return ferrite_tensor_provider(get()); }
  // The first element, which lives as long as the tensor. Throws for another type, or on a device.
  template <typename T>
  T* data() const {
    return static_cast<T*>(Elements(TypeOf<std::remove_const_t<T>>()));
  }
  // A copy of the elements in row-major order, from wherever they are. `T` may be std::string.
  template <typename T>
  std::vector<T> ToVector() const {
    const ferrite_tensor_info own = info();
    const Value dense = own.data != nullptr && own.strides == nullptr ? *this : Download();
    const size_t count = element_count();
    if constexpr (std::is_same_v<T, std::string>) {
      const auto* strings = static_cast<const ferrite_string*>(dense.Elements(FERRITE_STRING));
      std::vector<std::string> texts;
      texts.reserve(count);
      for (size_t k = 0; k < count; ++k) texts.emplace_back(strings[k].data, strings[k].size);
      return texts;
    } else {
      const T* first = dense.data<T>();
      return std::vector<T>(first, first + count);
    }
  }
  Value Download() const { return From(ferrite_tensor_download, get()); }
  Value Convert(int32_t dtype) const { return From(ferrite_tensor_convert, get(), dtype); }
  DLManagedTensorVersioned* ToDlpack() const {
    return detail::Make<DLManagedTensorVersioned>(ferrite_tensor_to_dlpack, get());
  }

  // Of a sequence.
  size_t size() const noexcept { return ferrite_sequence_size(get()); }
  Value at(size_t index) const { return From(ferrite_sequence_at, get(), index); }
  // The keys and the values of a map.
  std::pair<Value, Value> entries() const {
    ferrite_value* keys = nullptr;
    ferrite_value* values = nullptr;
    Check(ferrite_map_entries(get(), &keys, &values));
    return {Value(keys), Value(values)};
  }

 private:
  explicit Value(ferrite_value* adopted) : Handle(adopted, ferrite_value_release) {}

  template <typename T>
  static constexpr int32_t TypeOf() {
    static_assert(kDType<T> != 0, "this type is no element type");
    return kDType<T>;
  }
  template <typename Function, typename... Arguments>
  static Value From(Function function, Arguments... arguments) {
    return Value(detail::Make<ferrite_value>(function, arguments...));
  }
  static Value Of(decltype(&ferrite_tensor_create) make, int32_t dtype, const Shape& shape,
                  const void* data, const Shape& strides = {}) {
    if (!strides.empty() && strides.size() != shape.size()) {
      throw Error(FERRITE_ERROR_INVALID, "the strides and the shape differ in length");
    }
    auto info = detail::Zeroed<ferrite_tensor_info>();
    info.dtype = dtype;
    info.rank = static_cast<int32_t>(shape.size());
    info.shape = shape.data();
    info.strides = strides.empty() ? nullptr : strides.data();
    info.data = const_cast<void*>(data);
    return From(make, &info);
  }
  static void RequireCount(size_t count, const Shape& shape) {
    if (count == detail::ElementCount(shape)) return;
    throw Error(FERRITE_ERROR_INVALID,
                "the shape has " + std::to_string(detail::ElementCount(shape)) + " elements, and " +
                    std::to_string(count) + " were given");
  }
  void* Elements(int32_t dtype) const {
    const ferrite_tensor_info own = info();
    if (own.dtype != dtype) {
      throw Error(FERRITE_ERROR_INVALID, std::string("the tensor holds ") +
                                             ferrite_dtype_name(own.dtype) + ", not " +
                                             ferrite_dtype_name(dtype));
    }
    if (own.data == nullptr && element_count() != 0) {
      throw Error(FERRITE_ERROR_INVALID, "the tensor is on a device or has a layout; download it");
    }
    return own.data;
  }
};

class Cancel : public detail::Handle<ferrite_cancel> {
 public:
  Cancel() : Handle(detail::Make<ferrite_cancel>(ferrite_cancel_create), ferrite_cancel_release) {}

  // From any thread.
  void Trigger() const noexcept { ferrite_cancel_trigger(get()); }
};

// None of these three may throw.
using Logger = std::function<void(int32_t severity, const char* message)>;
using Progress = std::function<void(const char* stage, double fraction)>;
using Profiler = std::function<void(const ferrite_step_time& step)>;
// Gives a value for each output. What it throws fails the run, with that message.
using CustomOperator = std::function<std::vector<Value>(const std::vector<Value>& inputs,
                                                        const ferrite_custom_call& call)>;

namespace detail {

template <typename Function, typename... Arguments>
void Forward(void* function, Arguments... arguments) noexcept {
  (*static_cast<const Function*>(function))(arguments...);
}

// The fields that the options of a session and of a run share.
template <typename Options, typename Struct>
void Watch(const Options& options, Struct& fields) {
  fields.cancel = options.cancel != nullptr ? options.cancel->get() : nullptr;
  if (options.progress) fields.progress = Forward<Progress, const char*, double>;
  fields.progress_user = const_cast<Progress*>(&options.progress);
}

inline ferrite_error* RunCustom(void* function, const ferrite_custom_call* call) noexcept {
  try {
    std::vector<Value> inputs;
    inputs.reserve(call->input_count);
    for (size_t k = 0; k < call->input_count; ++k) inputs.push_back(Value::Share(call->inputs[k]));
    const std::vector<Value> outputs =
        (*static_cast<const CustomOperator*>(function))(inputs, *call);
    for (size_t k = 0; k < outputs.size() && k < call->output_count; ++k) {
      ferrite_value_retain(call->outputs[k] = outputs[k].get());
    }
    return nullptr;
  } catch (const Error& error) {
    return ferrite_error_create(error.code(), error.what());
  } catch (const std::exception& error) {
    return ferrite_error_create(FERRITE_ERROR_INTERNAL, error.what());
  } catch (...) {
    return ferrite_error_create(FERRITE_ERROR_INTERNAL, "the custom operator threw an exception");
  }
}

}  // namespace detail

class Environment : public detail::Handle<ferrite_environment> {
 public:
  // The providers beside the library, and no messages.
  Environment() = default;
  explicit Environment(Logger logger, const std::vector<std::string>& provider_folders = {})
      : Environment(std::make_shared<Logger>(std::move(logger)),
                    detail::Pointers(provider_folders)) {}

  std::string ProvidersAsJson() const { return detail::Text(ferrite_environment_providers, get()); }

 private:
  Environment(std::shared_ptr<Logger> logger, const std::vector<const char*>& folders)
      : Handle(Create(*logger, folders), ferrite_environment_release), logger_(std::move(logger)) {}

  static ferrite_environment* Create(Logger& logger, const std::vector<const char*>& folders) {
    auto options = detail::Zeroed<ferrite_environment_options>();
    options.provider_folders = folders.data();
    options.provider_folder_count = folders.size();
    if (logger) options.log = detail::Forward<Logger, int32_t, const char*>;
    options.log_user = &logger;
    return detail::Make<ferrite_environment>(ferrite_environment_create, &options);
  }

  std::shared_ptr<Logger> logger_;
};

struct SessionOptions {
  // Keys and values, such as {"threads", "2"}.
  std::vector<std::pair<std::string, std::string>> entries = {};
  Environment environment = {};
  // These two serve the load alone.
  const Cancel* cancel = nullptr;
  Progress progress = nullptr;
  // By "domain.Name".
  std::map<std::string, CustomOperator> custom_operators = {};
  // A struct of ferrite_vulkan.h or ferrite_d3d12.h, which serves the load alone.
  const void* application_device = nullptr;
};

struct RunOptions {
  const Cancel* cancel = nullptr;
  double deadline_seconds = 0;
  Progress progress = nullptr;  // Only while the run compiles.
  Profiler profile = nullptr;
  std::vector<bool> keep_on_device = {};  // For the first outputs of the run.
  const void* application_sync = nullptr;
};

namespace detail {

// Options as C sees them, with all that their callbacks need.
class Setup {
 public:
  explicit Setup(SessionOptions options) : options_(std::move(options)) {
    for (const auto& [key, value] : options_.entries)
      entries_.push_back({key.c_str(), value.c_str()});
    for (auto& [op, function] : options_.custom_operators)
      custom_.push_back({op.c_str(), RunCustom, &function});
    fields_.environment = options_.environment.get();
    fields_.entries = entries_.data();
    fields_.entry_count = entries_.size();
    fields_.custom_operators = custom_.data();
    fields_.custom_operator_count = custom_.size();
    fields_.application_device = options_.application_device;
    Watch(options_, fields_);
  }
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;

  const ferrite_session_options* get() const noexcept { return &fields_; }

 private:
  SessionOptions options_;
  std::vector<ferrite_entry> entries_;
  std::vector<ferrite_custom_operator> custom_;
  ferrite_session_options fields_ = Zeroed<ferrite_session_options>();
};

// A handle that is made from options, and released before them.
template <typename T>
class Configured {
 public:
  T* get() const noexcept { return handle_.get(); }

 protected:
  template <typename Function, typename... Arguments>
  Configured(SessionOptions options, void (*release)(T*), Function open, Arguments... arguments) {
    const auto setup = std::make_shared<const Setup>(std::move(options));
    handle_ = {Make<T>(open, arguments..., setup->get()),
               [release, setup](T* handle) { release(handle); }};
  }

 private:
  std::shared_ptr<T> handle_;
};

}  // namespace detail

// A model made in code.
class Graph : public detail::Handle<ferrite_graph> {
 public:
  using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>,
                                 std::vector<float>, std::vector<std::string>, Value, const Graph*>;

  explicit Graph(int32_t opset)
      : Handle(detail::Make<ferrite_graph>(ferrite_graph_create, opset), ferrite_graph_release) {}

  // A size of -1 may vary from run to run.
  Graph& AddInput(const std::string& name, int32_t dtype, const Shape& shape) {
    Check(ferrite_graph_add_input(get(), name.c_str(), dtype, static_cast<int32_t>(shape.size()),
                                  shape.data()));
    return *this;
  }
  Graph& AddConstant(const std::string& name, const Value& tensor) {
    Check(ferrite_graph_add_constant(get(), name.c_str(), tensor.get()));
    return *this;
  }
  Graph& AddNode(const std::string& op, const std::vector<std::string>& inputs,
                 const std::vector<std::string>& outputs,
                 const std::map<std::string, Attribute>& attributes = {},
                 const std::string& name = "") {
    std::vector<std::vector<const char*>> lists = {detail::Pointers(inputs),
                                                   detail::Pointers(outputs)};
    std::vector<ferrite_attribute> viewed;
    viewed.reserve(attributes.size());
    for (const auto& [key, value] : attributes) viewed.push_back(View(key, value, lists));
    auto node = detail::Zeroed<ferrite_node>();
    node.op = op.c_str();
    node.inputs = lists[0].data();
    node.input_count = inputs.size();
    node.outputs = lists[1].data();
    node.output_count = outputs.size();
    node.attributes = viewed.data();
    node.attribute_count = viewed.size();
    node.name = name.c_str();
    Check(ferrite_graph_add_node(get(), &node));
    return *this;
  }
  Graph& AddOutput(const std::string& name) {
    Check(ferrite_graph_add_output(get(), name.c_str()));
    return *this;
  }

 private:
  static ferrite_attribute View(const std::string& name, const Attribute& value,
                                std::vector<std::vector<const char*>>& lists) {
    // The alternatives are in the order of the kinds.
    ferrite_attribute view = {
        name.c_str(), FERRITE_ATTRIBUTE_INT + static_cast<int32_t>(value.index()), nullptr, 1};
    std::visit(
        [&](const auto& held) {
          using Held = std::decay_t<decltype(held)>;
          if constexpr (std::is_arithmetic_v<Held>) {
            view.values = &held;
          } else if constexpr (std::is_same_v<Held, Value>) {
            view.values = held.get();
          } else if constexpr (std::is_pointer_v<Held>) {
            view.values = held != nullptr ? held->get() : nullptr;
          } else if constexpr (std::is_same_v<Held, std::vector<std::string>>) {
            view.values = lists.emplace_back(detail::Pointers(held)).data();
            view.count = held.size();
          } else {
            view.values = held.data();
            view.count = held.size();
          }
        },
        value);
    return view;
  }
};

// Values by the names of inputs or outputs.
using NamedValues = std::vector<std::pair<std::string, Value>>;

class Session : public detail::Configured<ferrite_session> {
 public:
  // Of a model or a plan. `path` is UTF-8.
  explicit Session(const std::string& path, SessionOptions options = {})
      : Configured(std::move(options), ferrite_session_release, ferrite_session_open,
                   path.c_str()) {}
  explicit Session(const Graph& graph, SessionOptions options = {})
      : Configured(std::move(options), ferrite_session_release, ferrite_session_open_graph,
                   graph.get()) {}
  // External data is looked for under `data_folder`, and refused if that is null.
  Session(const void* bytes, size_t size, SessionOptions options = {},
          const char* data_folder = nullptr)
      : Configured(std::move(options), ferrite_session_release, ferrite_session_open_memory, bytes,
                   size, data_folder) {}

  // What the ports point to lives as long as the session.
  std::vector<ferrite_port> inputs() const { return List(ferrite_session_input); }
  std::vector<ferrite_port> outputs() const { return List(ferrite_session_output); }
  std::vector<ferrite_port> initializers() const { return List(ferrite_session_initializer); }
  const ferrite_model_info& model_info() const { return *ferrite_session_model_info(get()); }
  std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> all;
    for (const ferrite_entry& entry : List(ferrite_session_metadata)) all[entry.key] = entry.value;
    return all;
  }
  ferrite_counters counters() const {
    auto counters = detail::Zeroed<ferrite_counters>();
    Check(ferrite_session_counters(get(), &counters));
    return counters;
  }

  // Gives all the outputs, in the graph's order.
  std::vector<Value> Run(const NamedValues& inputs, const RunOptions& options = {}) const {
    NamedValues outputs;
    for (const ferrite_port& port : this->outputs()) outputs.emplace_back(port.name, Value());
    RunInto(inputs, outputs, options);
    std::vector<Value> results;
    results.reserve(outputs.size());
    for (auto& output : outputs) results.push_back(std::move(output.second));
    return results;
  }
  // Gives only the outputs named. A result is written into the tensor that stands by its name, and
  // put there if none does.
  void RunInto(const NamedValues& inputs, NamedValues& outputs,
               const RunOptions& options = {}) const {
    std::vector<uint8_t> keep(options.keep_on_device.begin(), options.keep_on_device.end());
    keep.resize(outputs.size());
    auto fields = detail::Zeroed<ferrite_run_options>();
    detail::Watch(options, fields);
    fields.deadline_seconds = options.deadline_seconds;
    fields.keep_on_device = keep.data();
    fields.application_sync = options.application_sync;
    if (options.profile) fields.profile = Profile;
    fields.profile_user = const_cast<Profiler*>(&options.profile);

    const Lists in(inputs);
    Lists out(outputs);
    Check(ferrite_session_run(get(), &fields, in.names.data(), in.values.data(), inputs.size(),
                              out.names.data(), out.values.data(), outputs.size()));
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (!outputs[k].second) outputs[k].second = Value::Adopt(out.values[k]);
    }
  }

  // Compiles for one shape of each input, or for the fixed ones, and gives the report as JSON.
  std::string Prepare(const std::vector<Shape>& shapes = {}, const RunOptions& options = {}) const {
    std::vector<ferrite_shape> views;
    views.reserve(shapes.size());
    for (const Shape& shape : shapes) views.push_back({shape.data(), shape.size()});
    auto fields = detail::Zeroed<ferrite_run_options>();
    detail::Watch(options, fields);
    fields.deadline_seconds = options.deadline_seconds;
    return detail::Text(ferrite_session_prepare, get(), &fields,
                        views.empty() ? nullptr : views.data(), views.size());
  }
  Value Upload(const Value& tensor) const {
    return Value::Adopt(detail::Make<ferrite_value>(ferrite_session_upload, get(), tensor.get()));
  }
  // `buffer` is a struct of ferrite_vulkan.h or ferrite_d3d12.h.
  Value ImportBuffer(const void* buffer, int32_t dtype, const Shape& shape) const {
    return Value::Adopt(detail::Make<ferrite_value>(ferrite_session_import_buffer, get(), buffer,
                                                    dtype, static_cast<int32_t>(shape.size()),
                                                    shape.data()));
  }
  void Save(const std::string& path) const { Check(ferrite_session_save(get(), path.c_str())); }
  void Trim() const { Check(ferrite_session_trim(get())); }

 private:
  struct Lists {
    explicit Lists(const NamedValues& named) {
      names.reserve(named.size() + 1);  // Null would mean all the names.
      for (const auto& [name, value] : named) {
        names.push_back(name.c_str());
        values.push_back(value.get());
      }
    }

    std::vector<const char*> names;
    std::vector<ferrite_value*> values;
  };

  static void Profile(void* profiler, const ferrite_step_time* step) noexcept {
    (*static_cast<const Profiler*>(profiler))(*step);
  }

  template <typename T>
  std::vector<T> List(const T* (*at)(const ferrite_session*, size_t)) const {
    std::vector<T> all;
    while (const T* next = at(get(), all.size())) all.push_back(*next);
    return all;
  }
};

// `format` is as in "nChw8c". Null is row-major.
inline ferrite_layout MakeLayout(int32_t dtype, const Shape& dims, const char* format = nullptr) {
  auto layout = detail::Zeroed<ferrite_layout>();
  Check(ferrite_layout_from_format(dtype, static_cast<int32_t>(dims.size()), dims.data(), format,
                                   &layout));
  return layout;
}

class Reorder : public detail::Configured<ferrite_reorder> {
 public:
  Reorder(const ferrite_layout& from, const ferrite_layout& to, SessionOptions options = {})
      : Configured(std::move(options), ferrite_reorder_release, ferrite_reorder_create, &from,
                   &to) {}

  void Run(const void* from, void* to) const { Check(ferrite_reorder_run(get(), from, to)); }
};

}  // namespace v1
}  // namespace ferrite

#endif  // FERRITE_HPP_
