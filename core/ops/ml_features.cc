// The operators of ai.onnx.ml that prepare numeric features.

#include <cmath>

#include "core/ops/ml_scores.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

DType FeatureType(const OpContext& op) {
  return op.InputType(0).dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

// The shape of an attribute that has one value, or one for each feature.
StatusOr<std::vector<int64_t>> PerFeature(const OpContext& op, const char* name, int64_t count) {
  const Shape& shape = op.InputType(0).shape;
  if (count == 1) return std::vector<int64_t>();
  if (!shape.empty() && op.shapes().Equal(shape.back(), count)) return std::vector{count};
  return Invalid(name, " has ", count, " values, but needs 1, or one for each feature of ",
                 op.shapes().Describe(shape));
}

StatusOr<ValueId> FeatureFloats(Expansion& op, const char* name, DType dtype) {
  FERRITE_ASSIGN(std::vector<int64_t> shape,
                 PerFeature(op, name, std::ssize(op.attributes().Floats(name))));
  return FloatTable(op, name, dtype, std::move(shape));
}

Status ExpandScaler(Expansion& op) {
  const DType dtype = FeatureType(op);
  ValueId y = Converted(op, op.Input(0), dtype);
  for (const auto& [name, node] : {std::pair("offset", "Sub"), std::pair("scale", "Mul")}) {
    if (op.attributes().Floats(name).empty()) continue;
    FERRITE_ASSIGN(const ValueId values, FeatureFloats(op, name, dtype));
    y = op.Emit(node, {y, values});
  }
  op.SetOutput(0, Converted(op, y, DType::kFloat32));
  return OkStatus();
}

Status ExpandNormalizer(Expansion& op) {
  static constexpr const char* kReductions[] = {"ReduceMax", "ReduceL1", "ReduceL2"};
  FERRITE_TRY(RequireRankAtLeast(op, 0, 1));
  FERRITE_ASSIGN(const int norm, ReadChoice(op, "norm", {"MAX", "L1", "L2"}));
  const DType dtype = FeatureType(op);
  const ValueId x = Converted(op, op.Input(0), dtype);
  const ValueId size = op.Emit(kReductions[norm], {x, op.Ints({-1})});
  const ValueId is_zero = op.Emit("Equal", {size, op.Scalar(dtype, 0)});
  const ValueId divisor = op.Emit("Where", {is_zero, op.Scalar(dtype, 1), size});
  op.SetOutput(0, Converted(op, op.Emit("Div", {x, divisor}), DType::kFloat32));
  return OkStatus();
}

Status ExpandImputer(Expansion& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  const DType dtype = op.InputType(0).dtype;
  const ValueId x = op.Input(0);
  ValueId missing, replacements;
  if (IsFloat(dtype)) {
    const float marker = op.attributes().Float("replaced_value_float");
    missing = std::isnan(marker) ? op.Emit("IsNaN", {x})
                                 : op.Emit("Equal", {x, op.Scalar(dtype, marker)});
    FERRITE_ASSIGN(replacements, FeatureFloats(op, "imputed_value_floats", dtype));
  } else {
    const std::vector<int64_t> marker = {op.attributes().Int("replaced_value_int64")};
    missing = op.Emit("Equal", {Converted(op, x, DType::kInt64),
                                op.Constant(Tensor::FromInts(DType::kInt64, {}, marker))});
    const std::vector<int64_t> values = op.attributes().Ints("imputed_value_int64s");
    FERRITE_ASSIGN(std::vector<int64_t> shape,
                   PerFeature(op, "imputed_value_int64s", std::ssize(values)));
    replacements = op.Constant(Tensor::FromInts(dtype, std::move(shape), values));
  }
  op.SetOutput(0, op.Emit("Where", {missing, replacements, x}));
  return OkStatus();
}

Status ExpandBinarizer(Expansion& op) {
  const DType dtype = op.InputType(0).dtype;
  const float threshold = op.attributes().Float("threshold");
  const ValueId bound =
      op.Scalar(DType::kFloat32, IsFloat(dtype) ? threshold : std::floor(threshold));
  op.SetOutput(
      0, Converted(op, op.Emit("Greater", {op.Input(0), Converted(op, bound, dtype)}), dtype));
  return OkStatus();
}

// A vector gives one row.
Status ExpandArrayFeatureExtractor(Expansion& op) {
  FERRITE_TRY(RequireRankAtLeast(op, 0, 1));
  Shape positions = {ElementCount(op.InputType(1).shape)};
  if (op.InputType(0).rank() == 1) positions.insert(positions.begin(), 1);
  op.SetOutput(0, op.Emit("Gather", {op.Input(0), Reshaped(op, op.Input(1), positions)},
                          {{"axis", int64_t{-1}}}));
  return OkStatus();
}

// Each input is cut, or padded with zeros, to its declared width.
Status ExpandFeatureVectorizer(Expansion& op) {
  const std::vector<int64_t> widths = op.attributes().Ints("inputdimensions");
  if (std::ssize(widths) != op.input_count()) {
    return Invalid("inputdimensions has ", widths.size(), " values, but there are ",
                   op.input_count(), " inputs");
  }
  FERRITE_TRY(RequireSizes(op, Shape(widths.begin(), widths.end()), "inputdimensions"));
  std::vector<ValueId> parts;
  for (int k = 0; k < op.input_count(); ++k) {
    Shape shape = op.InputType(k).shape;
    if (shape.size() < 2) shape.insert(shape.begin(), 1);
    const Dim width = ElementCount(std::span(shape).subspan(1));
    const ValueId part =
        Converted(op, Reshaped(op, op.Input(k), {shape[0], width}), DType::kFloat32);
    parts.push_back(op.Emit("Pad", {part, op.Sizes({0, 0, 0, widths[k] - width})}));
  }
  op.SetOutput(0, Joined(op, std::move(parts), 1));
  return OkStatus();
}

constexpr Operator kMlFeatureOperators[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", nullptr, ExpandArrayFeatureExtractor},
    {"ai.onnx.ml.Binarizer", nullptr, ExpandBinarizer},
    {"ai.onnx.ml.FeatureVectorizer", nullptr, ExpandFeatureVectorizer},
    {"ai.onnx.ml.Imputer", nullptr, ExpandImputer},
    {"ai.onnx.ml.Normalizer", nullptr, ExpandNormalizer},
    {"ai.onnx.ml.Scaler", nullptr, ExpandScaler},
};

}  // namespace

std::span<const Operator> MlFeatureOperators() { return kMlFeatureOperators; }

}  // namespace ferrite::ops
