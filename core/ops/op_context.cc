#include "core/ops/op_context.h"

#include <algorithm>
#include <limits>

#include "core/shape/tame.h"

namespace ferrite::ops {

bool OpContext::IsResult(int k) const {
  return HasOutput(k) && std::ranges::count(graph_.outputs, node_.outputs[k]) > 0;
}

std::optional<std::vector<Dim>> OpContext::KnownDims(int k) const {
  if (!HasInput(k) || IsFloat(InputType(k).dtype)) return std::nullopt;
  const ValueInfo& info = InputInfo(k);
  if (info.is_constant()) {
    const std::vector<int64_t> values = info.constant.ToInts();
    const bool beyond_int64 = info.type.dtype == DType::kUint64 &&
                              std::ranges::any_of(values, [](int64_t v) { return v < 0; });
    if (beyond_int64) return std::nullopt;
    return std::vector<Dim>(values.begin(), values.end());
  }
  if (ElementCount(info.type.shape) == 0) return std::vector<Dim>();
  return info.dims;
}

Status OpContext::Await(int k) {
  needed_input_ = k;
  return Unsupported("the value of input ", k, " is not known before the model runs");
}

StatusOr<std::vector<Dim>> OpContext::InputDims(int k) {
  if (!HasInput(k)) return Invalid("input ", k, " is missing");
  const TensorType& type = InputType(k);
  // Such a list has a few entries for each axis, or one for each output.
  if (!shapes_.AtMost(ElementCount(type.shape), std::max(4 * kMaxRank, output_count()))) {
    return Invalid("input ", k, " lists ", shapes_.Sample(ElementCount(type.shape)),
                   " numbers, which is too many: the limit on a tensor's rank is ", kMaxRank);
  }
  if (std::optional<std::vector<Dim>> known = KnownDims(k)) {
    return Tamed(*std::move(known), shapes_);
  }
  if (shapes_.Equal(ElementCount(type.shape), 0)) return std::vector<Dim>();
  if (IsFloat(type.dtype)) {
    return Invalid("input ", k, " must hold integers, but is ", std::string(Name(type.dtype)));
  }
  if (InputInfo(k).is_constant()) {
    return Invalid("input ", k, " holds a value above ", std::numeric_limits<int64_t>::max());
  }
  return Await(k);
}

StatusOr<std::vector<int64_t>> OpContext::InputInts(int k) {
  FERRITE_ASSIGN(const std::vector<Dim> dims, InputDims(k));
  std::vector<int64_t> values;
  for (const Dim& dim : dims) values.push_back(shapes_.Specialise(dim));
  return values;
}

StatusOr<std::vector<double>> OpContext::InputDoubles(int k) {
  if (!HasInput(k)) return Invalid("input ", k, " is missing");
  const ValueInfo& info = InputInfo(k);
  if (info.is_constant()) return info.constant.ToDoubles();
  if (IsFloat(info.type.dtype) && !shapes_.Equal(ElementCount(info.type.shape), 0)) return Await(k);
  FERRITE_ASSIGN(const std::vector<int64_t> values, InputInts(k));
  return std::vector<double>(values.begin(), values.end());
}

StatusOr<int> OpContext::Axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return Invalid("axis ", axis, " is outside a tensor of rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

StatusOr<Shape> OpContext::BroadcastShape(const Shape& a, const Shape& b) const {
  Shape result(std::max(a.size(), b.size()), 1);
  std::copy_backward(a.begin(), a.end(), result.end());
  auto merged = result.end() - std::ssize(b);
  for (const Dim& size : b) {
    Dim& other = *merged++;
    if (size == 1) continue;
    // The samples choose the question, so that the only guard is one that the answer needs.
    if (other == 1) {
      other = size;
    } else if (shapes_.Sample(other) == shapes_.Sample(size) && shapes_.Equal(other, size)) {
      if (size.is_constant()) other = size;
    } else if (shapes_.Sample(other) == 1 && shapes_.Equal(other, 1)) {
      other = size;
    } else if (!shapes_.Equal(size, 1)) {
      return Invalid("shapes ", shapes_.Describe(a), " and ", shapes_.Describe(b),
                     " do not broadcast");
    }
  }
  return result;
}

}  // namespace ferrite::ops
