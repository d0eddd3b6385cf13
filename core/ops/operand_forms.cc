#include "core/ops/operand_forms.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "core/base/hash.h"
#include "core/ops/custom.h"
#include "core/ops/indexing.h"

namespace ferrite::ops {
namespace {

struct OperatorsOfForm {
  std::string_view form;
  const char* operators;
};

// A test in core/import compares this with the schemas.
constexpr OperatorsOfForm kOperandForms[] = {
    {"OV>V", "ferrite.BatchedScan"},
    {">R", "RandomNormal RandomUniform SequenceEmpty"},
    {"O>R", "Optional OptionalHasElement"},
    {"R>R",
     "Abs Acos Acosh ArgMax ArgMin Asin Asinh Atan Atanh AveragePool Bernoulli BitCast "
     "BitwiseNot Cast Ceil Celu ConcatFromSequence ConstantOfShape Cos Cosh DepthToSpace "
     "DequantizePacked Det Elu Erf Exp Expm1 EyeLike Flatten Floor Gelu GlobalAveragePool "
     "GlobalLpPool GlobalMaxPool HardSigmoid HardSwish Hardmax Identity ImageDecoder IsInf IsNaN "
     "LRN LeakyRelu Log Log1p LogCumSumExp LogSoftmax LpNormalization LpPool "
     "MeanVarianceNormalization Mish Multinomial Neg NonZero Not OptionalGetElement Pack "
     "RandomNormalLike RandomUniformLike Reciprocal RegexFullMatch Relu Round Selu "
     "SequenceLength Shape Shrink Sigmoid Sign Sin Sinh Size Softmax Softplus Softsign "
     "SpaceToDepth Sqrt StringNormalizer Swish Tan Tanh TfIdfVectorizer ThresholdedRelu "
     "Transpose ai.ferrite.ArgReduce ai.ferrite.AxesSoftmax ai.ferrite.BitCount "
     "ai.ferrite.ChannelShuffle ai.ferrite.Eltwise ai.ferrite.ReduceLp "
     "ai.ferrite.SpaceToDepthCRD ai.ferrite.SpatialLRN ai.onnx.ml.Binarizer ai.onnx.ml.CastMap "
     "ai.onnx.ml.CategoryMapper ai.onnx.ml.DictVectorizer ai.onnx.ml.Imputer "
     "ai.onnx.ml.LabelEncoder ai.onnx.ml.LinearRegressor ai.onnx.ml.Normalizer "
     "ai.onnx.ml.OneHotEncoder ai.onnx.ml.SVMRegressor ai.onnx.ml.Scaler ai.onnx.ml.TreeEnsemble "
     "ai.onnx.ml.TreeEnsembleRegressor ai.onnx.ml.ZipMap com.microsoft.Gelu "
     "com.microsoft.QuickGelu"},
    {"R>V", "If"},
    {"V>R", "Concat Einsum Max Mean Min SequenceConstruct Sum ai.onnx.ml.FeatureVectorizer"},
    {"V>V", "Scan"},
    {"R>RO", "MaxPool"},
    {"R>RR",
     "StringSplit ai.onnx.ml.LinearClassifier ai.onnx.ml.SVMClassifier "
     "ai.onnx.ml.TreeEnsembleClassifier"},
    {"RO>R",
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare SequenceErase SplitToSequence Squeeze Trilu "
     "com.microsoft.FastGelu"},
    {"RO>V", "Split"},
    {"RR>R",
     "Add AffineGrid And BitShift BitwiseAnd BitwiseOr BitwiseXor CastLike CenterCropPad Compress "
     "CumProd CumSum Div Equal Expand Gather GatherElements GatherND GeGLU Greater GreaterOrEqual "
     "GridSample Less LessOrEqual MatMul MaxRoiPool Mod Mul Or PRelu Pow RMSNormalization "
     "Reshape ReverseSequence SequenceAt StringConcat Sub Tile Unpack Unsqueeze Xor "
     "ai.ferrite.Atan2 ai.ferrite.AveragePoolGrad ai.ferrite.EltwiseGrad ai.ferrite.FloorMod "
     "ai.ferrite.LRNGrad ai.ferrite.MaxPoolGrad ai.ferrite.NotEqual ai.ferrite.Resample "
     "ai.ferrite.ResampleGrad ai.ferrite.ReverseSubsequences ai.ferrite.SquaredDifference "
     "ai.ferrite.SymmetricPad ai.onnx.ml.ArrayFeatureExtractor com.microsoft.BiasGelu "
     "com.microsoft.BiasSplitGelu com.microsoft.FusedMatMul"},
    {"RW>V", "SequenceMap"},
    {"OOW>V", "Loop"},
    {"R>RRR", "DynamicQuantizeLinear"},
    {"ROO>R", "Clip DFT ai.ferrite.FillBand"},
    {"RR>RO", "SimplifiedLayerNormalization ai.ferrite.PhiloxRandom"},
    {"RR>RR", "TopK"},
    {"RRO>R",
     "Conv ConvTranspose DequantizeLinear Gemm MaxUnpool NegativeLogLikelihoodLoss "
     "QuantizeLinear SequenceInsert TensorScatter com.microsoft.DequantizeLinear "
     "com.microsoft.FusedGemm com.microsoft.QuantizeLinear"},
    {"RRR>R",
     "Col2Im GroupNormalization InstanceNormalization OneHot Range RoiAlign ScatterElements "
     "ScatterND Where ai.ferrite.FillSequence ai.ferrite.RoiResample "
     "ai.onnx.preview.FlexAttention com.microsoft.BiasAdd com.microsoft.GroupNorm"},
    {"RRV>R", "com.microsoft.QLinearConcat"},
    {"RRV>V",
     "ai.onnx.preview.training.Adagrad ai.onnx.preview.training.Adam "
     "ai.onnx.preview.training.Momentum"},
    {"R>ROOO", "Unique"},
    {"ROO>RO", "Dropout"},
    {"ROOO>R", "Resize"},
    {"RRO>RO", "SoftmaxCrossEntropyLoss"},
    {"RROO>R", "ConvInteger MatMulInteger Pad STFT com.microsoft.FusedConv"},
    {"RRRO>R", "GroupedMatMul RotaryEmbedding com.microsoft.GatherBlockQuantized"},
    {"RRRR>R", "com.microsoft.RotaryEmbedding"},
    {"RRO>ROO", "LayerNormalization"},
    {"RROO>RR", "CausalConvWithState"},
    {"RROOO>R", "NonMaxSuppression"},
    {"RRORO>R",
     "com.microsoft.QLinearAveragePool com.microsoft.QLinearLeakyRelu "
     "com.microsoft.QLinearReduceMean com.microsoft.QLinearSigmoid"},
    {"RRORR>R", "com.microsoft.QLinearSoftmax"},
    {"RRROO>R", "DeformConv Slice com.microsoft.DynamicQuantizeMatMul"},
    {"RRRR>RO", "ai.ferrite.RoiResampleGrad"},
    {"RRRRR>R", "MelWeightMatrix com.microsoft.QLinearGlobalAveragePool"},
    {"ROOO>ROO", "ai.ferrite.Normalize"},
    {"RRROOO>R", "com.microsoft.MatMulNBits"},
    {"RRRRO>RO", "com.microsoft.SkipGroupNorm"},
    {"RRRROO>R", "ai.ferrite.SliceGrad"},
    {"RRRO>ROOO", "com.microsoft.SkipSimplifiedLayerNormalization"},
    {"RRROOO>OO", "GRU RNN"},
    {"RRRROO>OO", "ai.ferrite.AUGRU"},
    {"RRRROOO>R", "com.microsoft.MatMulIntegerToFloat"},
    {"RRRRR>ROO", "BatchNormalization ai.ferrite.BatchNormalizationGrad"},
    {"RROOOOO>RO", "com.microsoft.Attention"},
    {"RRORRORO>R", "com.microsoft.QLinearAdd com.microsoft.QLinearMul"},
    {"RRROO>ROOO", "com.microsoft.SkipLayerNormalization"},
    {"RRROOO>RRO", "LinearAttention"},
    {"RRRRRRRR>R", "QLinearMatMul"},
    {"RRRRRROOO>R", "com.microsoft.QGemm"},
    {"RRRRRRRRO>R", "QLinearConv com.microsoft.QLinearConv"},
    {"RRRRRRRRR>R", "com.microsoft.QLinearWhere"},
    {"RRROOOO>ROOO", "Attention"},
    {"RRROOOOO>OOO", "LSTM"},
    {"RRRROOOO>OOO", "ai.ferrite.ProjectedLSTM"},
    {"RORRORROO>ROO", "com.microsoft.EmbedLayerNormalization"},
    {"ROOOOOOOOO>ROOO", "com.microsoft.MultiHeadAttention"},
    {"RRROOOOORRRR>OOO", "com.microsoft.DynamicQuantizeLSTM"},
    {"ROOOORROOOOOOOOOO>ROOO", "com.microsoft.GroupQueryAttention"},
};

constexpr std::pair<std::string_view, std::string_view> kRequiredGraphs[] = {
    {"If", "then_branch"}, {"If", "else_branch"},   {"Loop", "body"},
    {"Scan", "body"},      {"SequenceMap", "body"}, {"ferrite.BatchedScan", "body"},
};

bool HasForm(std::span<const ValueId> operands, std::string_view form) {
  const bool is_open = form.ends_with('V') || form.ends_with('W');
  if (operands.size() > form.size() && !is_open) return false;
  for (size_t k = 0; k < std::max(operands.size(), form.size()); ++k) {
    const char letter = form[std::min(k, form.size() - 1)];
    const bool may_lack = letter == 'O' || (letter == 'W' && k >= operands.size());
    if (!may_lack && (k >= operands.size() || !operands[k].valid())) return false;
  }
  return true;
}

// Returns how many of the node's inputs its graphs capture.
StatusOr<size_t> CheckGraphs(const Node& node) {
  using GraphPointer = std::shared_ptr<const Graph>;
  for (const auto& [op, name] : kRequiredGraphs) {
    if (node.op == op && node.attributes.Find<GraphPointer>(name) == nullptr) {
      return Invalid("it lacks the graph '", std::string(name), "'");
    }
  }
  const auto captures = static_cast<size_t>(node.attributes.Int("captures"));
  size_t room = 0;
  for (const auto& [name, value] : node.attributes.entries()) {
    const auto* graph = std::get_if<GraphPointer>(&value);
    if (graph == nullptr) continue;
    if (node.op != "ai.onnx.preview.FlexAttention" &&
        std::ranges::count(kRequiredGraphs,
                           std::pair<std::string_view, std::string_view>(node.op, name)) == 0) {
      return Invalid("it cannot hold the graph '", name, "'");
    }
    room = std::min(node.inputs.size(), (*graph)->inputs.size());
    if (room < captures) break;
  }
  if (captures > room || !HasForm(std::span(node.inputs).last(captures), "W")) {
    return Invalid("it cannot capture ", captures, " values");
  }
  return captures;
}

}  // namespace

std::string_view OperandForm(std::string_view op) {
  static const auto* const forms = [] {
    auto* by_name = new HashMap<std::string_view, std::string_view>();
    for (const auto& [form, operators] : kOperandForms) {
      for (const std::string_view name : absl::StrSplit(operators, ' ')) (*by_name)[name] = form;
    }
    return by_name;
  }();
  const auto found = forms->find(op);
  return found != forms->end() ? found->second : "";
}

Status CheckForm(const Node& node) {
  FERRITE_ASSIGN(const size_t captures, CheckGraphs(node));
  if (node.op == kCustomOperator) return OkStatus();
  const std::string_view form = OperandForm(node.op);
  if (form.empty()) return Unsupported("unsupported operator ", node.op);
  const size_t arrow = form.find('>');
  const std::span inputs = std::span(node.inputs).first(node.inputs.size() - captures);
  if (!HasForm(inputs, form.substr(0, arrow)) || !HasForm(node.outputs, form.substr(arrow + 1)) ||
      (node.op == "Loop" && inputs.size() < 2)) {
    return Invalid("its inputs or outputs are not those of the operator");
  }
  FERRITE_TRY(CheckTypeAttributes(node.attributes));
  return CheckControlFlow(node);
}

}  // namespace ferrite::ops
