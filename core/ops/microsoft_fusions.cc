// The operators that ONNX Runtime's optimiser fuses from several standard ones. They expand to
// those again, and the scheduler fuses them in its own way.

#include <algorithm>
#include <numeric>
#include <string>

#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

// Input 0, plus input 1 when there is one.
ValueId Biased(Expansion& op) { return PlusOptional(op, op.Input(0), op.Input(1)); }

Status ExpandGelu(Expansion& op) {
  op.SetOutput(0, op.Emit("Gelu", {Biased(op)}));
  return OkStatus();
}

Status ExpandFastGelu(Expansion& op) {
  op.SetOutput(0, op.Emit("Gelu", {Biased(op)}, {{"approximate", std::string("tanh")}}));
  return OkStatus();
}

Status ExpandQuickGelu(Expansion& op) {
  op.SetOutput(
      0, op.Emit("Swish", {op.Input(0)}, {{"alpha", op.attributes().Float("alpha", 1.702f)}}));
  return OkStatus();
}

// The second half of the last axis gates the first.
Status ExpandBiasSplitGelu(Expansion& op) {
  const std::vector<ValueId> halves =
      op.EmitMany("Split", {Biased(op)}, 2, {{"axis", int64_t{-1}}});
  op.SetOutput(0, op.Emit("GeGLU", {halves[1], halves[0]}));
  return OkStatus();
}

Status ExpandBiasAdd(Expansion& op) {
  op.SetOutput(0, op.Emit("Add", {Biased(op), op.Input(2)}));
  return OkStatus();
}

// Applies the operator that the attribute `activation` names.
StatusOr<ValueId> Activated(Expansion& op, ValueId value, Attributes parameters) {
  constexpr std::string_view kActivations[] = {
      "Celu", "Elu",     "HardSigmoid", "HardSwish", "LeakyRelu", "Relu",
      "Selu", "Sigmoid", "Softplus",    "Softsign",  "Tanh",      "ThresholdedRelu"};
  const std::string name = op.attributes().String("activation");
  if (name.empty()) return value;
  if (name == "Clip" && parameters.Has("beta")) {
    const DType dtype = op.InputType(0).dtype;
    return op.Emit("Clip", {value, op.Scalar(dtype, parameters.Float("alpha")),
                            op.Scalar(dtype, parameters.Float("beta"))});
  }
  if (name == "Clip") return Invalid("the activation Clip needs two parameters");
  if (std::ranges::count(kActivations, name) == 0) {
    return Unsupported("unsupported activation '", name, "'");
  }
  return op.Emit(name, {value}, std::move(parameters));
}

// The node's own attributes, without those of its activation.
Attributes WithoutActivation(const Expansion& op) {
  Attributes kept;
  for (const auto& [name, value] : op.attributes().entries()) {
    if (!name.starts_with("activation")) kept.Set(name, value);
  }
  return kept;
}

std::vector<ValueId> FirstThreeInputs(const Expansion& op) {
  if (op.HasInput(2)) return {op.Input(0), op.Input(1), op.Input(2)};
  return {op.Input(0), op.Input(1)};
}

Status ExpandFusedConv(Expansion& op) {
  const std::vector<float> given = op.attributes().Floats("activation_params");
  Attributes parameters;
  if (!given.empty()) parameters.Set("alpha", given[0]);
  if (given.size() > 1) parameters.Set("beta", given[1]);
  ValueId y = op.Emit("Conv", FirstThreeInputs(op), WithoutActivation(op));
  FERRITE_ASSIGN(y, Activated(op, PlusOptional(op, y, op.Input(3)), std::move(parameters)));
  op.SetOutput(0, y);
  return OkStatus();
}

Status ExpandFusedGemm(Expansion& op) {
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const float* value = op.attributes().Find<float>("activation_" + name)) {
      parameters.Set(name, *value);
    }
  }
  ValueId y = op.Emit("Gemm", FirstThreeInputs(op), WithoutActivation(op));
  FERRITE_ASSIGN(y, Activated(op, y, std::move(parameters)));
  op.SetOutput(0, y);
  return OkStatus();
}

