#include "core/ops/registry.h"

#include <algorithm>

#include "core/ops/families.h"
#include "core/ops/lowering.h"

namespace ferrite::ops {
namespace {

constexpr std::span<const Operator> (*kFamilies[])() = {
    ActivationOperators,
    AttentionOperators,
    BinaryOperators,
    BitPackingOperators,
    BlockQuantisedOperators,
    CarriedStateOperators,
    CastOperators,
    ConvolutionOperators,
    DeterminantOperators,
    EinsumOperators,
    EltwiseOperators,
    EncoderOperators,
    FlexAttentionOperators,
    GatherOperators,
    GeneratorOperators,
    GgufOperators,
    GroupOperators,
    GroupQueryAttentionOperators,
    IntegerProductOperators,
    LocalResponseOperators,
    LossOperators,
    MatMulOperators,
    MicrosoftAttentionOperators,
    MicrosoftFusionOperators,
    MlFeatureOperators,
    MlLinearOperators,
    MlScoreOperators,
    MlTreeOperators,
    NormalisationOperators,
    OptimiserOperators,
    PaddingOperators,
    PhiloxRandomOperators,
    PoolingGradientOperators,
    PoolingOperators,
    QLinearOperators,
    QuantiseOperators,
    RandomOperators,
    RearrangementOperators,
    RecurrentOperators,
    ReductionOperators,
    ResampleOperators,
    ReshapeOperators,
    ResizeOperators,
    RoiResampleOperators,
    SamplingOperators,
    ScanLoopOperators,
    ScanOperators,
    ScatterOperators,
    SelectionOperators,
    SharedCacheOperators,
    SignalOperators,
    SliceOperators,
    SuppressionOperators,
    TopKOperators,
    UnaryOperators,
    UnfoldingOperators,
    UniqueOperators,
    WinogradOperators,
};

}  // namespace

const Operator* FindOperator(std::string_view name) {
  for (const auto family : kFamilies) {
    for (const Operator& candidate : family()) {
      if (candidate.name == name) return &candidate;
    }
  }
  return nullptr;
}

std::vector<std::string_view> OperatorNames() {
  std::vector<std::string_view> names;
  for (const auto family : kFamilies) {
    for (const Operator& definition : family()) names.push_back(definition.name);
  }
  std::ranges::sort(names);
  return names;
}

StatusOr<std::vector<TensorType>> InferTypes(const Graph& graph, const Node& node,
                                             ShapeContext& shapes, int* needed_input) {
  const Operator* definition = FindOperator(node.op);
  if (definition == nullptr) return Unsupported("unsupported operator ", node.op);
  if (definition->lower == nullptr) return Internal(node.op, " has types only once it is expanded");
  Lowering lowering(graph, node, shapes);
  const Status status = definition->lower(lowering);
  if (needed_input != nullptr) *needed_input = lowering.needed_input();
  FERRITE_TRY(status);
  FERRITE_ASSIGN(const LoweredNode lowered, lowering.Finish());
  std::vector<TensorType> types;
  for (LocalId output : lowered.outputs) {
    types.push_back(output.valid() ? lowered.tensors[output.index()] : TensorType());
  }
  return types;
}

}  // namespace ferrite::ops
