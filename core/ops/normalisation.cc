// Operators that scale a tensor by its own statistics.

#include "core/kernel/math.h"
#include "core/ops/expansion.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/statistics.h"

namespace ferrite::ops {
namespace {

using kernel::Op;

// The first `count` inputs are present, and every input is of floats.
Status RequireFloats(const OpContext& op, int count) {
  FERRITE_TRY(RequireInputs(op, count));
  for (int k = 0; k < op.input_count(); ++k) FERRITE_TRY(RequireFloat(op, k));
  return OkStatus();
}

// The axis of an operator that normalises floats along one.
StatusOr<int> NormalisedAxis(const OpContext& op, int input_count = 1) {
  FERRITE_TRY(RequireFloats(op, input_count));
  return op.Axis(op.attributes().Int("axis", -1), op.InputType(0).rank());
}

double Epsilon(const OpContext& op) { return op.attributes().Float("epsilon", 1e-5f); }

Status LowerSoftmax(Lowering& op) {
  FERRITE_ASSIGN(int axis, NormalisedAxis(op));
  Operand x = op.Input(0);
  return op.SetOutput(0, Softmax(op, x, axis, x.dtype()));
}

// The largest element's term, which is 1, stays out of the sum, so that Log1p keeps the
// log-probabilities that are close to 0.
Status LowerLogSoftmax(Lowering& op) {
  FERRITE_ASSIGN(int axis, NormalisedAxis(op));
  Operand x = op.Input(0);
  Operand largest = Extreme(op, Op::kMax, x, {axis});
  auto shifted = [=](const Index& i) { return x[i] - largest[i.With(axis, 0)]; };
  auto is_largest = [=](const Index& i) { return x[i] == largest[i.With(axis, 0)]; };
  Operand ties = Reduced(op, {Op::kAdd, largest.dtype(), x.shape(), {axis}, is_largest});
  Operand smaller = Reduced(op, {Op::kAdd, largest.dtype(), x.shape(), {axis}, [=](const Index& i) {
                                   return Select(is_largest(i), 0, Exp(shifted(i)));
                                 }});
  Operand normaliser = op.Compute(largest.dtype(), largest.shape(), [=](const Index& i) {
    return Log1p(smaller[i] + (ties[i] - 1));
  });
  return op.Define(0, [=](const Index& i) { return shifted(i) - normaliser[i.With(axis, 0)]; });
}

Status LowerHardmax(Lowering& op) {
  FERRITE_ASSIGN(int axis, NormalisedAxis(op));
  Operand x = op.Input(0);
  Operand first = PositionOf(op, Extreme(op, Op::kMax, x, {axis}), x, axis, /*last=*/false);
  return op.Define(0, [=](const Index& i) { return first[i.With(axis, 0)] == i[axis]; });
}

Status LowerLayerNormalization(Lowering& op) {
  FERRITE_ASSIGN(int axis, NormalisedAxis(op, 2));
  FERRITE_TRY(RequireSameType(op, {0, 1, 2}));
  Operand x = op.Input(0);
  Operand scale = op.Input(1).BroadcastTo(x.shape());
  Operand bias = op.HasInput(2) ? op.Input(2).BroadcastTo(x.shape()) : Operand();
  std::optional<DType> stash = DTypeFromOnnx(op.attributes().Int("stash_type", 1));
  if (!stash || !IsFloat(*stash)) {
    return Invalid("stash_type ", op.attributes().Int("stash_type"), " is not a float type");
  }

  std::vector<int> axes = AxisRange(axis, x.rank());
  Operand mean = Mean(op, x, axes);
  Operand inverse = Variance(op, x, mean, axes, [epsilon = Epsilon(op)](const Expr& variance) {
    return 1 / Sqrt(variance + epsilon);
  });
  FERRITE_TRY(op.Define(1, *stash, mean.shape(), [=](const Index& i) { return mean[i]; }));
  FERRITE_TRY(op.Define(2, *stash, mean.shape(), [=](const Index& i) { return inverse[i]; }));
  return op.Define(0, [=](const Index& i) {
    Index row = Collapsed(i, axes);
    Expr normal = (x[i] - mean[row]) * inverse[row];
    return bias.defined() ? MulAdd(normal, scale[i], bias[i]) : normal * scale[i];
  });
}

Status LowerRmsNormalization(Lowering& op) {
  FERRITE_ASSIGN(int axis, NormalisedAxis(op, 2));
  Operand x = op.Input(0);
  Operand scale = op.Input(1).BroadcastTo(x.shape());
  std::vector<int> axes = AxisRange(axis, x.rank());
  Operand inverse = Average(
      op, x, axes, [=](const Index& i) { return x[i] * x[i]; },
      [epsilon = Epsilon(op)](const Expr& square) { return 1 / Sqrt(square + epsilon); });
  return op.Define(0, scale.dtype(), x.shape(), [=](const Index& i) {
    return Convert(x[i] * inverse[Collapsed(i, axes)], scale.compute_type()) * scale[i];
  });
}

// Inputs 1 to `last` hold one value for each of the `channels`.
Status RequirePerChannel(const OpContext& op, int last, const Dim& channels) {
  for (int k = 1; k <= last; ++k) {
    const Shape& shape = op.InputType(k).shape;
    if (shape.size() != 1 || !op.shapes().Equal(shape[0], channels)) {
      return Invalid("input ", k, " has shape ", op.shapes().Describe(shape), ", but there are ",
                     op.shapes().Sample(channels), " channels");
    }
  }
  return OkStatus();
}

// Normalises each run of `group_size` channels. The statistics are spread back over the channels,
// so that the pass over the data never divides a channel number.
Status NormaliseGroups(Lowering& op, const Dim& groups, const Dim& group_size) {
  Operand x = op.Input(0), scale = op.Input(1), bias = op.Input(2);
  FERRITE_TRY(RequireSameType(op, {0, 1, 2}));
  FERRITE_TRY(RequirePerChannel(op, 2, x.size(1)));
  std::vector<int> axes = AxisRange(2, x.rank());

  auto group_average = [&](const Operand& by_channel) {
    if (group_size == 1) return by_channel;
    Operand by_group = op.Compute(by_channel.dtype(), {x.size(0), groups}, [=](const Index& i) {
      Expr sum = i.body().Sum(group_size, [&](const Expr& member) {
        std::vector<Expr> at = {i[0], i[1] * group_size + member};
        at.resize(x.rank(), Expr(0));
        return by_channel[i.At(at)];
      });
      return sum / group_size;
    });
    return Stored(op, by_channel.dtype(), by_channel.shape(), [=](const Index& i) {
      return by_group[i.At({i[0], i[1] / group_size})];
    });
  };
  // A convolution leaves its channels innermost, and the one axis of a signal may be long.
  auto average = [&, count = ElementCount(SubShape(x.shape(), 2, x.rank()))](ElementFunction term) {
    return group_average(Reduced(op, {Op::kAdd, WorkingType(x.dtype()), x.shape(), axes,
                                      std::move(term), [=](const Expr& sum) { return sum / count; },
                                      /*fine_blocks=*/axes.size() == 1}));
  };
  Operand mean = average([=](const Index& i) { return x[i]; });
  Operand variance = average([=](const Index& i) {
    Expr deviation = x[i] - mean[Collapsed(i, axes)];
    return deviation * deviation;
  });
  Operand factor =
      Stored(op, mean.dtype(), mean.shape(), [=, epsilon = Epsilon(op)](const Index& i) {
        return scale[i.At({i[1]})] / Sqrt(variance[i] + epsilon);
      });
  return op.Define(0, [=](const Index& i) {
    Index channel = Collapsed(i, axes);
    return MulAdd(x[i] - mean[channel], factor[channel], bias[i.At({i[1]})]);
  });
}

Status LowerInstanceNormalization(Lowering& op) {
  FERRITE_TRY(RequireFloats(op, 3));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 2));
  return NormaliseGroups(op, op.InputType(0).shape[1], 1);
}

