// Products of quantised tensors. All become MatMulInteger or ConvInteger, whose sums are exact,
// followed by element-wise scaling.

#include "core/ops/factors.h"
#include "core/ops/quantising.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

constexpr DType kReal = DType::kFloat32;

// Zero points are one for all, one for each row of A or column of B, or a stack of those.
StatusOr<Operand> ZeroPoints(Lowering& op, int factor, const Shape& shape) {
  Operand given = op.Input(factor + 2);
  if (!given.defined()) return given;
  if (factor == 0 && given.rank() == 1) given = given.Reshaped({given.size(0), 1});
  const int depth_axis = given.rank() - 1 - factor;
  if (depth_axis >= 0 && !op.shapes().Equal(given.size(depth_axis), 1)) {
    return Invalid("a zero point of shape ", op.shapes().Describe(given.shape()),
                   " varies along the axis that is summed");
  }
  return given.BroadcastTo(shape);
}

Status LowerMatMulInteger(Lowering& op) {
  for (int k = 0; k < 4; ++k) FERRITE_TRY(RequireByteIntegers(op, k));
  FERRITE_ASSIGN(const Factors factors, ReadFactors(op));
  const Operand a = factors.a, b = factors.b;
  FERRITE_ASSIGN(const Operand a_zero, ZeroPoints(op, 0, a.shape()));
  FERRITE_ASSIGN(const Operand b_zero, ZeroPoints(op, 1, b.shape()));
  const int row_axis = a.rank() - 2;
  return op.Define(0, DType::kInt32, factors.product, [=](const Index& i) {
    return i.body().Sum(a.shape().back(), [&](const Expr& k) {
      return Centred(a, a_zero, i.With(row_axis + 1, k)) * Centred(b, b_zero, i.With(row_axis, k));
    });
  });
}

// Input `k` as a scalar if it has one element, and otherwise with `unit_axes` after a lone axis.
ValueId Aligned(Expansion& op, int k, int unit_axes = 0) {
  if (!op.HasInput(k)) return {};
  const Shape shape = op.InputType(k).shape;
  std::vector<int64_t> target;
  if (!op.shapes().Equal(ElementCount(shape), 1)) {
    if (shape.size() != 1 || unit_axes == 0) return op.Input(k);
    target.assign(1 + unit_axes, 1);
    target[0] = -1;
  }
  return shape.empty() ? op.Input(k) : op.Emit("Reshape", {op.Input(k), op.Ints(target)});
}

ValueId Times(Expansion& op, ValueId a, ValueId b) {
  return op.Emit("Mul", {Converted(op, a, kReal), Converted(op, b, kReal)});
}

// Brings `sums`, each of which is worth `scale`, to the output scale and zero point that inputs
// `first` and `first + 1` give. As in ONNX Runtime, one float32 factor does it.
ValueId Requantised(Expansion& op, ValueId sums, ValueId scale, int first) {
  const ValueId factor = op.Emit("Div", {scale, Converted(op, Aligned(op, first), kReal)});
  return op.Emit("QuantizeLinear",
                 {Times(op, sums, factor), op.Scalar(kReal, 1), Aligned(op, first + 1)});
}

// The inputs are a, its scale and its zero point, the same for b, then the last two for the output.
Status ExpandQLinearMatMul(Expansion& op) {
  FERRITE_TRY(RequireInputs(op, 8));
  FERRITE_TRY(RequireScalar(op, 6));
  FERRITE_TRY(RequireScalar(op, 7));
  const ValueId a_scale = Aligned(op, 1, op.InputType(3).rank() > 1 ? 1 : 0);
  if (IsFloat(op.InputType(0).dtype) || IsFloat(op.InputType(3).dtype)) {
    const ValueId one = op.Scalar(kReal, 1);
    const ValueId a = EmitDequantised(op, op.Input(0), one, Aligned(op, 2, 1));
    const ValueId b = EmitDequantised(op, op.Input(3), one, Aligned(op, 5));
    op.SetOutput(0,
                 Requantised(op, op.Emit("MatMul", {a, b}), Times(op, a_scale, Aligned(op, 4)), 6));
    return OkStatus();
  }
  const ValueId sums =
      op.Emit("MatMulInteger", {op.Input(0), op.Input(3), op.Input(2), op.Input(5)});
  op.SetOutput(0, Requantised(op, sums, Times(op, a_scale, Aligned(op, 4)), 6));
  return OkStatus();
}

