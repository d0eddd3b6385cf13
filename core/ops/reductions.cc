// The Reduce operators, ArgMax and ArgMin.

#include <algorithm>

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Op;
using Map = std::function<Expr(const Expr&)>;

StatusOr<std::vector<int>> ReducedAxes(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 1));
  int rank = op.InputType(0).rank();
  std::vector<int64_t> axes;
  if (op.HasInput(1)) {
    FERRITE_TRY(RequireInteger(op, 1));
    FERRITE_ASSIGN(axes, op.InputInts(1));
  }
  if (axes.empty() && op.attributes().Int("noop_with_empty_axes") == 0) return AxisRange(0, rank);
  return NormaliseAxes(axes, rank);
}

// Makes `reduced` the output, without its `axes` unless the node keeps them.
Status DefineReduced(Lowering& op, DType dtype, const Operand& reduced,
                     const std::vector<int>& axes) {
  std::vector<int> kept = AxisRange(0, reduced.rank());
  if (op.attributes().Int("keepdims", 1) == 0) {
    std::erase_if(kept, [&](int axis) { return std::ranges::count(axes, axis) > 0; });
  }
  Shape shape;
  for (int axis : kept) shape.push_back(reduced.size(axis));
  return op.Define(0, dtype, shape, [=](const Index& i) {
    std::vector<Expr> at(reduced.rank(), Expr(0));
    for (size_t k = 0; k < kept.size(); ++k) at[kept[k]] = i[k];
    return reduced[i.At(at)];
  });
}

Expr Same(const Expr& x) { return x; }
Expr Square(const Expr& x) { return x * x; }

Status LowerTotal(Lowering& op, Op combine, const Map& term, const Map& finish = nullptr) {
  FERRITE_ASSIGN(std::vector<int> axes, ReducedAxes(op));
  FERRITE_TRY(RequireNumeric(op, 0));
  Operand x = op.Input(0);
  Operand total = Reduced(op, {combine, WorkingType(x.dtype()), x.shape(), axes,
                               [=](const Index& i) { return term(x[i]); }, finish});
  return DefineReduced(op, x.dtype(), total, axes);
}

Status LowerSum(Lowering& op) { return LowerTotal(op, Op::kAdd, Same); }
Status LowerProd(Lowering& op) { return LowerTotal(op, Op::kMul, Same); }
Status LowerL1(Lowering& op) { return LowerTotal(op, Op::kAdd, kernel::Abs); }
Status LowerSumSquare(Lowering& op) { return LowerTotal(op, Op::kAdd, Square); }

// Integers take roots and logarithms in float64.
DType RealType(DType dtype) { return IsFloat(dtype) ? WorkingType(dtype) : DType::kFloat64; }

Status LowerRealTotal(Lowering& op, const Map& term, const Map& finish) {
  FERRITE_ASSIGN(std::vector<int> axes, ReducedAxes(op));
  FERRITE_TRY(RequireNumeric(op, 0));
  Operand x = op.Input(0);
  DType dtype = RealType(x.dtype());
  auto real_term = [=](const Index& i) { return term(Convert(x[i], kernel::ComputeType(dtype))); };
  Operand total = Reduced(op, {Op::kAdd, dtype, x.shape(), axes, real_term, finish});
  return DefineReduced(op, x.dtype(), total, axes);
}

Status LowerL2(Lowering& op) { return LowerRealTotal(op, Square, kernel::Sqrt); }
Status LowerLogSum(Lowering& op) { return LowerRealTotal(op, Same, kernel::Log); }

Status LowerReduceMean(Lowering& op) {
  FERRITE_ASSIGN(std::vector<int> axes, ReducedAxes(op));
  FERRITE_TRY(RequireNumeric(op, 0));
  Operand x = op.Input(0);
  Dim count = 1;
  for (int axis : axes) count = count * x.size(axis);
  // The mean of integers fits their type even when their sum does not.
  DType dtype = WorkingType(x.dtype());
  if (IsInteger(dtype)) dtype = IsSigned(dtype) ? DType::kInt64 : DType::kUint64;
  Operand mean =
      Reduced(op, {Op::kAdd, dtype, x.shape(), axes, [=](const Index& i) { return x[i]; },
                   [=](const Expr& sum) { return sum / count; }});
  return DefineReduced(op, x.dtype(), mean, axes);
}

