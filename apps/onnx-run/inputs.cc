#include "apps/onnx-run/inputs.h"

#include <algorithm>
#include <map>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "apps/onnx-run/files.h"

namespace onnx_run {
namespace {

constexpr size_t kMaxNamesInMessage = 8;

const Value* Find(const std::vector<NamedValue>& values, std::string_view name) {
  const auto found = std::ranges::find(values, name, &NamedValue::name);
  return found != values.end() ? &found->value : nullptr;
}

const ferrite_port& Present(const ferrite_port& port) {
  return port.kind == FERRITE_VALUE_OPTIONAL ? *port.element : port;
}

const ferrite_port& Innermost(const ferrite_port& port) {
  return port.element != nullptr ? Innermost(*port.element) : port;
}

std::string Shortened(std::span<const std::string> items) {
  const size_t shown = std::min(items.size(), kMaxNamesInMessage);
  return absl::StrCat(
      absl::StrJoin(items.first(shown), ", "),
      shown < items.size() ? absl::StrCat(" and ", items.size() - shown, " more") : "");
}

// Some exporters call every free size "?".
std::string DimName(const ferrite_port& port, int32_t axis) {
  const std::string name = port.dim_names[axis];
  return name == "?" ? "" : name;
}

// A batch of one, a picture's usual side, or a short sequence.
int64_t GuessSize(const ferrite_port& port, int32_t axis) {
  if (axis == 0 || absl::StrContains(absl::AsciiStrToLower(DimName(port, axis)), "batch")) return 1;
  return port.rank >= 4 ? 224 : 64;
}

std::map<std::string, int64_t> NamedSizes(const Ports& ports,
                                          const std::vector<NamedValue>& given) {
  std::map<std::string, int64_t> sizes;
  for (const ferrite_port* port : ports) {
    const Value* value = Find(given, port->name);
    const Shape shape = value != nullptr ? Tensor(*value).shape() : Shape();
    if (std::ssize(shape) != port->rank) continue;
    for (int32_t axis = 0; axis < port->rank; ++axis)
      sizes.emplace(DimName(*port, axis), shape[axis]);
  }
  return sizes;
}

// Floats are uniform from 0 to 1. Integers are all 1, which is valid as a token, a mask or a size.
// Strings are all "1".
StatusOr<Tensor> Generate(int32_t dtype, const Shape& shape, std::mt19937& random) {
  LET(tensor, Tensor::Create(FERRITE_FLOAT32, shape));
  if (dtype == FERRITE_STRING) {
    return Tensor::OfStrings(shape, std::vector<std::string>(tensor.element_count(), "1"));
  }
  const bool is_float = IsFloat(dtype);
  for (float& element : tensor.elements<float>()) {
    element = is_float ? static_cast<float>(random() >> 8) * 0x1p-24F : 1;
  }
  return tensor.As(dtype);
}

// A sequence or a map has one item.
StatusOr<Value> Generate(const ferrite_port& port, const Shape& shape, std::mt19937& random) {
  if (port.kind == FERRITE_VALUE_TENSOR) return Generate(port.dtype, shape, random);
  if (port.kind == FERRITE_VALUE_MAP) {
    LET(keys, Generate(port.dtype, {1}, random));
    LET(values, Generate(port.element->dtype, {1}, random));
    return Value::Map(keys, values);
  }
  LET(element, Generate(*port.element, shape, random));
  return port.kind == FERRITE_VALUE_SEQUENCE ? Value::Sequence({element}) : element;
}

}  // namespace

StatusOr<std::vector<NamedValue>> ReadInputs(const Arguments& arguments, const Ports& ports) {
  std::vector<NamedValue> inputs;
  for (const auto& [name, path] : arguments.input_files) {
    const auto port = std::ranges::find(ports, name, &ferrite_port::name);
    LET(named, ReadValue(path, port != ports.end() ? *port : nullptr));
    inputs.push_back({name, named.value});
  }
  if (arguments.data_set.empty()) return inputs;

  LET(data_set, ReadDataSet(arguments.data_set, "input_", ports));
  if (data_set.empty() && !ports.empty()) {
    return Failure("the data set '", arguments.data_set, "' has no input_K.pb files");
  }
  std::erase_if(data_set, [&](const NamedValue& named) { return Find(inputs, named.name); });
  inputs.insert(inputs.end(), data_set.begin(), data_set.end());
  return inputs;
}

StatusOr<std::vector<Shape>> ChooseShapes(const Ports& ports,
                                          const std::vector<NamedValue>& given) {
  std::map<std::string, int64_t> sizes = NamedSizes(ports, given);
  std::vector<std::string> guesses;
  std::vector<Shape> shapes;
  for (const ferrite_port* input : ports) {
    const Value* value = Find(given, input->name);
    if (value != nullptr && value->kind() == FERRITE_VALUE_TENSOR) {
      shapes.push_back(Tensor(*value).shape());
      continue;
    }
    const ferrite_port* port = &Innermost(*input);
    if (port->rank < 0 && value == nullptr && port == &Present(*input)) {
      return Failure("input '", input->name, "' has no declared shape; give it with --shape or -i");
    }
    Shape& shape = shapes.emplace_back(port->shape, port->shape + std::max(port->rank, 0));
    for (int32_t axis = 0; axis < port->rank; ++axis) {
      if (shape[axis] >= 0) continue;
      shape[axis] = 1;
      if (value != nullptr) continue;
      std::string name = DimName(*port, axis);
      if (name.empty()) name = absl::StrCat(input->name, "[", axis, "]");
      const auto [size, is_new] = sizes.emplace(name, GuessSize(*port, axis));
      if (is_new) guesses.push_back(absl::StrCat(name, "=", size->second));
      shape[axis] = size->second;
    }
  }
  if (!guesses.empty()) {
    Say(absl::StrCat("assuming ", Shortened(guesses), "; choose with --dim or --shape"));
  }
  return shapes;
}

StatusOr<Inputs> GatherInputs(const Arguments& arguments, const Session& session) {
  const Ports& ports = session.inputs();
  LET(given, ReadInputs(arguments, ports));
  Inputs inputs = {given};
  // Nothing is generated in place of a misspelt input: the run will refuse that name.
  const auto is_known = [&](const NamedValue& named) { return session.Takes(named.name); };
  if (!std::ranges::all_of(given, is_known)) return inputs;

  LET(shapes, ChooseShapes(ports, given));
  std::mt19937 random(1);
  for (size_t k = 0; k < ports.size(); ++k) {
    const ferrite_port& port = *ports[k];
    if (Find(given, port.name) != nullptr) continue;
    LET(value, Within(absl::StrCat("input '", port.name, "'"), Generate(port, shapes[k], random)));
    inputs.values.push_back({port.name, value});
    inputs.generated.emplace_back(port.name);
  }
  if (!inputs.generated.empty()) {
    Say(absl::StrCat("generated the inputs that were not given: ", Shortened(inputs.generated)));
  }
  return inputs;
}

}  // namespace onnx_run
