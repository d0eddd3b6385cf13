#include "core/ops/statistics.h"

#include <utility>

#include "core/ops/reducing.h"

namespace ferrite::ops {

using kernel::Op;

Operand Average(Lowering& op, const Operand& x, const std::vector<int>& axes, ElementFunction term,
                const std::function<Expr(const Expr&)>& finish) {
  Dim count = 1;
  for (int axis : axes) count = count * x.size(axis);
  return Reduced(op, {Op::kAdd, WorkingType(x.dtype()), x.shape(), axes, std::move(term),
                      [=](const Expr& sum) { return finish ? finish(sum / count) : sum / count; }});
}

Operand Mean(Lowering& op, const Operand& x, const std::vector<int>& axes) {
  return Average(op, x, axes, [=](const Index& i) { return x[i]; });
}

// A second pass over the data, because E[x^2] - E[x]^2 cancels when the mean is large.
Operand Variance(Lowering& op, const Operand& x, const Operand& mean, const std::vector<int>& axes,
                 const std::function<Expr(const Expr&)>& finish) {
  auto square = [=](const Index& i) {
    Expr deviation = x[i] - mean[Collapsed(i, axes)];
    return deviation * deviation;
  };
  return Average(op, x, axes, square, finish);
}

}  // namespace ferrite::ops
