#include "core/ops/lowering.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/kernel/math.h"
#include "core/ops/indexing.h"

namespace ferrite::ops {
namespace {

// Gives the results of `element` the compute type of `dtype`. A plain read passes through
// untouched, because that is how the scheduler recognises a view.
ElementFunction Typed(DType dtype, ElementFunction element) {
  return [dtype, element = std::move(element)](const Index& i) {
    Expr value = element(i);
    if (i.body().WasJustRead(value, dtype)) return value;
    if (IsInteger(dtype) && ByteSize(dtype) < 4) return kernel::CastTo(value, dtype);
    return Convert(value, kernel::ComputeType(dtype));
  };
}

// Runs of axes before and after a reshape that hold the same elements.
struct AxisGroup {
  size_t to_begin = 0;
  Shape from;
  Shape to;
};

// The shortest runs, so that an axis which a reshape leaves alone keeps its index as it is.
std::vector<AxisGroup> GroupAxes(const Shape& from, const Shape& to, const ShapeContext& shapes) {
  std::vector<AxisGroup> groups(1);
  size_t f = 0;
  size_t t = 0;
  while (f < from.size() || t < to.size()) {
    AxisGroup& group = groups.back();
    const bool from_is_behind =
        group.from.empty() || (!group.to.empty() && shapes.Sample(ElementCount(group.from)) <=
                                                        shapes.Sample(ElementCount(group.to)));
    const bool unit_axis_next = t < to.size() && to[t] == 1;
    if (f < from.size() && from_is_behind && !unit_axis_next) {
      group.from.push_back(from[f++]);
    } else if (t < to.size()) {
      group.to.push_back(to[t++]);
    } else {
      group.from.push_back(from[f++]);
    }
    if (ElementCount(group.from) == ElementCount(group.to)) groups.push_back({.to_begin = t});
  }
  return groups;
}

}  // namespace

Expr Operand::operator[](const Index& i) const {
  Body& body = i.body();
  body.last_read_ = body.Read(id_, i);
  body.last_dtype_ = dtype();
  return body.last_read_;
}

Operand Operand::BroadcastTo(const Shape& target) const {
  if (shape() == target) return *this;
  ShapeContext& shapes = lowering_->shapes();
  const int skipped = static_cast<int>(target.size()) - rank();
  bool fits = skipped >= 0;
  std::vector<bool> repeats(rank());
  for (int axis = 0; fits && axis < rank(); ++axis) {
    const Dim& wanted = target[skipped + axis];
    repeats[axis] = size(axis) == 1 || shapes.Sample(size(axis)) != shapes.Sample(wanted);
    fits = shapes.Equal(size(axis), repeats[axis] ? Dim(1) : wanted);
  }
  if (!fits) {
    lowering_->Reject(Invalid("shape ", shapes.Describe(shape()), " does not broadcast to ",
                              shapes.Describe(target)));
  }
  return lowering_->Compute(dtype(), target, [x = *this, repeats, skipped](const Index& i) {
    std::vector<Expr> at;
    for (int axis = 0; axis < x.rank(); ++axis) {
      at.push_back(repeats[axis] ? Expr(0) : i[skipped + axis]);
    }
    return x[i.At(std::move(at))];
  });
}

Operand Operand::Reshaped(const Shape& target) const {
  if (shape() == target) return *this;
  ShapeContext& shapes = lowering_->shapes();
  if (!shapes.Equal(ElementCount(shape()), ElementCount(target))) {
    lowering_->Reject(
        Invalid("cannot reshape ", shapes.Describe(shape()), " to ", shapes.Describe(target)));
  }
  const std::vector<AxisGroup> groups = GroupAxes(shape(), target, shapes);
  return lowering_->Compute(dtype(), target, [x = *this, groups](const Index& i) {
    std::vector<Expr> at;
    for (const AxisGroup& group : groups) {
      const auto position = std::span<const Expr>(i).subspan(group.to_begin, group.to.size());
      for (Expr& index : Unflatten(Flatten(position, group.to), group.from)) {
        at.push_back(std::move(index));
      }
    }
    return x[i.At(std::move(at))];
  });
}

Operand Operand::Transposed(std::span<const int> permutation) const {
  std::vector<int> identity(rank());
  for (int axis = 0; axis < rank(); ++axis) identity[axis] = axis;
  if (!std::ranges::is_permutation(permutation, identity)) {
    lowering_->Reject(Invalid("[", absl::StrJoin(permutation, ","),
                              "] is not a permutation of the axes of a tensor of rank ", rank()));
    return *this;
  }
  if (std::ranges::is_sorted(permutation)) return *this;
  Shape target;
  for (int axis : permutation) target.push_back(size(axis));
  const std::vector<int> sources(permutation.begin(), permutation.end());
  return lowering_->Compute(dtype(), std::move(target), [x = *this, sources](const Index& i) {
    Index at = i;
    for (size_t axis = 0; axis < sources.size(); ++axis) at[sources[axis]] = i[axis];
    return x[at];
  });
}

Lowering::Lowering(const Graph& graph, const Node& node, ShapeContext& shapes)
    : OpContext(graph, node, shapes) {
  for (int k = 0; k < input_count(); ++k) {
    lowered_.tensors.push_back(HasInput(k) ? InputType(k) : TensorType());
  }
  lowered_.outputs.resize(node.outputs.size());
}

Operand Lowering::Input(int k) {
  return HasInput(k) ? Operand(*this, LocalId(k), InputType(k)) : Operand();
}

Operand Lowering::Scratch(DType dtype, Shape shape) {
  if (shape.size() > kMaxRank) {
    Reject(Unsupported("a result has rank ", shape.size(), ", but the most is ", kMaxRank));
  }
  lowered_.tensors.push_back({dtype, std::move(shape)});
  return {*this, LocalId(lowered_.tensors.size() - 1), lowered_.tensors.back()};
}

Operand Lowering::Compute(DType dtype, Shape shape, ElementFunction element) {
  Operand result = Scratch(dtype, std::move(shape));
  lowered_.stages.emplace_back(
      LoweredNode::Definition{result.id(), Typed(dtype, std::move(element))});
  return result;
}

Status Lowering::SetOutput(int k, const Operand& value) {
  if (!HasOutput(k)) return failure_;
  // Every output is a tensor of its own, if only a view. Among many, a view costs less than a
  // search.
  constexpr int kManyOutputs = 256;
  const bool taken = value.id().index() < node().inputs.size() || output_count() > kManyOutputs ||
                     std::ranges::count(lowered_.outputs, value.id()) > 0;
  const auto view = [value](const Index& i) { return value[i]; };
  lowered_.outputs[k] = taken ? Compute(value.dtype(), value.shape(), view).id() : value.id();
  return failure_;
}

void Lowering::Fill(const Operand& scratch, ElementFunction element) {
  Fill(scratch, Shape(scratch.rank(), 0), scratch.shape(), std::move(element));
}

void Lowering::Fill(const Operand& scratch, Shape origin, Shape shape, ElementFunction element) {
  lowered_.stages.emplace_back(LoweredNode::Fill{scratch.id(), std::move(origin), std::move(shape),
                                                 Typed(scratch.dtype(), std::move(element))});
}

void Lowering::Launch(Shape grid, std::function<void(const Index&)> body) {
  lowered_.stages.emplace_back(LoweredNode::Launch{std::move(grid), std::move(body)});
}

void Lowering::Repeat(Dim count, std::vector<LoweredNode::Launch> launches) {
  lowered_.stages.emplace_back(LoweredNode::Repeat{std::move(count), std::move(launches)});
}

void Lowering::Reject(Status failure) { failure_.Update(std::move(failure)); }

StatusOr<LoweredNode> Lowering::Finish() {
  FERRITE_TRY(failure_);
  for (int k = 0; k < output_count(); ++k) {
    if (HasOutput(k) && !lowered_.outputs[k].valid()) {
      return Invalid("the operator has no output ", k);
    }
  }
  return std::move(lowered_);
}

}  // namespace ferrite::ops
