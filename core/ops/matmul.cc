// Matrix products. After expansion the only one left is a MatMul of two stacks of matrices.
// MixedMatMul is one of float32 by float16, for the providers that have code for it.

#include <cmath>
#include <functional>
#include <numeric>

#include "core/ops/expansion.h"
#include "core/ops/factors.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

// Adds up the terms along a product's depth. A long sum of floats would lose its later terms, so it
// goes by blocks.
class DepthSum {
 public:
  DepthSum(Lowering& op, const Dim& depth)
      : depth_(depth),
        is_long_(IsFloat(op.InputType(0).dtype) && op.shapes().Less(kLongestPlainDepth, depth)) {}

  Expr operator()(Body& body, const std::function<Expr(const Expr&)>& term) const {
    if (!is_long_) return body.Sum(depth_, term);
    return body.Sum(CeilDiv(depth_, kDepthBlock), [&](const Expr& block) {
      const Expr first = block * kDepthBlock;
      return body.Sum(Min(Expr(depth_) - first, kDepthBlock),
                      [&](const Expr& k) { return term(first + k); });
    });
  }

 private:
  static constexpr int64_t kLongestPlainDepth = 1 << 16;
  static constexpr int64_t kDepthBlock = 1024;

  Dim depth_;
  bool is_long_;
};

Status CheckFactors(const OpContext& op) {
  FERRITE_TRY(RequireInputs(op, 2));
  FERRITE_TRY(RequireNumeric(op, 0));
  if (op.node().op != "ferrite.MixedMatMul") FERRITE_TRY(RequireSameType(op, {0, 1, 2}));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 1));
  return RequireRankAtLeast(op, 1, 1);
}

Status LowerMatMul(Lowering& op) {
  FERRITE_TRY(CheckFactors(op));
  FERRITE_ASSIGN(const Factors factors, ReadFactors(op));
  const Operand a = factors.a, b = factors.b;
  const int row_axis = a.rank() - 2;
  const DepthSum sum(op, a.shape().back());
  return op.Define(0, a.dtype(), factors.product, [=](const Index& i) {
    return sum(i.body(), [&](const Expr& k) {
      return a[i.With(row_axis + 1, k)] * Convert(b[i.With(row_axis, k)], a.compute_type());
    });
  });
}

// Y = alpha * A' * B' + beta * C, where A may be a vector or a stack of matrices.
Status ExpandGemm(Expansion& op) {
  FERRITE_TRY(CheckFactors(op));
  FERRITE_TRY(RequireRank(op, 1, 2));
  bool transpose_a = op.attributes().Int("transA") != 0 && op.InputType(0).rank() > 1;
  bool transpose_b = op.attributes().Int("transB") != 0;
  double alpha = op.attributes().Float("alpha", 1);
  double beta = op.HasInput(2) ? op.attributes().Float("beta", 1) : 0;
  if (beta != 0) {
    Shape result = op.InputType(0).shape;
    if (transpose_a) result[result.size() - 2] = result.back();
    result.back() = op.InputType(1).shape[transpose_b ? 0 : 1];
    StatusOr<Shape> sum = op.BroadcastShape(result, op.InputType(2).shape);
    if (!sum.ok() || sum->size() != result.size() || !op.shapes().Equal(*sum, result)) {
      return Invalid("C of shape ", op.shapes().Describe(op.InputType(2).shape),
                     " does not broadcast to the product's ", op.shapes().Describe(result));
    }
  }

  // Integers meet a fractional factor in float64.
  DType dtype = op.InputType(0).dtype;
  bool widen = IsInteger(dtype) && (alpha != std::trunc(alpha) || beta != std::trunc(beta));
  auto cast = [&](ValueId value, DType to) {
    return widen ? op.Emit("Cast", {value}, {{"to", static_cast<int64_t>(to)}}) : value;
  };
  auto scaled = [&](ValueId value, double factor) {
    value = cast(value, DType::kFloat64);
    if (factor == 1) return value;
    return op.Emit("Mul", {value, op.Scalar(widen ? DType::kFloat64 : dtype, factor)});
  };
  auto matrix = [&](int k, bool transpose) {
    if (!transpose) return op.Input(k);
    std::vector<int64_t> order(op.InputType(k).rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[order.size() - 2], order.back());
    return op.Emit("Transpose", {op.Input(k)}, {{"perm", order}});
  };
  ValueId y = scaled(op.Emit("MatMul", {matrix(0, transpose_a), matrix(1, transpose_b)}), alpha);
  if (beta != 0) y = op.Emit("Add", {y, scaled(op.Input(2), beta)});
  op.SetOutput(0, cast(y, dtype));
  return OkStatus();
}

// Multiplies each row by the weights of the groups that it selects, which are read where they lie.
Status LowerGroupedMatMul(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 3));
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1, 3}));
  FERRITE_TRY(RequireInteger(op, 2));
  for (int k : {0, 1, 2}) FERRITE_TRY(RequireRank(op, k, k == 1 ? 3 : 2));
  Operand x = op.Input(0), weights = op.Input(1), selections = op.Input(2), bias = op.Input(3);
  if (op.attributes().Int("transB") != 0) weights = weights.Transposed(std::vector{0, 2, 1});
  Dim groups = weights.size(0), depth = weights.size(1), columns = weights.size(2);
  FERRITE_TRY(RequireShape(op, 0, "input", {selections.size(0), depth}));
  FERRITE_TRY(RequireShape(op, 3, "bias", {groups, columns}));
  if (op.shapes().Equal(groups, 0) && !op.shapes().Equal(ElementCount(selections.shape()), 0)) {
    return Invalid("there are no groups to select");
  }
  Operand checked = Stored(op, DType::kInt32, selections.shape(), [=](const Index& i) {
    Expr group = selections[i];
    Expr valid = group >= 0 && group < groups;
    i.body().If(!valid,
                [&] { i.body().Fail("group {value} is not among {limit}", group, groups); });
    return Select(valid, group, 0);
  });
  const DepthSum depth_sum(op, depth);
  return op.Define(0, x.dtype(), {x.size(0), selections.size(1), columns}, [=](const Index& i) {
    Expr group = Convert(checked[i.At({i[0], i[1]})], kernel::Type::kIndex);
    Expr sum = depth_sum(i.body(), [&](const Expr& k) {
      return x[i.At({i[0], k})] * weights[i.At({group, k, i[2]})];
    });
    return bias.defined() ? sum + bias[i.At({group, i[2]})] : sum;
  });
}

constexpr Operator kMatMulOperators[] = {
    {"Gemm", nullptr, ExpandGemm},
    {"GroupedMatMul", LowerGroupedMatMul},
    {"MatMul", LowerMatMul, ExpandVectorFactors},
    {"ferrite.MixedMatMul", LowerMatMul},
};

}  // namespace

std::span<const Operator> MatMulOperators() { return kMatMulOperators; }

}  // namespace ferrite::ops
