// The operators of ai.ferrite that reduce or normalise groups: the elements that differ only along
// some axes.

#include <algorithm>
#include <cmath>

#include "core/kernel/math.h"
#include "core/ops/expansion.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"
#include "core/ops/statistics.h"

namespace ferrite::ops {
namespace {

using kernel::Op;

// Ascending, and all of them by default.
StatusOr<std::vector<int>> ReadGroupedAxes(const OpContext& op) {
  const int rank = op.InputType(0).rank();
  if (!op.attributes().Has("axes")) return AxisRange(0, rank);
  FERRITE_ASSIGN(std::vector<int> axes, NormaliseAxes(op.attributes().Ints("axes"), rank));
  std::ranges::sort(axes);
  return axes;
}

Shape ReducedShape(const OpContext& op, const std::vector<int>& axes) {
  const bool keep = op.attributes().Int("keepdims", 1) != 0;
  Shape shape;
  for (int axis = 0; axis < op.InputType(0).rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) {
      shape.push_back(op.InputType(0).shape[axis]);
    } else if (keep) {
      shape.emplace_back(1);
    }
  }
  return shape;
}

// Input 0 with each group along one axis, which is where the first of the group's was.
struct Merged {
  ValueId value;
  int64_t axis = 0;
  Dim size = 1;
  std::vector<int64_t> order;  // The transposition that brought the axes together,
  Shape transposed;            // and its result's shape.
};

Merged MergeAxes(Expansion& op, const std::vector<int>& axes) {
  const Shape shape = op.InputType(0).shape;
  Merged merged = {.axis = axes.empty() ? 0 : axes[0]};
  Shape target;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::binary_search(axes, axis)) {
      merged.size = merged.size * shape[axis];
    } else {
      merged.order.push_back(axis);
      target.push_back(shape[axis]);
    }
  }
  merged.order.insert(merged.order.begin() + merged.axis, axes.begin(), axes.end());
  target.insert(target.begin() + merged.axis, merged.size);
  for (int64_t axis : merged.order) merged.transposed.push_back(shape[axis]);
  merged.value = Reshaped(op, Permuted(op, op.Input(0), merged.order), target);
  return merged;
}

Status ExpandAxesSoftmax(Expansion& op) {
  constexpr const char* kStandard[] = {"Softmax", "LogSoftmax", "Hardmax"};
  FERRITE_ASSIGN(const int mode, ReadChoice(op, "mode", {"softmax", "log_softmax", "hardmax"}));
  FERRITE_ASSIGN(const std::vector<int> axes, ReadGroupedAxes(op));
  const Merged x = MergeAxes(op, axes);
  std::vector<int64_t> back(x.order.size());
  for (int axis = 0; axis < std::ssize(back); ++axis) back[x.order[axis]] = axis;
  const ValueId y = op.Emit(kStandard[mode], {x.value}, {{"axis", x.axis}});
  op.SetOutput(0, Permuted(op, Reshaped(op, y, x.transposed), back));
  return OkStatus();
}

Status ExpandArgReduce(Expansion& op) {
  FERRITE_ASSIGN(const int mode, ReadChoice(op, "mode", {"max", "min"}));
  FERRITE_ASSIGN(const std::vector<int> axes, ReadGroupedAxes(op));
  const Merged x = MergeAxes(op, axes);
  if (op.shapes().Equal(x.size, 0)) {
    return Invalid("the groups of the input ", op.shapes().Describe(op.InputType(0).shape),
                   " are empty, so they have no extreme");
  }
  const ValueId position =
      op.Emit(mode == 0 ? "ArgMax" : "ArgMin", {x.value},
              {{"axis", x.axis}, {"select_last_index", op.attributes().Int("select_last_index")}});
  op.SetOutput(0, Reshaped(op, position, ReducedShape(op, axes)));
  return OkStatus();
}

// `x` is not negative.
Expr Power(const Expr& x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  return exponent == 0.5 ? Sqrt(x) : Pow(x, Convert(exponent, x.type()));
}

Status LowerReduceLp(Lowering& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_ASSIGN(const std::vector<int> axes, ReadGroupedAxes(op));
  FERRITE_ASSIGN(const int mode, ReadChoice(op, "epsilon_mode", {"add", "max"}));
  const double p = op.attributes().Float("p", 2);
  if (!std::isfinite(p) || p < 1) return Invalid("p must be finite and at least 1, but is ", p);
  const double epsilon = op.attributes().Float("epsilon");
  const double root = op.attributes().Int("root", 1) != 0 ? 1 / p : 1;
  const Operand x = op.Input(0);
  const auto term = [=](const Index& i) { return Power(Abs(x[i]), p); };
  const auto finish = [=](const Expr& sum) {
    return Power(mode == 0 ? sum + epsilon : Max(sum, epsilon), root);
  };
  const Operand norm =
      Reduced(op, {Op::kAdd, WorkingType(x.dtype()), x.shape(), axes, term, finish})
          .Reshaped(ReducedShape(op, axes));
  return op.Define(0, x.dtype(), norm.shape(), [=](const Index& i) { return norm[i]; });
}

