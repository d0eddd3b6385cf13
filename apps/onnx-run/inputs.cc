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

const Tensor* Find(const std::vector<NamedTensor>& tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found != tensors.end() ? &found->tensor : nullptr;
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
                                          const std::vector<NamedTensor>& given) {
  std::map<std::string, int64_t> sizes;
  for (const ferrite_port* port : ports) {
    const Tensor* tensor = Find(given, port->name);
    if (tensor == nullptr || std::ssize(tensor->shape()) != port->rank) continue;
    for (int32_t axis = 0; axis < port->rank; ++axis) {
      sizes.emplace(DimName(*port, axis), tensor->shape()[axis]);
    }
  }
  return sizes;
}

// Floats are uniform from 0 to 1. Integers are all 1, which is valid as a token, a mask or a size.
StatusOr<Tensor> Generate(int32_t dtype, const Shape& shape, std::mt19937& random) {
  LET(tensor, Tensor::Create(FERRITE_FLOAT32, shape));
  const bool is_float = IsFloat(dtype);
  for (float& element : tensor.elements<float>()) {
    element = is_float ? static_cast<float>(random() >> 8) * 0x1p-24F : 1;
  }
  return tensor.As(dtype);
}

}  // namespace

StatusOr<std::vector<NamedTensor>> ReadInputs(const Arguments& arguments, const Ports& ports) {
  std::vector<NamedTensor> inputs;
  for (const auto& [name, path] : arguments.input_files) {
    LET(named, ReadTensor(path));
    inputs.push_back({name, named.tensor});
  }
  if (arguments.data_set.empty()) return inputs;

  LET(data_set, ReadDataSet(arguments.data_set, "input_", ports));
  if (data_set.empty() && !ports.empty()) {
    return Failure("the data set '", arguments.data_set, "' has no input_K.pb files");
  }
  std::erase_if(data_set, [&](const NamedTensor& named) { return Find(inputs, named.name); });
  inputs.insert(inputs.end(), data_set.begin(), data_set.end());
  return inputs;
}

StatusOr<std::vector<Shape>> ChooseShapes(const Ports& ports,
                                          const std::vector<NamedTensor>& given) {
  std::map<std::string, int64_t> sizes = NamedSizes(ports, given);
  std::vector<std::string> guesses;
  std::vector<Shape> shapes;
  for (const ferrite_port* port : ports) {
    if (const Tensor* tensor = Find(given, port->name)) {
      shapes.push_back(tensor->shape());
      continue;
    }
    if (port->rank < 0) {
      return Failure("input '", port->name, "' has no declared shape; give it with --shape or -i");
    }
    Shape& shape = shapes.emplace_back(port->shape, port->shape + port->rank);
    for (int32_t axis = 0; axis < port->rank; ++axis) {
      if (shape[axis] >= 0) continue;
      std::string name = DimName(*port, axis);
      if (name.empty()) name = absl::StrCat(port->name, "[", axis, "]");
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

StatusOr<Inputs> GatherInputs(const Arguments& arguments, const Ports& ports) {
  LET(given, ReadInputs(arguments, ports));
  Inputs inputs = {given};
  // Nothing is generated in place of a misspelt input: the run will refuse that name.
  const auto is_known = [&](const NamedTensor& named) {
    return std::ranges::count(ports, named.name, &ferrite_port::name) != 0;
  };
  if (!std::ranges::all_of(given, is_known)) return inputs;

  LET(shapes, ChooseShapes(ports, given));
  std::mt19937 random(1);
  for (size_t k = 0; k < ports.size(); ++k) {
    const ferrite_port& port = *ports[k];
    if (Find(given, port.name) != nullptr) continue;
    LET(tensor,
        Within(absl::StrCat("input '", port.name, "'"), Generate(port.dtype, shapes[k], random)));
    inputs.tensors.push_back({port.name, tensor});
    inputs.generated.emplace_back(port.name);
  }
  if (!inputs.generated.empty()) {
    Say(absl::StrCat("generated the inputs that were not given: ", Shortened(inputs.generated)));
  }
  return inputs;
}

}  // namespace onnx_run
