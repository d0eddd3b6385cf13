#include "core/passes/signature.h"

#include <algorithm>
#include <cstring>

namespace ferrite::passes {
namespace {

constexpr int64_t kLeastSymbol = 2;

bool CanBeSymbol(int64_t value, int64_t least = kLeastSymbol) {
  return value >= least && value <= ShapeContext::kMaxSymbol;
}

}  // namespace

TensorType Signature::AddInput(const Value& value, const InputPolicy& policy,
                               ShapeContext& shapes) {
  if (value.tensor() == nullptr) return inputs_.emplace_back(Input{value.kind()}).type;
  const Tensor& sample = *value.tensor();
  const auto& axis_names = policy.axis_names;
  const int64_t least = policy.covers_one ? 1 : kLeastSymbol;
  TensorType type = sample.type();
  for (size_t axis = 0; axis < std::min(axis_names.size(), type.shape.size()); ++axis) {
    const int64_t size = sample.shape()[axis];
    if (!axis_names[axis] || !CanBeSymbol(size, least)) continue;
    const std::string& name = *axis_names[axis];
    const auto known = std::ranges::find_if(named_, [&](const auto& entry) {
      return entry.first == name && shapes.Sample(entry.second) == size;
    });
    if (known != named_.end()) {
      type.shape[axis] = known->second;
      continue;
    }
    const std::string label = name.empty() ? absl::StrCat("s", shapes.samples().size()) : name;
    type.shape[axis] = shapes.NewSymbol(label, size, least);
    if (!name.empty()) named_.emplace_back(name, type.shape[axis]);
  }
  inputs_.push_back({ValueKind::kTensor, type});
  return type;
}

std::optional<std::vector<Dim>> Signature::BindElements(int input, const Tensor& elements,
                                                        ShapeContext& shapes) {
  bound_inputs_.push_back(input);
  if (IsFloat(elements.dtype())) {
    inputs_[input].exact = elements;
    return std::nullopt;
  }
  const auto symbol = [&](int64_t sample) {
    return shapes.NewSymbol(absl::StrCat("s", shapes.samples().size()), sample, kLeastSymbol);
  };
  std::vector<Dim>& dims = inputs_[input].elements.emplace();
  for (const int64_t value : elements.ToInts()) {
    if (CanBeSymbol(value)) {
      dims.push_back(symbol(value));
    } else if (value != INT64_MIN && CanBeSymbol(-value)) {
      dims.push_back(-symbol(-value));
    } else {
      dims.emplace_back(value);
    }
  }
  return dims;
}

bool Signature::ReadsElements(size_t input) const {
  return std::ranges::count(bound_inputs_, static_cast<int>(input)) != 0;
}

bool Signature::Unify(const Dim& pattern, int64_t actual, std::vector<int64_t>& symbols) {
  if (pattern.is_constant()) return pattern.constant() == actual;
  const Term& term = pattern.terms().front();
  if (static_cast<size_t>(term.factors.front().id) < symbols.size()) {
    return pattern.Evaluate(symbols) == actual;
  }
  if (actual == INT64_MIN) return false;
  symbols.push_back(actual * term.coefficient);
  return CanBeSymbol(symbols.back(), term.factors.front().min);
}

StatusOr<bool> Signature::Match(std::span<const Value> inputs, const TensorReader& read,
                                std::vector<int64_t>& symbols) const {
  symbols.clear();
  for (size_t k = 0; k < inputs.size(); ++k) {
    const TensorType& type = inputs_[k].type;
    if (inputs[k].kind() != inputs_[k].kind) return false;
    const Tensor* tensor = inputs[k].tensor();
    if (tensor == nullptr) continue;
    if (tensor->dtype() != type.dtype || tensor->rank() != type.rank()) return false;
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (!Unify(type.shape[axis], tensor->shape()[axis], symbols)) return false;
    }
  }
  for (const int k : bound_inputs_) {
    const Input& input = inputs_[k];
    FERRITE_ASSIGN(const Tensor actual, read(*inputs[k].tensor()));
    if (!actual.defined()) return false;
    if (!input.elements) {
      if (actual.shape() != input.exact.shape() ||
          std::memcmp(actual.data(), input.exact.data(), actual.byte_size()) != 0) {
        return false;
      }
      continue;
    }
    const std::vector<int64_t> values = actual.ToInts();
    if (values.size() != input.elements->size()) return false;
    for (size_t n = 0; n < values.size(); ++n) {
      if (!Unify((*input.elements)[n], values[n], symbols)) return false;
    }
  }
  return std::ranges::all_of(guards_, [&](const Guard& guard) { return guard.Holds(symbols); });
}

}  // namespace ferrite::passes