Status LowerGroupNormalization(Lowering& op) {
  FERRITE_TRY(RequireFloats(op, 3));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 2));
  Dim channels = op.InputType(0).shape[1];
  int64_t groups = op.attributes().Int("num_groups");
  if (groups < 1 || !op.shapes().Equal(channels % groups, 0)) {
    return Invalid(op.shapes().Sample(channels), " channels do not divide into ", groups,
                   " groups");
  }
  return NormaliseGroups(op, groups, channels / groups);
}

// Dividing by the largest magnitude first keeps the sum from overflowing or vanishing.
Status LowerLpNormalization(Lowering& op) {
  FERRITE_ASSIGN(int axis, NormalisedAxis(op));
  int64_t p = op.attributes().Int("p", 2);
  if (p != 1 && p != 2) return Invalid("p must be 1 or 2, not ", p);
  Operand x = op.Input(0);
  DType dtype = WorkingType(x.dtype());
  Operand unit =
      Reduced(op, {Op::kMax,
                   dtype,
                   x.shape(),
                   {axis},
                   [=](const Index& i) { return Abs(x[i]); },
                   [](const Expr& most) { return Select(most > 0 && !IsInf(most), most, 1); }});
  auto scaled = [=](const Index& i) { return x[i] / unit[i.With(axis, 0)]; };
  auto power = [=](const Index& i) {
    Expr value = scaled(i);
    return p == 1 ? Abs(value) : value * value;
  };
  auto invert = [=](const Expr& sum) {
    return Select(sum == 0, 0, 1 / (p == 1 ? sum : Sqrt(sum)));
  };
  Operand inverse = Reduced(op, {Op::kAdd, dtype, x.shape(), {axis}, power, invert});
  return op.Define(0, [=](const Index& i) { return scaled(i) * inverse[i.With(axis, 0)]; });
}

