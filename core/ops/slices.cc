// Operators that cut tensors apart along axes, and join them.

#include <algorithm>
#include <numeric>

#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

// Exporters write the extremes of int64 for "to the end". This is as good, and cannot overflow.
constexpr int64_t kFar = int64_t{1} << 61;

// The positions start, start + step and so on of one axis.
struct Stride {
  Dim start = 0;
  int64_t step = 1;
  Dim count;
};

// Guards settle the clamping, so the result holds no minimum or maximum to burden later sizes.
Dim ClampBound(ShapeContext& shapes, Dim bound, const Dim& size, const Dim& low, const Dim& high) {
  if (bound.is_constant()) bound = std::clamp(bound.constant(), -kFar, kFar);
  if (shapes.Less(bound, 0)) bound = bound + size;
  if (shapes.Less(bound, low)) bound = low;
  return shapes.Less(high, bound) ? high : bound;
}

Stride SliceAxis(ShapeContext& shapes, const Dim& size, const Dim& start, const Dim& end,
                 int64_t step) {
  step = std::clamp(step, -kFar, kFar);
  const bool forward = step > 0;
  const Dim high = forward ? size : size - 1;
  const Dim first = ClampBound(shapes, start, size, 0, high);
  const Dim stop = ClampBound(shapes, end, size, forward ? 0 : -1, high);
  const Dim distance = forward ? stop - first : first - stop;
  if (shapes.Less(distance, 0)) return {.count = 0};
  return {first, step, CeilDiv(distance, forward ? step : -step)};
}

// The positions on each axis of `shape` that the inputs from `first` on select. Those are starts,
// ends, axes and steps.
StatusOr<std::vector<Stride>> ReadStrides(Lowering& op, const Shape& shape, int first) {
  FERRITE_ASSIGN(const std::vector<Dim> starts, op.InputDims(first));
  FERRITE_ASSIGN(const std::vector<Dim> ends, op.InputDims(first + 1));
  std::vector<int64_t> given_axes(starts.size());
  std::iota(given_axes.begin(), given_axes.end(), 0);
  std::vector<int64_t> steps(starts.size(), 1);
  if (op.HasInput(first + 2)) {
    FERRITE_ASSIGN(given_axes, op.InputInts(first + 2));
  }
  if (op.HasInput(first + 3)) {
    FERRITE_ASSIGN(steps, op.InputInts(first + 3));
  }
  FERRITE_ASSIGN(const std::vector<int> axes,
                 NormaliseAxes(given_axes, static_cast<int>(shape.size())));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    return Invalid("starts, ends, axes and steps must be equally long, but have ", starts.size(),
                   ", ", ends.size(), ", ", axes.size(), " and ", steps.size(), " elements");
  }

  std::vector<Stride> strides;
  for (const Dim& size : shape) strides.push_back({.count = size});
  for (size_t k = 0; k < axes.size(); ++k) {
    if (steps[k] == 0) return Invalid("the step on axis ", axes[k], " is 0");
    strides[axes[k]] = SliceAxis(op.shapes(), shape[axes[k]], starts[k], ends[k], steps[k]);
  }
  return strides;
}

Shape SliceCounts(const std::vector<Stride>& strides) {
  Shape counts;
  for (const Stride& stride : strides) counts.push_back(stride.count);
  return counts;
}

Index Selected(const std::vector<Stride>& strides, Index i) {
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    i[axis] = i[axis] * strides[axis].step + strides[axis].start;
  }
  return i;
}

Status LowerSlice(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const std::vector<Stride> strides, ReadStrides(op, x.shape(), 1));
  return op.Define(0, x.dtype(), SliceCounts(strides),
                   [=](const Index& i) { return x[Selected(strides, i)]; });
}

Status LowerSliceGrad(Lowering& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  FERRITE_ASSIGN(const Shape shape, ShapeFromInput(op, 1, "the shape"));
  FERRITE_ASSIGN(const std::vector<Stride> strides, ReadStrides(op, shape, 2));
  FERRITE_TRY(RequireShape(op, 0, "dY", SliceCounts(strides)));
  const Operand dy = op.Input(0);
  const Operand dx = Stored(op, dy.dtype(), shape, [](const Index&) { return Expr(0); });
  op.Launch(dy.shape(), [=](const Index& i) { dx.Store(Selected(strides, i), dy[i]); });
  return op.SetOutput(0, dx);
}

