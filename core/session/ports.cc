#include "core/session/ports.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/session/names.h"
#include "core/tensor/strings.h"

namespace ferrite {
namespace {

bool Fits(const Port& port, std::span<const int64_t> shape) {
  const auto allows = [](const DeclaredDim& dim, int64_t size) {
    return dim.size < 0 || dim.size == size;
  };
  return !port.shape || std::ranges::equal(*port.shape, shape, allows);
}

bool IsEmpty(const Value& value) {
  return (value.sequence() != nullptr && value.sequence()->size() == 0) ||
         (value.map() != nullptr && value.map()->keys.element_count() == 0);
}

bool HasTypes(const Port& port, const Value& value) {
  if (value.kind() != port.kind) return false;
  if (const Tensor* tensor = value.tensor()) return tensor->dtype() == port.dtype;
  if (IsEmpty(value)) return true;
  if (const Map* map = value.map()) {
    return map->keys.dtype() == port.dtype && map->values.dtype() == port.element->dtype;
  }
  return std::ranges::all_of(value.sequence()->items(),
                             [&](const Value& item) { return HasTypes(*port.element, item); });
}

Status Mismatch(const Port& input, const Value& value) {
  return Invalid("input '", input.name, "': expected ", Describe(input), ", got ", Describe(value));
}

Tensor EmptyList(DType dtype) {
  return dtype == DType::kString ? StringTensor({0}, {}) : Tensor::FromInts(dtype, {0}, {});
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

const Port& Present(const Port& port) {
  return port.kind == ValueKind::kOptional ? *port.element : port;
}

Value EmptyContainer(const Port& port) {
  const Port& element = *port.element;
  if (port.kind == ValueKind::kMap) return Map{EmptyList(port.dtype), EmptyList(element.dtype)};
  return Sequence(element.kind == ValueKind::kTensor ? element.dtype : DType::kUndefined, {});
}

Status CheckShape(const Port& input, std::span<const int64_t> shape) {
  const Port& port = Present(input);
  if (port.kind == ValueKind::kTensor && Fits(port, shape)) return OkStatus();
  return Invalid("input '", input.name, "': expected ", Describe(input), ", got ", Name(port.dtype),
                 "[", absl::StrJoin(shape, ","), "]");
}

Status AdmitInput(const Port& input, Value& value) {
  if (input.kind == ValueKind::kOptional && (!value.defined() || value.kind() == input.kind)) {
    value = Value::EmptyOptional();
    return OkStatus();
  }
  if (!value.defined()) {
    return Invalid("input '", input.name, "' is missing: expected ", Describe(input));
  }
  const Port& port = Present(input);
  const Tensor* tensor = value.tensor();
  if (!HasTypes(port, value) || (tensor != nullptr && !Fits(port, tensor->shape()))) {
    return Mismatch(input, value);
  }
  if (IsEmpty(value)) value = EmptyContainer(port);
  if (tensor != nullptr && !tensor->is_dense()) {
    FERRITE_ASSIGN(value, tensor->Clone());
  }
  return OkStatus();
}

Status FixSizes(const SessionOptions& options, Model& model) {
  FERRITE_TRY(FixDims(options.dims, model));
  const Ports inputs("input", model.inputs);
  for (const auto& [name, shape] : options.shapes) {
    FERRITE_ASSIGN(const size_t index, inputs.Find(name));
    Port& input = model.inputs[index];
    FERRITE_TRY(CheckShape(input, shape));
    Port fixed = Present(input);
    fixed.shape.emplace();
    for (const int64_t size : shape) fixed.shape->push_back({size});
    if (input.kind == ValueKind::kOptional) {
      input.element = std::make_shared<const Port>(std::move(fixed));
    } else {
      input = std::move(fixed);
    }
  }
  return OkStatus();
}

StatusOr<std::vector<int64_t>> FixedShape(const Port& input) {
  const auto is_free = [](const DeclaredDim& dim) { return dim.size < 0; };
  const Port& port = Present(input);
  if (port.kind != ValueKind::kTensor) return std::vector<int64_t>();
  if (!port.shape || std::ranges::any_of(*port.shape, is_free)) {
    return Invalid("input '", input.name, "': the shape of ", Describe(input), " is not fixed");
  }
  std::vector<int64_t> shape;
  for (const DeclaredDim& dim : *port.shape) shape.push_back(dim.size);
  return shape;
}

}  // namespace ferrite