Status LowerMeanVarianceNormalization(Lowering& op) {
  FERRITE_TRY(RequireFloats(op, 1));
  Operand x = op.Input(0);
  FERRITE_ASSIGN(std::vector<int> axes,
                 NormaliseAxes(op.attributes().Ints("axes", {0, 2, 3}), x.rank()));
  if (axes.empty()) axes = AxisRange(0, x.rank());
  double epsilon = op.attributes().Float("epsilon", 1e-9f);
  Operand mean = Mean(op, x, axes);
  Operand inverse = Variance(op, x, mean, axes,
                             [=](const Expr& variance) { return 1 / (Sqrt(variance) + epsilon); });
  return op.Define(0, [=](const Index& i) {
    Index row = Collapsed(i, axes);
    return (x[i] - mean[row]) * inverse[row];
  });
}

Status LowerLrn(Lowering& op) {
  FERRITE_TRY(RequireFloats(op, 1));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 2));
  int64_t size = op.attributes().Int("size");
  if (size < 1 || size > ShapeContext::kMaxSymbol)
    return Invalid("size ", size, " is out of range");
  double alpha = op.attributes().Float("alpha", 1e-4f) / static_cast<double>(size);
  double beta = op.attributes().Float("beta", 0.75f);
  double bias = op.attributes().Float("bias", 1);
  Operand x = op.Input(0);
  // A window wider than the tensor adds only zeros.
  const int64_t reach = std::max<int64_t>(x.size(1).UpperBound() - 1, 0);
  const int64_t back = std::min((size - 1) / 2, reach), ahead = std::min(size / 2, reach);
  return op.Define(0, [=](const Index& i) {
    Expr squares = i.body().Sum(back + ahead + 1, [&](const Expr& k) {
      Expr channel = i[1] + k - back;
      Expr value = x[i.With(1, Min(Max(channel, 0), x.size(1) - 1))];
      return Select(channel >= 0 && channel < x.size(1), value * value, 0);
    });
    Expr base = squares * alpha + bias;
    // Nearly every model has the default exponent, which two roots give cheaply.
    if (beta == 0.75) return x[i] / (Sqrt(base) * Sqrt(Sqrt(base)));
    return x[i] * Pow(base, Convert(-beta, base.type()));
  });
}

