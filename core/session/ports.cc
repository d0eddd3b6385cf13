#include "core/session/ports.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/session/names.h"

namespace ferrite {
namespace {

bool Fits(const Port& port, std::span<const int64_t> shape) {
  const auto allows = [](const DeclaredDim& dim, int64_t size) {
    return dim.size < 0 || dim.size == size;
  };
  return !port.shape || std::ranges::equal(*port.shape, shape, allows);
}

std::vector<DeclaredDim*> NamedDims(std::vector<Port>& ports) {
  std::vector<DeclaredDim*> dims;
  for (Port& port : ports) {
    if (!port.shape) continue;
    for (DeclaredDim& dim : *port.shape) {
      if (dim.size < 0 && !dim.name.empty()) dims.push_back(&dim);
    }
  }
  return dims;
}

Status FixDims(const std::map<std::string, int64_t>& sizes, Model& model) {
  if (sizes.empty()) return OkStatus();
  std::vector<std::string> names;
  for (const DeclaredDim* dim : NamedDims(model.inputs)) names.push_back(dim->name);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  for (const auto& [name, size] : sizes) {
    if (!std::ranges::binary_search(names, name)) return UnknownName("dimension", name, names);
  }
  for (std::vector<Port>* ports : {&model.inputs, &model.outputs}) {
    for (DeclaredDim* dim : NamedDims(*ports)) {
      if (const auto fixed = sizes.find(dim->name); fixed != sizes.end()) *dim = {fixed->second};
    }
  }
  return OkStatus();
}

}  // namespace

Ports::Ports(std::string noun, std::vector<Port> ports)
    : noun_(std::move(noun)), ports_(std::move(ports)) {
  for (size_t k = 0; k < ports_.size(); ++k) indices_.emplace(ports_[k].name, k);
}

StatusOr<size_t> Ports::Find(std::string_view name) const {
  if (const auto found = indices_.find(name); found != indices_.end()) return found->second;
  std::vector<std::string> names;
  for (const Port& port : ports_) names.push_back(port.name);
  return UnknownName(noun_, name, names);
}

Status CheckInput(const Port& input, DType dtype, std::span<const int64_t> shape) {
  if (dtype == input.dtype && Fits(input, shape)) return OkStatus();
  return Invalid("input '", input.name, "': expected ", Describe(input), ", got ", Name(dtype), "[",
                 absl::StrJoin(shape, ","), "]");
}

Status FixSizes(const SessionOptions& options, Model& model) {
  FERRITE_TRY(FixDims(options.dims, model));
  const Ports inputs("input", model.inputs);
  for (const auto& [name, shape] : options.shapes) {
    FERRITE_ASSIGN(const size_t index, inputs.Find(name));
    Port& input = model.inputs[index];
    FERRITE_TRY(CheckInput(input, input.dtype, shape));
    input.shape.emplace();
    for (const int64_t size : shape) input.shape->push_back({size});
  }
  return OkStatus();
}

StatusOr<std::vector<int64_t>> FixedShape(const Port& input) {
  const auto is_free = [](const DeclaredDim& dim) { return dim.size < 0; };
  if (!input.shape || std::ranges::any_of(*input.shape, is_free)) {
    return Invalid("input '", input.name, "': the shape of ", Describe(input), " is not fixed");
  }
  std::vector<int64_t> shape;
  for (const DeclaredDim& dim : *input.shape) shape.push_back(dim.size);
  return shape;
}

}  // namespace ferrite