// `transBatch` moves the first axis behind the batch axes, and `trans` then swaps the last two.
Status ExpandFusedMatMul(Expansion& op) {
  const auto factor = [&](int k, const std::string& letter) {
    std::vector<int64_t> order(op.InputType(k).rank());
    if (order.size() < 2) return op.Input(k);
    std::iota(order.begin(), order.end(), 0);
    if (op.attributes().Int("transBatch" + letter) != 0) {
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    }
    if (op.attributes().Int("trans" + letter) != 0)
      std::swap(order[order.size() - 2], order.back());
    return std::ranges::is_sorted(order) ? op.Input(k) : Permuted(op, op.Input(k), order);
  };
  const ValueId product = op.Emit("MatMul", {factor(0, "A"), factor(1, "B")});
  const float alpha = op.attributes().Float("alpha", 1);
  op.SetOutput(
      0, alpha == 1 ? product : op.Emit("Mul", {product, op.Scalar(op.InputType(0).dtype, alpha)}));
  return OkStatus();
}

// What RMSNormalization multiplies by, over the axes from `axis` on.
StatusOr<ValueId> InverseRootMeanSquare(Expansion& op, ValueId x, int64_t axis, float epsilon) {
  const int rank = op.InputType(0).rank();
  FERRITE_ASSIGN(const int first, op.Axis(axis, rank));
  const DType dtype = WorkingType(op.InputType(0).dtype);
  x = Converted(op, x, dtype);
  const ValueId mean = op.Emit("ReduceMean", {op.Emit("Mul", {x, x}), Counting(op, first, rank)});
  const ValueId root = op.Emit("Sqrt", {op.Emit("Add", {mean, op.Scalar(dtype, epsilon)})});
  return op.Emit("Reciprocal", {root});
}

Status ExpandSimplifiedLayerNormalization(Expansion& op) {
  op.SetOutput(0, op.Emit("RMSNormalization", {op.Input(0), op.Input(1)}, op.attributes()));
  if (!op.HasOutput(1)) return OkStatus();
  FERRITE_ASSIGN(const ValueId inverse,
                 InverseRootMeanSquare(op, op.Input(0), op.attributes().Int("axis", -1),
                                       op.attributes().Float("epsilon", 1e-5f)));
  op.SetOutput(1, inverse);
  return OkStatus();
}

// The default of ONNX Runtime's transformer operators is BERT's.
float BertEpsilon(const OpContext& op) { return op.attributes().Float("epsilon", 1e-12f); }

// The bias goes first, so that it joins the epilogue of the product that made the input.
ValueId SkipSum(Expansion& op, int bias, ValueId skip) {
  return op.Emit("Add", {PlusOptional(op, op.Input(0), op.Input(bias)), skip});
}

Status ExpandSkipLayerNormalization(Expansion& op) {
  const ValueId sum = SkipSum(op, 4, op.Input(1));
  std::vector<ValueId> inputs = {sum, op.Input(2)};
  if (op.HasInput(3)) inputs.push_back(op.Input(3));
  const int count = op.HasOutput(1) || op.HasOutput(2) ? 3 : 1;
  const std::vector<ValueId> results =
      op.EmitMany("LayerNormalization", inputs, count, {{"epsilon", BertEpsilon(op)}});
  for (int k = 0; k < count; ++k) op.SetOutput(k, results[k]);
  op.SetOutput(3, sum);
  return OkStatus();
}

Status ExpandSkipSimplifiedLayerNormalization(Expansion& op) {
  const ValueId sum = SkipSum(op, 3, op.Input(1));
  op.SetOutput(0, op.Emit("RMSNormalization", {sum, op.Input(2)}, {{"epsilon", BertEpsilon(op)}}));
  op.SetOutput(3, sum);
  if (!op.HasOutput(1) && !op.HasOutput(2)) return OkStatus();
  FERRITE_ASSIGN(const ValueId inverse, InverseRootMeanSquare(op, sum, -1, BertEpsilon(op)));
  op.SetOutput(1, op.Emit("ConstantOfShape", {op.Emit("Shape", {inverse})}));
  op.SetOutput(2, inverse);
  return OkStatus();
}

