#include "core/ops/ml_scores.h"

#include <numbers>

#include "core/kernel/math.h"
#include "core/ops/elementwise.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"
#include "core/tensor/strings.h"

namespace ferrite::ops {
namespace {

// A softmax in which scores of zero take no part.
Status LowerSoftmaxZero(Lowering& op) {
  const Operand x = op.Input(0);
  const Operand masked = op.Compute(x.dtype(), x.shape(), [=](const Index& i) {
    return Select(Abs(x[i]) <= 1e-7, Lowest(x.compute_type()), x[i]);
  });
  return op.SetOutput(0, Softmax(op, masked, 1, x.dtype(), /*zero_masked=*/true));
}

// By Winitzki's approximation of the inverse error function, which ONNX's reference and ONNX
// Runtime both use. It is within 0.2% of the exact value.
Expr Probit(const Expr& p) {
  constexpr double kA = 0.147;
  const Expr x = p * 2 - 1;
  const Expr log = Log1p(-x * x);
  const Expr centre = log * 0.5 + 2 / (std::numbers::pi * kA);
  const Expr root = Sqrt(centre * centre - log / kA);
  // Near p = 0.5, root - centre would cancel.
  const Expr square = Select(centre > 0, -log / kA / (root + centre), root - centre);
  return CopySign(Sqrt(square * 2), x);
}

constexpr Operator kMlScoreOperators[] = {
    {"ferrite.Probit", LowerUnary<RequireFloat, Probit>},
    {"ferrite.SoftmaxZero", LowerSoftmaxZero},
};

}  // namespace

StatusOr<Transform> ReadTransform(const OpContext& op) {
  if (const auto* number = op.attributes().Find<int64_t>("post_transform")) {
    if (*number >= 0 && *number <= 4) return static_cast<Transform>(*number);
    return Invalid("post_transform ", *number, " is not from 0 to 4");
  }
  return ReadChoice<Transform>(op, "post_transform",
                               {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

StatusOr<Samples> ReadSamples(Expansion& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  const TensorType x = op.InputType(0);
  if (x.rank() != 1) FERRITE_TRY(RequireRank(op, 0, 2));
  const DType dtype = x.dtype == DType::kFloat64 ? x.dtype : DType::kFloat32;
  const Shape shape = {x.rank() == 1 ? 1 : x.shape[0], x.shape.back()};
  return Samples{Converted(op, Reshaped(op, op.Input(0), shape), dtype), dtype, shape[0], shape[1]};
}

StatusOr<ValueId> FloatTable(Expansion& op, const char* name, DType dtype,
                             std::vector<int64_t> shape) {
  const std::vector<float> values = op.attributes().Floats(name);
  const Shape sizes(shape.begin(), shape.end());
  if (ElementCount(sizes) != std::ssize(values)) {
    return Invalid(name, " has ", values.size(), " values, but must fill shape ", ToString(sizes));
  }
  return op.Constant(Tensor::FromDoubles(dtype, std::move(shape),
                                         std::vector<double>(values.begin(), values.end())));
}

ValueId Transformed(Expansion& op, ValueId scores, Transform transform) {
  static constexpr const char* kNodes[] = {"Identity", "Softmax", "Sigmoid", "ferrite.SoftmaxZero",
                                           "ferrite.Probit"};
  return op.Emit(kNodes[static_cast<int>(transform)], {scores});
}

StatusOr<Tensor> ReadLabels(const OpContext& op, const char* integers) {
  const std::vector<int64_t> numbers = op.attributes().Ints(integers);
  const std::vector<std::string> texts = op.attributes().Strings("classlabels_strings");
  if (numbers.empty() == texts.empty()) {
    return Invalid("exactly one of ", integers, " and classlabels_strings must be given");
  }
  if (numbers.empty()) return StringTensor({std::ssize(texts)}, texts);
  return Tensor::FromInts(DType::kInt64, {std::ssize(numbers)}, numbers);
}

ValueId BothClasses(Expansion& op, ValueId scores, DType dtype, double total) {
  return Joined(op, {op.Emit("Sub", {op.Scalar(dtype, total), scores}), scores}, 1);
}

Status Classify(Expansion& op, const Tensor& labels, ValueId ranks, ValueId scores) {
  FERRITE_ASSIGN(const Transform transform, ReadTransform(op));
  const ValueId best = op.Emit("ArgMax", {ranks}, {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}});
  op.SetOutput(0, op.Emit("Gather", {op.Constant(labels), best}));
  op.SetOutput(1, Converted(op, Transformed(op, scores, transform), DType::kFloat32));
  return OkStatus();
}

std::span<const Operator> MlScoreOperators() { return kMlScoreOperators; }

}  // namespace ferrite::ops