// Subtracting the largest element keeps the exponentials finite.
Status LowerLogSumExp(Lowering& op) {
  FERRITE_ASSIGN(std::vector<int> axes, ReducedAxes(op));
  FERRITE_TRY(RequireNumeric(op, 0));
  Operand x = op.Input(0);
  DType dtype = RealType(x.dtype());
  auto real = [=](const Index& i) { return Convert(x[i], kernel::ComputeType(dtype)); };
  Operand shift = Reduced(op, {Op::kMax, dtype, x.shape(), axes, real,
                               [](const Expr& most) { return Select(IsInf(most), 0, most); }});
  auto term = [=](const Index& i) { return Exp(real(i) - shift[Collapsed(i, axes)]); };
  Operand sum = Reduced(op, {Op::kAdd, dtype, x.shape(), axes, term});
  Operand result =
      op.Compute(dtype, sum.shape(), [=](const Index& i) { return Log(sum[i]) + shift[i]; });
  return DefineReduced(op, x.dtype(), result, axes);
}

template <Op kCombine>
Status LowerExtreme(Lowering& op) {
  FERRITE_ASSIGN(std::vector<int> axes, ReducedAxes(op));
  Operand x = op.Input(0);
  DType dtype = WorkingType(x.dtype());
  Map finish;
  if (dtype == DType::kBool || (IsInteger(dtype) && ByteSize(dtype) < 4)) {
    // An empty set gives an extreme of the narrow type, not of the one it is computed in.
    int64_t values = dtype == DType::kBool ? 2 : int64_t{1} << (8 * ByteSize(dtype));
    int64_t low = IsSigned(dtype) ? -values / 2 : 0;
    finish = [=](const Expr& extreme) { return Clamp(extreme, low, low + values - 1); };
    dtype = DType::kInt32;
  }
  Operand extreme =
      Reduced(op, {kCombine, dtype, x.shape(), axes, [=](const Index& i) { return x[i]; }, finish});
  return DefineReduced(op, x.dtype(), extreme, axes);
}

template <Op kCombine>
Status LowerArgExtreme(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 1));
  FERRITE_TRY(RequireNumeric(op, 0));
  Operand x = op.Input(0);
  FERRITE_ASSIGN(int axis, op.Axis(op.attributes().Int("axis"), x.rank()));
  if (op.shapes().Equal(x.size(axis), 0)) {
    return Invalid("axis ", axis, " of the input ", op.shapes().Describe(x.shape()),
                   " is empty, so it has no extreme");
  }
  bool last = op.attributes().Int("select_last_index") != 0;
  Operand position = PositionOf(op, Extreme(op, kCombine, x, {axis}), x, axis, last);
  return DefineReduced(op, DType::kInt64, position, {axis});
}

constexpr Operator kReductionOperators[] = {
    {"ArgMax", LowerArgExtreme<Op::kMax>},
    {"ArgMin", LowerArgExtreme<Op::kMin>},
    {"ReduceL1", LowerL1},
    {"ReduceL2", LowerL2},
    {"ReduceLogSum", LowerLogSum},
    {"ReduceLogSumExp", LowerLogSumExp},
    {"ReduceMax", LowerExtreme<Op::kMax>},
    {"ReduceMean", LowerReduceMean},
    {"ReduceMin", LowerExtreme<Op::kMin>},
    {"ReduceProd", LowerProd},
    {"ReduceSum", LowerSum},
    {"ReduceSumSquare", LowerSumSquare},
};

}  // namespace

std::span<const Operator> ReductionOperators() { return kReductionOperators; }

}  // namespace ferrite::ops