Status CheckBatchNormalization(const OpContext& op) {
  FERRITE_TRY(RequireFloats(op, 5));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 1));
  const Shape& shape = op.InputType(0).shape;
  return RequirePerChannel(op, 4, shape.size() > 1 ? shape[1] : 1);
}

// With stored statistics it is X * factor + offset, where both fold to constants.
Status ExpandBatchNormalization(Expansion& op) {
  FERRITE_TRY(CheckBatchNormalization(op));
  if (op.attributes().Int("training_mode") != 0) return OkStatus();
  if (op.HasOutput(1) || op.HasOutput(2)) {
    return Invalid("the running statistics are outputs only when training_mode is 1");
  }
  DType dtype = op.InputType(0).dtype;
  DType working = WorkingType(dtype);
  std::vector<int64_t> unit_axes;
  for (int axis = 0; axis < op.InputType(0).rank(); ++axis) {
    if (axis != 1) unit_axes.push_back(axis);
  }
  auto cast = [&](ValueId value, DType from, DType to) {
    return from == to ? value : op.Emit("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
  };
  auto parameter = [&](int k) { return cast(op.Input(k), op.InputType(k).dtype, working); };
  auto per_channel = [&, is_vector = op.InputType(0).rank() == 1](ValueId value) {
    value = cast(value, working, dtype);
    return is_vector ? value : op.Emit("Unsqueeze", {value, op.Ints(unit_axes)});
  };
  ValueId variance = op.Emit("Add", {parameter(4), op.Scalar(working, Epsilon(op))});
  ValueId factor = op.Emit("Div", {parameter(1), op.Emit("Sqrt", {variance})});
  ValueId offset = op.Emit("Sub", {parameter(2), op.Emit("Mul", {parameter(3), factor})});
  ValueId scaled = op.Emit("Mul", {op.Input(0), per_channel(factor)});
  op.SetOutput(0, op.Emit("Add", {scaled, per_channel(offset)}));
  return OkStatus();
}

// In training mode the statistics are those of the batch.
Status LowerBatchNormalization(Lowering& op) {
  FERRITE_TRY(CheckBatchNormalization(op));
  Operand x = op.Input(0), scale = op.Input(1), bias = op.Input(2);
  std::vector<int> axes = AxisRange(0, x.rank());
  std::erase(axes, 1);
  Operand mean = Mean(op, x, axes);
  Operand variance = Variance(op, x, mean, axes);

  double momentum = op.attributes().Float("momentum", 0.9f);
  for (int k : {1, 2}) {
    Operand running = op.Input(k + 2);
    Operand current = (k == 1 ? mean : variance).Reshaped(running.shape());
    FERRITE_TRY(op.Define(k, running.dtype(), running.shape(), [=](const Index& i) {
      return running[i] * momentum + Convert(current[i], running.compute_type()) * (1 - momentum);
    }));
  }
  return op.Define(0, [=, epsilon = Epsilon(op)](const Index& i) {
    Index row = Collapsed(i, axes);
    Index channel = i.At({x.rank() > 1 ? i[1] : Expr(0)});
    Expr factor = Convert(scale[channel], x.compute_type()) / Sqrt(variance[row] + epsilon);
    return MulAdd(x[i] - mean[row], factor, Convert(bias[channel], x.compute_type()));
  });
}

constexpr Operator kNormalisationOperators[] = {
    {"BatchNormalization", LowerBatchNormalization, ExpandBatchNormalization},
    {"GroupNormalization", LowerGroupNormalization},
    {"Hardmax", LowerHardmax},
    {"InstanceNormalization", LowerInstanceNormalization},
    {"LRN", LowerLrn},
    {"LayerNormalization", LowerLayerNormalization},
    {"LogSoftmax", LowerLogSoftmax},
    {"LpNormalization", LowerLpNormalization},
    {"MeanVarianceNormalization", LowerMeanVarianceNormalization},
    {"RMSNormalization", LowerRmsNormalization},
    {"Softmax", LowerSoftmax},
};

}  // namespace

std::span<const Operator> NormalisationOperators() { return kNormalisationOperators; }

}  // namespace ferrite::ops