Status ExpandEmbedLayerNormalization(Expansion& op) {
  enum { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask, kPositionIds };
  for (const int k : {kIds, kWords, kPositions, kSegments}) FERRITE_TRY(RequireRank(op, k, 2));
  if (op.HasInput(kSegmentIds) != op.HasInput(kSegments)) {
    return Invalid("segment_ids and segment_embedding go together");
  }
  const Shape shape = op.InputType(kIds).shape;
  FERRITE_TRY(RequireShape(op, kSegmentIds, "segment_ids", shape));
  FERRITE_TRY(RequireShape(op, kMask, "mask", shape));
  const auto rows = [&](int table, ValueId ids) {
    return op.Emit("Gather", {op.Input(table), ids});
  };
  const ValueId positions =
      op.HasInput(kPositionIds) ? op.Input(kPositionIds) : Counting(op, 0, shape[1]);
  ValueId sum = op.Emit("Add", {rows(kWords, op.Input(kIds)), rows(kPositions, positions)});
  if (op.HasInput(kSegments)) sum = op.Emit("Add", {sum, rows(kSegments, op.Input(kSegmentIds))});
  op.SetOutput(0, op.Emit("LayerNormalization", {sum, op.Input(kGamma), op.Input(kBeta)},
                          {{"epsilon", BertEpsilon(op)}}));
  op.SetOutput(2, sum);
  if (!op.HasOutput(1)) return OkStatus();
  if (!op.HasInput(kMask)) {
    op.SetOutput(1, op.Emit("Expand", {op.Scalar(DType::kInt32, 0), op.Sizes({shape[0]})}));
    return OkStatus();
  }
  const ValueId is_word =
      op.Emit("Equal", {op.Input(kMask), op.Scalar(op.InputType(kMask).dtype, 1)});
  op.SetOutput(1, op.Emit("ReduceSum", {Converted(op, is_word, DType::kInt32), op.Ints({1})},
                          {{"keepdims", int64_t{0}}}));
  return OkStatus();
}

// GroupNorm, and SkipGroupNorm, which first adds inputs 3 and 4.
Status ExpandGroupNorm(Expansion& op) {
  FERRITE_TRY(RequireRank(op, 0, 4));
  const int64_t activation = op.attributes().Int("activation");
  if (activation != 0 && activation != 1)
    return Invalid("activation ", activation, " is not 0 or 1");
  const TensorType type = op.InputType(0);
  const bool channels_last = op.attributes().Int("channels_last", 1) != 0;
  const auto per_channel = [&](int k, const Dim& batch) {
    const Dim channels = op.InputType(k).shape.back();
    return Reshaped(op, op.Input(k),
                    channels_last ? Shape{batch, 1, 1, channels} : Shape{batch, channels, 1, 1});
  };
  ValueId x = op.Input(0);
  if (op.HasInput(3)) {
    const Shape skip = op.InputType(3).shape;
    FERRITE_TRY(RequireRank(op, 4, 1));
    if (op.HasInput(4)) x = op.Emit("Add", {x, per_channel(4, 1)});
    x = op.Emit("Add", {x, skip.size() == 2 ? per_channel(3, skip[0]) : op.Input(3)});
    op.SetOutput(1, x);
  }
  if (channels_last) x = Permuted(op, x, {0, 3, 1, 2});
  x = op.Emit("GroupNormalization",
              {x, Converted(op, op.Input(1), type.dtype), Converted(op, op.Input(2), type.dtype)},
              {{"num_groups", op.attributes().Int("groups")},
               {"epsilon", op.attributes().Float("epsilon", 1e-5f)}});
  if (activation == 1) x = op.Emit("Swish", {x});
  op.SetOutput(0, channels_last ? Permuted(op, x, {0, 2, 3, 1}) : x);
  return OkStatus();
}

constexpr Operator kMicrosoftFusionOperators[] = {
    {"SimplifiedLayerNormalization", nullptr, ExpandSimplifiedLayerNormalization},
    {"com.microsoft.BiasAdd", nullptr, ExpandBiasAdd},
    {"com.microsoft.BiasGelu", nullptr, ExpandGelu},
    {"com.microsoft.BiasSplitGelu", nullptr, ExpandBiasSplitGelu},
    {"com.microsoft.EmbedLayerNormalization", nullptr, ExpandEmbedLayerNormalization},
    {"com.microsoft.FastGelu", nullptr, ExpandFastGelu},
    {"com.microsoft.FusedConv", nullptr, ExpandFusedConv},
    {"com.microsoft.FusedGemm", nullptr, ExpandFusedGemm},
    {"com.microsoft.FusedMatMul", nullptr, ExpandFusedMatMul},
    {"com.microsoft.Gelu", nullptr, ExpandGelu},
    {"com.microsoft.GroupNorm", nullptr, ExpandGroupNorm},
    {"com.microsoft.QuickGelu", nullptr, ExpandQuickGelu},
    {"com.microsoft.SkipGroupNorm", nullptr, ExpandGroupNorm},
    {"com.microsoft.SkipLayerNormalization", nullptr, ExpandSkipLayerNormalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", nullptr,
     ExpandSkipSimplifiedLayerNormalization},
};

}  // namespace

std::span<const Operator> MicrosoftFusionOperators() { return kMicrosoftFusionOperators; }

}  // namespace ferrite::ops
