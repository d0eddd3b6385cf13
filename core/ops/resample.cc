// Resample and its gradient. Both work on one axis at a time, from a table of where it is read.

#include <algorithm>
#include <cmath>

#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// Output position o blends input positions low[o] and low[o] + 1. `low` never decreases.
struct AxisTaps {
  int axis = 0;
  Dim input;
  Dim output;
  Operand low;
  Operand weight;  // Of the second position. Undefined for nearest, which reads only the first.

  Expr Low(const Index& i, const Expr& o) const { return Convert(low[i.At({o})], Type::kIndex); }
};

// Empty when the attribute is omitted.
StatusOr<std::vector<float>> PerAxis(const OpContext& op, const char* name, size_t rank) {
  std::vector<float> values = op.attributes().Floats(name);
  if (op.attributes().Has(name) && values.size() != rank) {
    return Invalid(name, " has ", values.size(), " entries, but there are ", rank, " axes");
  }
  for (float value : values) {
    if (!std::isfinite(value)) return Invalid(name, " must be finite, but holds ", value);
  }
  return values;
}

Expr RoundHalfDown(const Expr& x) { return Ceil(x - 0.5); }
Expr RoundHalfUp(const Expr& x) { return Floor(x) + Convert(x - Floor(x) >= 0.5, x.type()); }

