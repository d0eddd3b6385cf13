#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "absl/strings/str_join.h"
#include "api/ferrite.h"
#include "apps/onnx-run/conform/checks.h"
#include "apps/onnx-run/conform/operator_cases.h"

namespace ferrite::conform {
namespace {

using ValueHandle = std::shared_ptr<ferrite_value>;
using GraphHandle = std::shared_ptr<ferrite_graph>;
using SessionHandle = std::shared_ptr<ferrite_session>;

constexpr char kInterpreter[] = "reference";

// Each case runs in both forms. The second also has a consumer, which may become an epilogue.
struct Form {
  bool varies;
  std::vector<int64_t> batches;
};

Status Take(ferrite_error* error) {
  if (error == nullptr) return OkStatus();
  const Status status = Internal(ferrite_error_message(error));
  ferrite_error_release(error);
  return status;
}

std::vector<int64_t> WithBatch(std::vector<int64_t> shape, int64_t batch) {
  std::ranges::replace(shape, kBatch, batch);
  return shape;
}

size_t CountOf(std::span<const int64_t> shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

StatusOr<ValueHandle> Converted(const ferrite_value* tensor, int32_t dtype) {
  ferrite_value* converted = nullptr;
  FERRITE_TRY(Take(ferrite_tensor_convert(tensor, dtype, &converted)));
  return ValueHandle(converted, ferrite_value_release);
}

// Floats are multiples of 1/64, so that sums and products are nearly exact in any order.
StatusOr<ValueHandle> Draw(const Input& input, int64_t batch, std::mt19937& random) {
  const std::vector<int64_t> shape = WithBatch(input.shape, batch);
  const double unit = IsFloat(static_cast<DType>(input.dtype)) ? 1.0 / 64 : 1;
  const auto choices = static_cast<uint32_t>((input.high - input.low) / unit) + 1;
  std::vector<double> values = input.values;
  while (values.size() < CountOf(shape)) values.push_back(input.low + random() % choices * unit);
  const ferrite_tensor_info info = {
      sizeof(info), FERRITE_FLOAT64, static_cast<int32_t>(shape.size()),
      shape.data(), nullptr,         values.data()};
  ferrite_value* wide = nullptr;
  FERRITE_TRY(Take(ferrite_tensor_borrow(&info, &wide)));
  return Converted(ValueHandle(wide, ferrite_value_release).get(), input.dtype);
}

ferrite_attribute ForGraph(const Attribute& attribute) {
  const auto& [name, value] = attribute;
  if (const auto* whole = std::get_if<int64_t>(&value)) return {name, FERRITE_ATTRIBUTE_INT, whole};
  if (const auto* real = std::get_if<float>(&value)) return {name, FERRITE_ATTRIBUTE_FLOAT, real};
  if (const auto* text = std::get_if<const char*>(&value))
    return {name, FERRITE_ATTRIBUTE_STRING, *text};
  const auto& list = std::get<std::vector<int64_t>>(value);
  return {name, FERRITE_ATTRIBUTE_INTS, list.data(), list.size()};
}

Status AddNode(ferrite_graph* graph, const char* op, const std::vector<const char*>& inputs,
               const std::vector<const char*>& outputs,
               const std::vector<ferrite_attribute>& attributes = {}) {
  const ferrite_node node = {sizeof(node),      op,
                             inputs.data(),     inputs.size(),
                             outputs.data(),    outputs.size(),
                             attributes.data(), attributes.size()};
  return Take(ferrite_graph_add_node(graph, &node));
}

// With `negated`, the first output goes through a Neg.
StatusOr<GraphHandle> GraphOf(const OperatorCase& test, const Form& form, bool negated) {
  constexpr const char* kInputNames[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
  constexpr const char* kOutputNames[] = {"y", "z"};
  ferrite_graph* graph = nullptr;
  FERRITE_TRY(Take(ferrite_graph_create(kOpset, &graph)));
  const GraphHandle owner(graph, ferrite_graph_release);
  std::mt19937 random;
  std::vector<const char*> inputs;
  for (const Input& input : test.inputs) {
    const char* name = inputs.emplace_back(input.dtype == 0 ? "" : kInputNames[inputs.size()]);
    if (input.constant) {
      FERRITE_ASSIGN(const ValueHandle constant, Draw(input, 0, random));
      FERRITE_TRY(Take(ferrite_graph_add_constant(graph, name, constant.get())));
    } else if (input.dtype != 0) {
      const std::vector<int64_t> shape = WithBatch(input.shape, form.varies ? -1 : form.batches[0]);
      FERRITE_TRY(Take(ferrite_graph_add_input(graph, name, input.dtype,
                                               static_cast<int32_t>(shape.size()), shape.data())));
    }
  }
  std::vector<ferrite_attribute> attributes;
  std::ranges::transform(test.attributes, std::back_inserter(attributes), ForGraph);
  std::vector<const char*> outputs(kOutputNames, kOutputNames + test.output_count);
  FERRITE_TRY(AddNode(graph, test.op, inputs, outputs, attributes));
  if (negated)
    FERRITE_TRY(AddNode(graph, "Neg", {std::exchange(outputs[0], "negated")}, {"negated"}));
  for (const char* name : outputs) FERRITE_TRY(Take(ferrite_graph_add_output(graph, name)));
  return owner;
}

// With `tested`, the interpreter takes only the nodes that the subject refuses.
StatusOr<SessionHandle> SessionOf(const ferrite_graph* graph, const Subject& subject, bool tested) {
  std::vector<const char*> folders;
  for (const std::string& folder : subject.request->provider_folders)
    folders.push_back(folder.c_str());
  const ferrite_environment_options where = {sizeof(where), folders.data(), folders.size()};
  ferrite_environment* environment = nullptr;
  FERRITE_TRY(Take(ferrite_environment_create(&where, &environment)));
  const std::shared_ptr<ferrite_environment> owner(environment, ferrite_environment_release);

  std::vector<ferrite_entry> entries;
  if (tested) {
    for (const auto& [key, value] : subject.request->options)
      entries.push_back({key.c_str(), value.c_str()});
  }
  entries.insert(entries.end(),
                 {{"provider", kInterpreter}, {"no_fallback", "1"}, {"weigh_copies", "0"}});
  const ferrite_session_options options = {.struct_size = sizeof(options),
                                           .environment = environment,
                                           .entries = entries.data(),
                                           .entry_count = entries.size()};
  ferrite_session* session = nullptr;
  FERRITE_TRY(Take(ferrite_session_open_graph(graph, &options, &session)));
  return SessionHandle(session, ferrite_session_release);
}

struct Results {
  std::vector<ValueHandle> outputs;
  std::vector<std::string> providers;  // Of each step.
};

StatusOr<Results> RunSession(ferrite_session* session, const std::vector<ValueHandle>& inputs) {
  std::vector<ferrite_value*> given;
  for (const ValueHandle& input : inputs) given.push_back(input.get());
  std::vector<ferrite_value*> made(ferrite_session_output_count(session));
  Results results;
  const ferrite_run_options options = {
      .struct_size = sizeof(options),
      .profile =
          [](void* user, const ferrite_step_time* step) {
            static_cast<Results*>(user)->providers.emplace_back(step->provider);
          },
      .profile_user = &results};
  FERRITE_TRY(Take(ferrite_session_run(session, &options, nullptr, given.data(), given.size(),
                                       nullptr, made.data(), made.size())));
  for (ferrite_value* output : made) results.outputs.emplace_back(output, ferrite_value_release);
  return results;
}

struct Array {
  DType dtype;
  std::vector<int64_t> shape;
  std::vector<double> values;
};

StatusOr<Array> ToArray(const ValueHandle& tensor) {
  ferrite_tensor_info info = {sizeof(info)};
  FERRITE_TRY(Take(ferrite_tensor_describe(tensor.get(), &info)));
  Array array = {static_cast<DType>(info.dtype), {info.shape, info.shape + info.rank}};
  FERRITE_ASSIGN(const ValueHandle wide, Converted(tensor.get(), FERRITE_FLOAT64));
  FERRITE_TRY(Take(ferrite_tensor_describe(wide.get(), &info)));
  std::copy_n(static_cast<const double*>(info.data), CountOf(array.shape),
              std::back_inserter(array.values));
  return array;
}

// Integers must be equal. A float may be off by a share of itself, or of one if it is smaller.
Status CompareArrays(const Array& got, const Array& expected) {
  if (got.shape != expected.shape) {
    return Internal("expected the shape [", absl::StrJoin(expected.shape, ","), "], got [",
                    absl::StrJoin(got.shape, ","), "]");
  }
  const double share = !IsFloat(got.dtype) ? 0 : got.dtype == DType::kFloat16 ? 4e-3 : 1e-4;
  for (size_t k = 0; k < got.values.size(); ++k) {
    const double wanted = expected.values[k];
    if (std::abs(got.values[k] - wanted) <= share * std::max(std::abs(wanted), 1.0)) continue;
    return Internal("in element ", k, ", expected ", wanted, ", got ", got.values[k]);
  }
  return OkStatus();
}

Status CheckOperator(const Subject& subject, const OperatorCase& test) {
  std::mt19937 random(1);
  bool gives_floats = false;
  for (const Form& form : {Form{false, {2}}, Form{true, {3, 5}}}) {
    FERRITE_ASSIGN(const GraphHandle graph, GraphOf(test, form, gives_floats));
    FERRITE_ASSIGN(const SessionHandle oracle, SessionOf(graph.get(), subject, false));
    FERRITE_ASSIGN(const SessionHandle tested, SessionOf(graph.get(), subject, true));
    for (const int64_t batch : form.batches) {
      std::vector<ValueHandle> inputs;
      for (const Input& input : test.inputs) {
        if (input.dtype == 0 || input.constant) continue;
        FERRITE_ASSIGN(inputs.emplace_back(), Draw(input, batch, random));
      }
      FERRITE_ASSIGN(const Results expected, RunSession(oracle.get(), inputs));
      FERRITE_ASSIGN(const Results got, RunSession(tested.get(), inputs));
      if (!form.varies && std::ranges::count(got.providers, subject.table.name) == 0)
        return Skipped("the provider takes no part in it");
      for (size_t k = 0; k < got.outputs.size(); ++k) {
        FERRITE_ASSIGN(const Array wanted, ToArray(expected.outputs[k]));
        FERRITE_ASSIGN(const Array made, ToArray(got.outputs[k]));
        FERRITE_TRY(Within(
            absl::StrCat("output ", k, " with N ", form.varies ? "given as " : "fixed at ", batch),
            CompareArrays(made, wanted)));
        if (k == 0) gives_floats = IsFloat(wanted.dtype);
      }
    }
  }
  return OkStatus();
}

// For example "MatMul of float32[N,19,33], constant float32[33,21]".
std::string NameOf(const OperatorCase& test) {
  const auto size = [](std::string* out, int64_t number) {
    *out += number == kBatch ? "N" : absl::StrCat(number);
  };
  std::vector<std::string> parts;
  for (const Input& input : test.inputs) {
    if (input.dtype == 0 || !input.values.empty()) continue;
    parts.push_back(absl::StrCat(input.constant ? "constant " : "", ferrite_dtype_name(input.dtype),
                                 "[", absl::StrJoin(input.shape, ",", size), "]"));
  }
  for (const auto& [name, value] : test.attributes) {
    if (const auto* whole = std::get_if<int64_t>(&value))
      parts.push_back(absl::StrCat(name, "=", *whole));
  }
  return absl::StrCat(test.op, " of ", absl::StrJoin(parts, ", "));
}

}  // namespace

void CheckOperators(const Subject& subject, Report& report) {
  for (const OperatorCase& test : OperatorCases()) {
    report.Check("operators", NameOf(test), [&] { return CheckOperator(subject, test); });
  }
}

Status OpenSession(const Subject& subject) {
  // With a size that varies, nothing is compiled yet.
  const OperatorCase any = {"Identity", {{FERRITE_FLOAT32, {kBatch}}}};
  FERRITE_ASSIGN(const GraphHandle graph, GraphOf(any, {true, {}}, false));
  return SessionOf(graph.get(), subject, true).status();
}

}  // namespace ferrite::conform
