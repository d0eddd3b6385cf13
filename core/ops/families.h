#pragma once

#include <span>

#include "core/ops/registry.h"

// The table of each family of operators, defined in the file of the same name.
// Only registry.cc includes this, so that a new family recompiles no other.
namespace ferrite::ops {

std::span<const Operator> ActivationOperators();
std::span<const Operator> AttentionOperators();
std::span<const Operator> BinaryOperators();
std::span<const Operator> BitPackingOperators();
std::span<const Operator> BlockQuantisedOperators();
std::span<const Operator> CarriedStateOperators();
std::span<const Operator> CastOperators();
std::span<const Operator> ConvolutionOperators();
std::span<const Operator> DeterminantOperators();
std::span<const Operator> EinsumOperators();
std::span<const Operator> EltwiseOperators();
std::span<const Operator> EncoderOperators();
std::span<const Operator> FlexAttentionOperators();
std::span<const Operator> GatherOperators();
std::span<const Operator> GeneratorOperators();
std::span<const Operator> GgufOperators();
std::span<const Operator> GroupOperators();
std::span<const Operator> GroupQueryAttentionOperators();
std::span<const Operator> IntegerProductOperators();
std::span<const Operator> LocalResponseOperators();
std::span<const Operator> LossOperators();
std::span<const Operator> MatMulOperators();
std::span<const Operator> MicrosoftAttentionOperators();
std::span<const Operator> MicrosoftFusionOperators();
std::span<const Operator> MlFeatureOperators();
std::span<const Operator> MlLinearOperators();
std::span<const Operator> MlScoreOperators();
std::span<const Operator> MlTreeOperators();
std::span<const Operator> NormalisationOperators();
std::span<const Operator> OptimiserOperators();
std::span<const Operator> PaddingOperators();
std::span<const Operator> PhiloxRandomOperators();
std::span<const Operator> PoolingGradientOperators();
std::span<const Operator> PoolingOperators();
std::span<const Operator> QLinearOperators();
std::span<const Operator> QuantiseOperators();
std::span<const Operator> RandomOperators();
std::span<const Operator> RearrangementOperators();
std::span<const Operator> RecurrentOperators();
std::span<const Operator> ReductionOperators();
std::span<const Operator> ResampleOperators();
std::span<const Operator> ReshapeOperators();
std::span<const Operator> ResizeOperators();
std::span<const Operator> RoiResampleOperators();
std::span<const Operator> SamplingOperators();
std::span<const Operator> ScanLoopOperators();
std::span<const Operator> ScanOperators();
std::span<const Operator> ScatterOperators();
std::span<const Operator> SelectionOperators();
std::span<const Operator> SharedCacheOperators();
std::span<const Operator> SignalOperators();
std::span<const Operator> SliceOperators();
std::span<const Operator> SuppressionOperators();
std::span<const Operator> TopKOperators();
std::span<const Operator> UnaryOperators();
std::span<const Operator> UnfoldingOperators();
std::span<const Operator> UniqueOperators();
std::span<const Operator> WinogradOperators();

}  // namespace ferrite::ops