// The axes that change, with those that shrink most first.
StatusOr<std::vector<AxisTaps>> ReadTaps(Lowering& op, const Shape& from, const Shape& to) {
  constexpr Expr (*kRoundings[])(const Expr&) = {RoundHalfDown, RoundHalfUp, kernel::Floor,
                                                 kernel::Ceil};
  ShapeContext& shapes = op.shapes();
  FERRITE_TRY(RequireFloat(op, 0));
  if (from.size() != to.size() ||
      (shapes.Equal(ElementCount(from), 0) && !shapes.Equal(ElementCount(to), 0))) {
    return Invalid("cannot resample ", shapes.Describe(from), " to ", shapes.Describe(to));
  }
  FERRITE_ASSIGN(const int linear, ReadChoice(op, "mode", {"nearest", "linear"}));
  FERRITE_ASSIGN(
      const int rounding,
      ReadChoice(op, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  FERRITE_ASSIGN(const std::vector<float> scales, PerAxis(op, "scales", from.size()));
  FERRITE_ASSIGN(std::vector<float> input_offsets, PerAxis(op, "input_offsets", from.size()));
  FERRITE_ASSIGN(std::vector<float> output_offsets, PerAxis(op, "output_offsets", from.size()));
  input_offsets.resize(from.size(), 0.5f);
  output_offsets.resize(from.size(), -0.5f);

  std::vector<AxisTaps> changed;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    const Dim n = from[axis], size = to[axis];
    const double scale = scales.empty() ? 1 : scales[axis];
    const double before = output_offsets[axis], after = input_offsets[axis];
    if (scale <= 0) return Invalid("scales must be positive, but holds ", scale);
    if (scale == 1 && before + after == 0 && shapes.Equal(n, size)) continue;
    const auto position = [=, by_sizes = scales.empty()](const Index& o) {
      const Expr centre = Convert(o[0], Type::kF64) - before;
      return Clamp((by_sizes ? centre * n / size : centre / scale) - after, 0, n - 1);
    };
    const auto round = linear != 0 ? kernel::Floor : kRoundings[rounding];
    AxisTaps& taps = changed.emplace_back(AxisTaps{axis, n, size});
    taps.low =
        Stored(op, DType::kInt32, {size}, [=](const Index& o) { return round(position(o)); });
    if (linear == 0) continue;
    taps.weight = Stored(op, WorkingType(op.InputType(0).dtype), {size}, [=](const Index& o) {
      const Expr exact = position(o);
      return exact - Floor(exact);
    });
  }
  std::ranges::stable_sort(changed, {}, [&](const AxisTaps& taps) {
    return static_cast<double>(shapes.Sample(taps.output)) /
           static_cast<double>(shapes.Sample(Max(taps.input, 1)));
  });
  return changed;
}

// Makes `value` the output, or zeros if dY or Y is empty.
Status DefineResult(Lowering& op, const Shape& shape, const Operand& value, bool is_empty) {
  return op.Define(0, op.InputType(0).dtype, shape,
                   [=](const Index& i) { return is_empty ? Expr(0) : value[i]; });
}

Operand Blended(Lowering& op, const Operand& x, const AxisTaps& taps) {
  Shape shape = x.shape();
  shape[taps.axis] = taps.output;
  return op.Compute(WorkingType(x.dtype()), shape, [=](const Index& i) {
    const Expr low = taps.Low(i, i[taps.axis]);
    Expr first = x[i.With(taps.axis, low)];
    if (!taps.weight.defined()) return first;
    const Expr second = x[i.With(taps.axis, Min(low + 1, taps.input - 1))];
    const Expr weight = taps.weight[i.At({i[taps.axis]})];
    return Select(weight == 0, first, first * (1 - weight) + second * weight);
  });
}

Status LowerResample(Lowering& op) {
  Operand value = op.Input(0);
  FERRITE_ASSIGN(const Shape shape, ShapeFromInput(op, 1, "the sizes"));
  FERRITE_ASSIGN(const std::vector<AxisTaps> changed, ReadTaps(op, value.shape(), shape));
  for (const AxisTaps& taps : changed) value = Blended(op, value, taps);
  return DefineResult(op, shape, value, op.shapes().Equal(ElementCount(shape), 0));
}

// For each input position and for the end, the first output whose `low` is not before it.
Operand FirstReaders(Lowering& op, const AxisTaps& taps) {
  return Stored(op, DType::kInt32, {taps.input + 1}, [=](const Index& i) {
    const auto halve = [&](const Expr&, const Body::Values& range) {
      i.body().BreakIf(range[0] >= range[1]);
      const Expr middle = range[0] + ((range[1] - range[0]) >> 1);
      const Expr is_before = taps.Low(i, middle) < i[0];
      return Body::Values{Select(is_before, middle + 1, range[0]),
                          Select(is_before, range[1], middle)};
    };
    return i.body().Fold(CeilLog2(taps.output + 1), {Dim(0), taps.output}, halve)[0];
  });
}

Operand Unblended(Lowering& op, const Operand& dy, const AxisTaps& taps) {
  const Operand first_readers = FirstReaders(op, taps);
  Shape shape = dy.shape();
  shape[taps.axis] = taps.input;
  return op.Compute(WorkingType(dy.dtype()), shape, [=](const Index& i) {
    const auto first_reader = [&](const Expr& position) {
      return Convert(first_readers[i.At({position})], Type::kIndex);
    };
    const Expr& position = i[taps.axis];
    const Expr begin = first_reader(taps.weight.defined() ? Max(position - 1, 0) : position);
    return i.body().Sum(first_reader(position + 1) - begin, [&](const Expr& k) {
      Expr term = dy[i.With(taps.axis, begin + k)];
      if (!taps.weight.defined()) return term;
      const Expr second = taps.weight[i.At({begin + k})];
      const Expr weight = Select(taps.Low(i, begin + k) == position, 1 - second, second);
      return Select(weight == 0, 0, term * weight);
    });
  });
}

Status LowerResampleGrad(Lowering& op) {
  Operand value = op.Input(0);
  const bool is_empty = op.shapes().Equal(ElementCount(value.shape()), 0);
  FERRITE_ASSIGN(const Shape shape, ShapeFromInput(op, 1, "the shape"));
  FERRITE_ASSIGN(std::vector<AxisTaps> changed, ReadTaps(op, shape, value.shape()));
  std::ranges::reverse(changed);
  for (const AxisTaps& taps : changed) value = Unblended(op, value, taps);
  return DefineResult(op, shape, value, is_empty);
}

constexpr Operator kResampleOperators[] = {
    {"ai.ferrite.Resample", LowerResample},
    {"ai.ferrite.ResampleGrad", LowerResampleGrad},
};

}  // namespace

std::span<const Operator> ResampleOperators() { return kResampleOperators; }

}  // namespace ferrite::ops
