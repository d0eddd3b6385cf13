// Sequences and optionals. They hold their tensors by handle, wherever those are.

#include <algorithm>
#include <numeric>

#include "core/exec/host/host_node.h"
#include "core/exec/host/pieces.h"
#include "core/ops/op_context.h"

namespace ferrite::exec {
namespace {

template <StatusOr<Value> (*compute)(Values& inputs)>
StatusOr<HostFunction> Plain(const HostSite& /*site*/) {
  return [](Values inputs, const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(Value result, compute(inputs));
    return Values{std::move(result)};
  };
}

// Input k as a position from 0 to `last`, which is also what an omitted one means.
StatusOr<size_t> Position(const Values& inputs, size_t k, const Sequence& sequence, int64_t last) {
  const auto size = static_cast<int64_t>(sequence.size());
  int64_t position = last;
  if (k < inputs.size()) {
    FERRITE_ASSIGN(position, ReadScalar(inputs[k], "the position"));
  }
  if (position < -size || position > last) {
    return Invalid("position ", position, " is outside a sequence of length ", size);
  }
  return static_cast<size_t>(position < 0 ? position + size : position);
}

StatusOr<Value> EmptyOptional(Values& /*inputs*/) { return Value::EmptyOptional(); }

StatusOr<Value> Construct(Values& inputs) {
  FERRITE_ASSIGN(Sequence sequence, Sequence::Of(std::move(inputs)));
  return Value(std::move(sequence));
}

StatusOr<Value> Length(Values& inputs) {
  FERRITE_ASSIGN(const Sequence sequence, SequenceInput(inputs, 0));
  return Value(Scalar(DType::kInt64, std::ssize(sequence)));
}

StatusOr<Value> At(Values& inputs) {
  FERRITE_ASSIGN(const Sequence sequence, SequenceInput(inputs, 0));
  FERRITE_ASSIGN(const size_t at, Position(inputs, 1, sequence, std::ssize(sequence) - 1));
  return sequence.items()[at];
}

StatusOr<Value> Erase(Values& inputs) {
  FERRITE_ASSIGN(const Sequence sequence, SequenceInput(inputs, 0));
  FERRITE_ASSIGN(const size_t at, Position(inputs, 1, sequence, std::ssize(sequence) - 1));
  return Value(sequence.Erasing(at));
}

StatusOr<HostFunction> PrepareEmpty(const HostSite& site) {
  const auto dtype = static_cast<DType>(site.node.attributes.Int("dtype", 1));
  return [dtype](const Values&, const RunControl&) { return Values{Sequence(dtype, {})}; };
}

StatusOr<HostFunction> PrepareInsert(const HostSite& site) {
  return [&resources = site.resources](Values inputs, const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Sequence sequence, SequenceInput(inputs, 0));
    FERRITE_ASSIGN(const size_t at, Position(inputs, 2, sequence, std::ssize(sequence)));
    FERRITE_TRY(CheckBudget(static_cast<double>(sequence.size() * sizeof(Value)), resources));
    FERRITE_ASSIGN(Sequence longer, sequence.Inserting(at, std::move(inputs[1])));
    return Values{std::move(longer)};
  };
}

StatusOr<std::vector<int64_t>> PartSizes(const Values& inputs, int64_t whole) {
  if (inputs.size() < 2) return std::vector<int64_t>(whole, 1);
  FERRITE_ASSIGN(Tensor split, TensorInput(inputs, 1));
  if (!IsInteger(split.dtype()) || split.rank() > 1) {
    return Invalid("split must be an integer or a list of them, and is ", Describe(split));
  }
  FERRITE_ASSIGN(split, OnHost(split));
  std::vector<int64_t> sizes = split.ToInts();
  if (split.rank() == 0) {
    const int64_t each = sizes.front();
    if (each < 1) return Invalid("split is ", each, ", and must be positive");
    sizes.assign(whole / each, each);
    if (whole % each != 0) sizes.push_back(whole % each);
  }
  int64_t left = whole;
  for (const int64_t size : sizes) left = size < 0 || size > left ? -1 : left - size;
  if (left != 0) return Invalid("the sizes in split do not add up to ", whole);
  return sizes;
}

StatusOr<HostFunction> PrepareSplit(const HostSite& site) {
  const int64_t given_axis = site.node.attributes.Int("axis");
  const bool squeezes = site.node.inputs.size() < 2 && site.node.attributes.Int("keepdims", 1) == 0;
  const auto pieces = std::make_shared<Pieces>(site.resources);
  return [=, &resources = site.resources](const Values& inputs,
                                          const RunControl& control) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Tensor whole, TensorInput(inputs, 0));
    FERRITE_ASSIGN(const int axis, ops::OpContext::Axis(given_axis, whole.rank()));
    // An empty tensor may have a very long axis.
    const auto length = static_cast<double>(whole.shape()[axis]);
    if (inputs.size() < 2 || whole.element_count() == 0) {
      FERRITE_TRY(CheckBudget(length * sizeof(Value), resources));
    }
    FERRITE_ASSIGN(const std::vector<int64_t> sizes, PartSizes(inputs, whole.shape()[axis]));
    FERRITE_ASSIGN(const std::vector<Tensor> parts, pieces->Cut(whole, axis, sizes, control));
    Values items;
    for (const Tensor& part : parts) items.emplace_back(squeezes ? WithoutAxis(part, axis) : part);
    return Values{Sequence(whole.dtype(), std::move(items))};
  };
}

StatusOr<HostFunction> PrepareConcat(const HostSite& site) {
  const int64_t given_axis = site.node.attributes.Int("axis");
  const bool stacks = site.node.attributes.Int("new_axis") != 0;
  const auto pieces = std::make_shared<Pieces>(site.resources);
  return [=](const Values& inputs, const RunControl& control) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Sequence sequence, SequenceInput(inputs, 0));
    if (sequence.size() == 0 || sequence.dtype() == DType::kUndefined) {
      return Invalid("the sequence has no tensors to join");
    }
    std::vector<Tensor> parts;
    int axis = 0;
    for (const Value& item : sequence.items()) {
      const Tensor& part = *item.tensor();
      FERRITE_ASSIGN(axis, ops::OpContext::Axis(given_axis, part.rank() + (stacks ? 1 : 0)));
      parts.push_back(stacks ? WithAxis(part, axis) : part);
    }
    FERRITE_ASSIGN(Tensor whole, pieces->Join(parts, std::min(axis, parts[0].rank() - 1), control));
    return Values{std::move(whole)};
  };
}

// Specialisation resolves the other uses of optionals, since it knows which ones are empty.
constexpr HostOperator kContainerOperators[] = {
    {"ConcatFromSequence", PrepareConcat},
    {"Optional", Plain<EmptyOptional>},
    {"SequenceAt", Plain<At>},
    {"SequenceConstruct", Plain<Construct>},
    {"SequenceEmpty", PrepareEmpty},
    {"SequenceErase", Plain<Erase>},
    {"SequenceInsert", PrepareInsert},
    {"SequenceLength", Plain<Length>},
    {"SplitToSequence", PrepareSplit},
};

}  // namespace

std::span<const HostOperator> ContainerOperators() { return kContainerOperators; }

}  // namespace ferrite::exec
