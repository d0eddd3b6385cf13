#include "apps/onnx-run/inputs/inputs.h"

#include <algorithm>
#include <map>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "apps/onnx-run/inputs/given.h"
#include "apps/onnx-run/messages.h"

namespace onnx_run {
namespace {

const Value* Find(const std::vector<NamedValue>& values, std::string_view name) {
  const auto found = std::ranges::find(values, name, &NamedValue::name);
  return found != values.end() ? &found->value : nullptr;
}

const ferrite_port& Innermost(const ferrite_port& port) {
  return port.element != nullptr ? Innermost(*port.element) : port;
}

// Some exporters call every free size "?".
std::string DimName(const ferrite_port& port, int32_t axis) {
  const std::string name = port.dim_names[axis];
  return name == "?" ? "" : name;
}

// A batch of one, a picture's usual channels or side, or a short sequence.
int64_t GuessSize(const ferrite_port& port, int32_t axis) {
  const std::string name = absl::AsciiStrToLower(DimName(port, axis));
  if (axis == 0 || absl::StrContains(name, "batch")) return 1;
  if (port.rank >= 4 && absl::StrContains(name, "channel")) return 3;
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
  LET(given, ReadInputs(arguments, session));
  Inputs inputs = {given};
  // Nothing is generated in place of a data set's misnamed input: the run will refuse that name.
  const auto is_known = [&](const NamedValue& named) { return session.FindInput(named.name); };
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