// Like QLinearMatMul, with an int32 bias last.
Status ExpandQLinearConv(Expansion& op) {
  FERRITE_TRY(RequireInputs(op, 8));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 3));
  for (const int k : {1, 6, 7}) FERRITE_TRY(RequireScalar(op, k));
  const int spatial_axes = op.InputType(0).rank() - 2;
  Attributes attributes = op.attributes();
  attributes.Erase("channels_last");
  ValueId sums = op.Emit(
      "ConvInteger", {EmitChannelsFirst(op, op.Input(0)), op.Input(3), op.Input(2), op.Input(5)},
      std::move(attributes));
  if (op.HasInput(8)) sums = op.Emit("Add", {sums, Aligned(op, 8, spatial_axes)});
  const ValueId scale = Times(op, Aligned(op, 1), Aligned(op, 4, spatial_axes));
  op.SetOutput(0, EmitChannelsLast(op, Requantised(op, sums, scale, 6)));
  return OkStatus();
}

// Like QLinearMatMul, with an int32 bias before the output's scale. Without that it gives floats.
Status ExpandQGemm(Expansion& op) {
  FERRITE_TRY(RequireRank(op, 0, 2));
  FERRITE_TRY(RequireRank(op, 3, 2));
  if (op.HasInput(7) != op.HasInput(8)) {
    return Invalid("y_scale and y_zero_point must be given together");
  }
  for (const int k : {1, 7, 8}) FERRITE_TRY(RequireScalar(op, k));
  const auto matrix = [&](int k, const char* transposes) {
    return op.attributes().Int(transposes) != 0 ? Permuted(op, op.Input(k), {1, 0}) : op.Input(k);
  };
  ValueId sums = op.Emit("MatMulInteger",
                         {matrix(0, "transA"), matrix(3, "transB"), op.Input(2), op.Input(5)});
  if (op.HasInput(6)) sums = op.Emit("Add", {sums, op.Input(6)});
  const ValueId alpha = op.Scalar(kReal, op.attributes().Float("alpha", 1));
  const ValueId scale = Times(op, Times(op, alpha, Aligned(op, 1)), Aligned(op, 4));
  op.SetOutput(0, op.HasInput(7) ? Requantised(op, sums, scale, 7) : Times(op, sums, scale));
  return OkStatus();
}

// The inputs are A and B, their scales, their zero points, and a bias.
Status ExpandMatMulIntegerToFloat(Expansion& op) {
  const ValueId sums =
      op.Emit("MatMulInteger", {op.Input(0), op.Input(1), op.Input(4), op.Input(5)});
  // ONNX Runtime's optimiser may leave the two scales swapped, so a vector is always per column.
  ValueId y = Times(op, sums, Times(op, Aligned(op, 2), Aligned(op, 3)));
  if (op.HasInput(6)) y = op.Emit("Add", {y, Converted(op, op.Input(6), kReal)});
  op.SetOutput(0, Converted(op, y, op.InputType(2).dtype));
  return OkStatus();
}

// The inputs are the floats A, then B with its scale and zero point, and a bias.
Status ExpandDynamicQuantizeMatMul(Expansion& op) {
  const std::vector<ValueId> a = op.EmitMany("DynamicQuantizeLinear", {op.Input(0)}, 3);
  op.SetOutput(0, op.Emit("com.microsoft.MatMulIntegerToFloat",
                          {a[0], op.Input(1), a[1], op.Input(2), a[2], op.Input(3), op.Input(4)}));
  return OkStatus();
}

constexpr Operator kIntegerProductOperators[] = {
    {"MatMulInteger", LowerMatMulInteger, ExpandVectorFactors},
    {"QLinearConv", nullptr, ExpandQLinearConv},
    {"QLinearMatMul", nullptr, ExpandQLinearMatMul},
    {"com.microsoft.DynamicQuantizeMatMul", nullptr, ExpandDynamicQuantizeMatMul},
    {"com.microsoft.MatMulIntegerToFloat", nullptr, ExpandMatMulIntegerToFloat},
    {"com.microsoft.QGemm", nullptr, ExpandQGemm},
    {"com.microsoft.QLinearConv", nullptr, ExpandQLinearConv},
};

}  // namespace

std::span<const Operator> IntegerProductOperators() { return kIntegerProductOperators; }

}  // namespace ferrite::ops