// Makes `value`, of the working type, output k with the type of input 0.
Status DefineRounded(Lowering& op, int k, const Operand& value) {
  if (!op.HasOutput(k)) return OkStatus();
  return op.Define(k, op.InputType(0).dtype, value.shape(),
                   [=](const Index& i) { return value[i]; });
}

Operand InverseDeviation(Lowering& op, const Operand& variance) {
  const double epsilon = op.attributes().Float("epsilon", 1e-5f);
  return op.Compute(WorkingType(variance.dtype()), variance.shape(),
                    [=](const Index& i) { return 1 / Sqrt(variance[i] + epsilon); });
}

Status LowerNormalize(Lowering& op) {
  FERRITE_TRY(RequireOneFloatType(op));
  FERRITE_ASSIGN(const std::vector<int> axes, ReadGroupedAxes(op));
  const Operand x = op.Input(0);
  const auto spread = [&](int k) {
    return op.HasInput(k) ? op.Input(k).BroadcastTo(x.shape()) : Operand();
  };
  const Operand scale = spread(1), bias = spread(2), addend = spread(3);
  const Operand mean = Mean(op, x, axes);
  const Operand variance = Variance(op, x, mean, axes);
  const bool divides = op.attributes().Int("normalize_variance", 1) != 0;
  const Operand inverse = divides ? InverseDeviation(op, variance) : Operand();
  FERRITE_TRY(DefineRounded(op, 1, mean));
  FERRITE_TRY(DefineRounded(op, 2, variance));
  return op.Define(0, [=](const Index& i) {
    const Index group = Collapsed(i, axes);
    Expr y = x[i] - mean[group];
    if (inverse.defined()) y = y * inverse[group];
    if (scale.defined()) y = y * scale[i];
    if (bias.defined()) y = y + bias[i];
    return addend.defined() ? y + addend[i] : y;
  });
}

// The shape of the parameters at the rank of X.
StatusOr<Shape> ParameterShape(const OpContext& op) {
  const Shape& data = op.InputType(1).shape;
  const Shape& given = op.InputType(2).shape;
  FERRITE_TRY(RequireShape(op, 3, "mean", given));
  FERRITE_TRY(RequireShape(op, 4, "var", given));
  Shape shape = given;
  if (given.size() == 1 && data.size() > 1) {
    FERRITE_TRY(RequireShape(op, 2, "scale", {data[1]}));
    shape.assign(data.size(), 1);
    shape[1] = given[0];
  }
  bool fits = shape.size() == data.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = op.shapes().Equal(shape[axis], 1) || op.shapes().Equal(shape[axis], data[axis]);
  }
  if (fits) return shape;
  return Invalid("parameters of shape ", op.shapes().Describe(given), " do not fit X of shape ",
                 op.shapes().Describe(data));
}

Status LowerBatchNormalizationGrad(Lowering& op) {
  FERRITE_TRY(RequireOneFloatType(op));
  const Operand dy = op.Input(0), x = op.Input(1);
  FERRITE_TRY(RequireShape(op, 0, "dY", x.shape()));
  FERRITE_ASSIGN(const Shape shape, ParameterShape(op));
  std::vector<int> axes = AxisRange(0, x.rank());
  std::erase_if(axes, [&](int axis) { return !op.shapes().Equal(shape[axis], 1); });
  Dim count = 1;
  for (int axis : axes) count = count * x.size(axis);

  const Operand scale = op.Input(2).Reshaped(shape), mean = op.Input(3).Reshaped(shape);
  const Operand inverse = InverseDeviation(op, op.Input(4).Reshaped(shape));
  const auto normal = [=](const Index& i) {
    const Index group = Collapsed(i, axes);
    return (x[i] - mean[group]) * inverse[group];
  };
  const auto total = [&](ElementFunction term) {
    return Reduced(op, {Op::kAdd, inverse.dtype(), x.shape(), axes, std::move(term)});
  };
  const Operand d_scale = total([=](const Index& i) { return dy[i] * normal(i); });
  const Operand d_bias = total([=](const Index& i) { return dy[i]; });
  FERRITE_TRY(DefineRounded(op, 1, d_scale.Reshaped(op.InputType(2).shape)));
  FERRITE_TRY(DefineRounded(op, 2, d_bias.Reshaped(op.InputType(2).shape)));
  const bool training = op.attributes().Int("training_mode") != 0;
  return op.Define(0, [=](const Index& i) {
    const Index group = Collapsed(i, axes);
    Expr change = dy[i];
    if (training) change = change - d_bias[group] / count - normal(i) * (d_scale[group] / count);
    return scale[group] * inverse[group] * change;
  });
}

constexpr Operator kGroupOperators[] = {
    {"ai.ferrite.ArgReduce", nullptr, ExpandArgReduce},
    {"ai.ferrite.AxesSoftmax", nullptr, ExpandAxesSoftmax},
    {"ai.ferrite.BatchNormalizationGrad", LowerBatchNormalizationGrad},
    {"ai.ferrite.Normalize", LowerNormalize},
    {"ai.ferrite.ReduceLp", LowerReduceLp},
};

}  // namespace

std::span<const Operator> GroupOperators() { return kGroupOperators; }

}  // namespace ferrite::ops
