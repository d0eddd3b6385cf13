// The gradients of pools. Each element gathers from the windows that hold it, so nothing scatters.

#include "core/ops/expansion.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/window.h"

namespace ferrite::ops {
namespace {

// The window of the forward pool over `shape`, whose output must match dY.
StatusOr<Window> ForwardWindow(const OpContext& op, const Shape& shape) {
  FERRITE_TRY(RequireFloat(op, 0));
  if (shape.size() < 3) {
    return Invalid("the forward input must have at least rank 3, but has shape ",
                   op.shapes().Describe(shape));
  }
  FERRITE_ASSIGN(Window window, SlidingWindow(op, op.attributes().Ints("kernel_shape"), shape));
  FERRITE_TRY(RequireShape(op, 0, "dY", OutputShape(window, shape[0], shape[1])));
  return window;
}

// Sums `term` over the output positions whose windows hold input position `i`. The spatial axes of
// `i` before number `k` are output positions already.
Expr SumOverWindows(const Index& i, const Window& window, const ElementFunction& term, int k = 0) {
  if (k == std::ssize(window)) return term(i);
  const WindowAxis& axis = window[k];
  const Expr padded = i[k + 2] + axis.pad_begin;
  // Try each tap, or each window that spans the position, whichever are fewer.
  const bool by_tap = axis.dilation > axis.stride;
  const Dim count = by_tap ? axis.kernel : Min(CeilDiv(axis.extent(), axis.stride), axis.output);
  return i.body().Sum(count, [&](const Expr& n) {
    const Expr number = by_tap ? (padded - n * axis.dilation) / axis.stride
                               : Min(padded / axis.stride, axis.output - 1) - n;
    const Expr offset = padded - number * axis.stride;
    const Expr holds = by_tap ? offset == n * axis.dilation
                              : offset < axis.extent() && offset % axis.dilation == 0;
    const Index nearest = i.With(k + 2, Clamp(number, 0, axis.output - 1));
    return Select(holds && number >= 0 && number < axis.output,
                  SumOverWindows(nearest, window, term, k + 1), 0);
  });
}

Status LowerAveragePoolGrad(Lowering& op) {
  FERRITE_ASSIGN(const Shape shape, ShapeFromInput(op, 1, "the shape"));
  FERRITE_ASSIGN(const Window window, ForwardWindow(op, shape));
  const Operand dy = op.Input(0);
  const bool count_padding = op.attributes().Int("count_include_pad") != 0;
  const Operand share = op.Compute(WorkingType(dy.dtype()), dy.shape(), [=](const Index& i) {
    Expr count = Convert(1, dy.compute_type());
    for (size_t k = 0; k < window.size(); ++k) {
      count = count * (count_padding ? Expr(window[k].kernel)
                                     : TapsBetween(window[k], i[k + 2], 0, window[k].input));
    }
    return dy[i] / Max(count, 1);
  });
  return op.Define(0, dy.dtype(), shape, [=](const Index& i) {
    return SumOverWindows(i, window, [&](const Index& at) { return share[at]; });
  });
}

Status ExpandMaxPoolGrad(Expansion& op) {
  FERRITE_TRY(RequireOneFloatType(op));
  const ValueId winners = op.EmitMany("MaxPool", {op.Input(1)}, 2, op.attributes())[1];
  op.SetOutput(
      0, op.Emit("ferrite.RouteToMaxima", {op.Input(0), op.Input(1), winners}, op.attributes()));
  return OkStatus();
}

// ferrite.RouteToMaxima(dY, X, indices) is MaxPoolGrad, given the second output of MaxPool.
Status LowerRouteToMaxima(Lowering& op) {
  const Shape shape = op.InputType(1).shape;
  FERRITE_ASSIGN(const Window window, ForwardWindow(op, shape));
  const Operand dy = op.Input(0), winners = op.Input(2);
  return op.Define(0, dy.dtype(), shape, [=](const Index& i) {
    return SumOverWindows(i, window, [&](const Index& at) {
      const Expr wins = Convert(winners[at], kernel::Type::kIndex) == Flatten(i, shape);
      return Select(wins, dy[at], 0);
    });
  });
}

constexpr Operator kPoolingGradientOperators[] = {
    {"ai.ferrite.AveragePoolGrad", LowerAveragePoolGrad},
    {"ai.ferrite.MaxPoolGrad", nullptr, ExpandMaxPoolGrad},
    {"ferrite.RouteToMaxima", LowerRouteToMaxima},
};

}  // namespace

std::span<const Operator> PoolingGradientOperators() { return kPoolingGradientOperators; }

}  // namespace ferrite::ops