// Without explicit sizes the parts are equal, except that the last may be smaller.
StatusOr<Shape> SplitSizes(Lowering& op, const Dim& size) {
  const int parts = op.output_count();
  if (op.HasInput(1)) {
    FERRITE_ASSIGN(Shape sizes, op.InputDims(1));
    if (!sizes.empty()) return sizes;
  }
  const int64_t declared = op.attributes().Int("num_outputs", parts);
  if (declared != parts || parts == 0) {
    return Invalid("num_outputs is ", declared, ", but the node has ", parts, " outputs");
  }
  if (op.shapes().Equal(size % parts, 0)) return Shape(parts, size / parts);
  Shape sizes(parts, CeilDiv(size, parts));
  sizes.back() = size - sizes[0] * (parts - 1);
  return sizes;
}

Status LowerSplit(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis"), x.rank()));
  FERRITE_ASSIGN(const Shape sizes, SplitSizes(op, x.size(axis)));
  FERRITE_TRY(RequireSizes(op, sizes, "the sizes of the parts"));
  if (std::ssize(sizes) != op.output_count() ||
      !op.shapes().Equal(std::accumulate(sizes.begin(), sizes.end(), Dim(0)), x.size(axis))) {
    return Invalid("cannot split axis ", axis, " of shape ", op.shapes().Describe(x.shape()),
                   " into ", op.output_count(), " parts of sizes ", op.shapes().Describe(sizes));
  }
  Dim start = 0;
  for (int k = 0; k < op.output_count(); ++k) {
    Shape shape = x.shape();
    shape[axis] = sizes[k];
    FERRITE_TRY(op.Define(k, x.dtype(), shape,
                          [=](const Index& i) { return x[i.With(axis, i[axis] + start)]; }));
    start = start + sizes[k];
  }
  return OkStatus();
}

Status LowerConcat(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, op.input_count()));
  const Operand first = op.Input(0);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis"), first.rank()));
  Shape shape = first.shape();
  shape[axis] = 0;
  std::vector<Operand> parts;
  for (int k = 0; k < op.input_count(); ++k) {
    FERRITE_TRY(RequireSameType(op, {0, k}));
    const Operand part = op.Input(k);
    bool fits = part.rank() == first.rank();
    for (int other = 0; fits && other < first.rank(); ++other) {
      fits = other == axis || op.shapes().Equal(part.size(other), first.size(other));
    }
    if (!fits) {
      return Invalid("cannot join shapes ", op.shapes().Describe(first.shape()), " and ",
                     op.shapes().Describe(part.shape()), " along axis ", axis);
    }
    shape[axis] = shape[axis] + part.size(axis);
    if (part.size(axis) != 0) parts.push_back(part);
  }
  if (parts.size() <= 1) return op.SetOutput(0, parts.empty() ? first : parts[0]);

  const Operand result = op.Scratch(first.dtype(), shape);
  Shape origin(shape.size(), 0);
  for (const Operand& part : parts) {
    Shape window = shape;
    window[axis] = part.size(axis);
    op.Fill(result, origin, window, [part](const Index& i) { return part[i]; });
    origin[axis] = origin[axis] + part.size(axis);
  }
  return op.SetOutput(0, result);
}

Status LowerReverseSequence(Lowering& op) {
  FERRITE_TRY(RequireRankAtLeast(op, 0, 2));
  FERRITE_TRY(RequireInteger(op, 1));
  const Operand x = op.Input(0), lengths = op.Input(1);
  const int64_t batch = op.attributes().Int("batch_axis", 1);
  const int time = batch == 0 ? 1 : 0;
  if (batch != 1 - time || op.attributes().Int("time_axis") != time) {
    return Invalid("one of batch_axis and time_axis must be 0, and the other 1");
  }
  if (!op.shapes().Equal(lengths.shape(), Shape{x.size(1 - time)})) {
    return Invalid("lengths of shape ", op.shapes().Describe(lengths.shape()),
                   " do not fit the input ", op.shapes().Describe(x.shape()));
  }
  const Operand checked = op.Compute(DType::kInt32, lengths.shape(), [=](const Index& i) {
    return CheckedCount(i.body(), lengths[i], x.size(time),
                        "sequence length {value} is not from 0 to {limit}");
  });
  return op.Define(0, [=](const Index& i) {
    const Expr length = Convert(checked[i.At({i[batch]})], kernel::Type::kIndex);
    return x[i.With(time, Select(i[time] < length, length - 1 - i[time], i[time]))];
  });
}

constexpr Operator kSliceOperators[] = {
    {"Concat", LowerConcat}, {"ReverseSequence", LowerReverseSequence}, {"Slice", LowerSlice},
    {"Split", LowerSplit},   {"ai.ferrite.SliceGrad", LowerSliceGrad},
};

}  // namespace

std::span<const Operator> SliceOperators() { return kSliceOperators; }

}  // namespace ferrite::ops
