// Local response normalisation within a channel, and the gradient of both kinds.

#include <cmath>

#include "core/kernel/math.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

// For each element, the sum from `back` before it to `ahead` after it on each of `axes`.
Operand WindowSums(Lowering& op, Operand terms, const std::vector<int>& axes, int64_t back,
                   int64_t ahead) {
  for (int axis : axes) {
    const Dim last = Max(terms.size(axis) - 1, 0);
    const Dim before = Min(back, last), after = Min(ahead, last);
    terms = op.Compute(terms.dtype(), terms.shape(), [=](const Index& i) {
      return i.body().Sum(before + after + 1, [&](const Expr& k) {
        const Expr position = i[axis] + k - before;
        return Select(position >= 0 && position <= last,
                      terms[i.With(axis, Clamp(position, 0, last))], 0);
      });
    });
  }
  return terms;
}

struct Response {
  std::vector<int> axes;
  int64_t back = 0;
  int64_t ahead = 0;
  double weight = 0;  // Of each square.
  double beta = 0;
  Operand base;  // X is scaled by base^-beta.

  Expr Factor(const Index& i) const { return Pow(base[i], Convert(-beta, base.compute_type())); }
};

StatusOr<Response> ReadResponse(Lowering& op, int input, bool spatial) {
  FERRITE_TRY(RequireOneFloatType(op));
  FERRITE_TRY(RequireRankAtLeast(op, input, spatial ? 3 : 2));
  const int64_t size = op.attributes().Int("size");
  if (size < 1 || size > ShapeContext::kMaxSymbol)
    return Invalid("size ", size, " is out of range");
  const Operand x = op.Input(input);
  Response r = {spatial ? AxisRange(2, x.rank()) : AxisRange(1, 2), (size - 1) / 2, size / 2};
  r.weight = op.attributes().Float("alpha", 1e-4f) / std::pow(size, r.axes.size());
  r.beta = op.attributes().Float("beta", 0.75f);
  const DType dtype = WorkingType(x.dtype());
  const Operand squares = op.Compute(dtype, x.shape(), [=](const Index& i) { return x[i] * x[i]; });
  const Operand sums = WindowSums(op, squares, r.axes, r.back, r.ahead);
  const double bias = op.attributes().Float("bias", 1);
  r.base = op.Compute(dtype, x.shape(),
                      [=, weight = r.weight](const Index& i) { return sums[i] * weight + bias; });
  return r;
}

Status LowerSpatialLrn(Lowering& op) {
  FERRITE_ASSIGN(const Response r, ReadResponse(op, 0, /*spatial=*/true));
  return op.Define(0, [r, x = op.Input(0)](const Index& i) { return x[i] * r.Factor(i); });
}

// The windows that hold an element lie in that element's mirrored window.
Status LowerLrnGrad(Lowering& op) {
  const Operand dy = op.Input(0), x = op.Input(1);
  FERRITE_TRY(RequireShape(op, 0, "dY", x.shape()));
  FERRITE_ASSIGN(const Response r, ReadResponse(op, 1, op.attributes().Int("spatial") != 0));
  const Operand direct =
      op.Compute(r.base.dtype(), x.shape(), [=](const Index& i) { return dy[i] * r.Factor(i); });
  const Operand pull = op.Compute(r.base.dtype(), x.shape(),
                                  [=](const Index& i) { return direct[i] * x[i] / r.base[i]; });
  const Operand pulls = WindowSums(op, pull, r.axes, r.ahead, r.back);
  return op.Define(
      0, [=](const Index& i) { return direct[i] - x[i] * pulls[i] * (2 * r.weight * r.beta); });
}

constexpr Operator kLocalResponseOperators[] = {
    {"ai.ferrite.LRNGrad", LowerLrnGrad},
    {"ai.ferrite.SpatialLRN", LowerSpatialLrn},
};

}  // namespace

std::span<const Operator> LocalResponseOperators() { return kLocalResponseOperators; }

}  // namespace ferrite::ops
