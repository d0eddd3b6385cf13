// Convolutions take Winograd's method as the option conv_algorithm says. Left to itself, it is used
// only where the first device has its own code and expects that to be faster.

#include <algorithm>

#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// More would make a tile's transform too large for one kernel.
constexpr int kMaxTransformedAxes = 2;
// The most taps along an axis of the Conv that stands for a ConvTranspose.
constexpr int64_t kMaxPhaseReach = 64;

// For each spatial axis, the results in a tile. It is 1 where there is nothing to save.
std::vector<int64_t> TilesFor(const Attributes& conv, const Shape& output) {
  const std::vector<int64_t> kernel = conv.Ints("kernel_shape"), strides = conv.Ints("strides");
  std::vector<int64_t> tiles(kernel.size(), 1);
  for (int k = static_cast<int>(kernel.size()) - 1, left = kMaxTransformedAxes; k >= 0 && left > 0;
       --k) {
    if (kernel[k] == 1 || strides[k] != 1) continue;
    tiles[k] = output[k + 2].UpperBound() <= 2 ? 2 : 4;
    --left;
  }
  return tiles;
}

ValueId AsWinograd(Rewriter& graph, const Node& node, bool forced) {
  const TensorType x = graph.type(node.inputs[0]);
  if (std::ranges::max(node.attributes.Ints("kernel_shape")) == 1) return {};
  Node native = node;
  native.op = "ferrite.WinogradConv";
  native.attributes.Set("forced", int64_t{forced});
  if (graph.IsNative(native)) return graph.Emit(native.op, node.inputs, native.attributes);
  if (!forced) return {};

  const std::vector<int64_t> tiles = TilesFor(node.attributes, graph.shape(node.outputs[0]));
  if (std::ranges::max(tiles) == 1) return {};
  Attributes attributes = node.attributes;
  attributes.Set("tiles", tiles);
  const ValueId input = graph.Emit("ferrite.WinogradInput", {node.inputs[0]}, attributes);
  const ValueId filter = graph.Emit("ferrite.WinogradFilter", {node.inputs[1]}, attributes);
  attributes.Set("input_shape", x.shape);
  attributes.Set("dtype", static_cast<int64_t>(x.dtype));
  return graph.Emit("ferrite.WinogradOutput", {graph.Emit("MatMul", {input, filter})}, attributes);
}

// Result q * stride + phase reads the input around pixel q. The next sweep takes that Conv on.
ValueId AsConvolutionOfPhases(Rewriter& graph, const Node& node) {
  const Attributes& given = node.attributes;
  if (given.Has("auto_pad")) return {};
  const std::vector<int64_t> kernel = given.Ints("kernel_shape"), strides = given.Ints("strides"),
                             pads = given.Ints("pads");
  const size_t count = kernel.size();
  std::vector<int64_t> lowest(count), reach(count), margins(2 * count);
  for (size_t k = 0; k < count; ++k) {
    const int64_t span = (kernel[k] - 1) * given.Ints("dilations")[k];
    margins[k] = std::max<int64_t>(span - pads[k], 0) / strides[k];
    lowest[k] = -margins[k];
    reach[k] = margins[k] + std::max<int64_t>(strides[k] - 1 + pads[k], 0) / strides[k] + 1;
    if (reach[k] > kMaxPhaseReach) return {};
    // The results beyond (input - 1) * stride.
    const int64_t last = span + 1 + given.Ints("output_padding")[k] - pads[k] - pads[count + k];
    margins[count + k] =
        std::max<int64_t>(CeilDiv(last, strides[k]).constant() + reach[k] - 2 - margins[k], 0);
  }
  if (std::ranges::max(reach) == 1) return {};

  Attributes phases = given;
  phases.Set("lowest", lowest);
  phases.Set("reach", reach);
  const std::vector<int64_t> ones(count, 1);
  const ValueId sums = graph.Emit(
      "Conv", {node.inputs[0], graph.Emit("ferrite.PhaseFilter", {node.inputs[1]}, phases)},
      {{"kernel_shape", reach},
       {"strides", ones},
       {"dilations", ones},
       {"pads", margins},
       {"group", given.Int("group", 1)}});
  phases.Set("shape", graph.shape(node.outputs[0]));
  return graph.Emit("ferrite.InterleavePhases", {sums}, phases);
}

}  // namespace

ValueId ChooseWinograd(Rewriter& graph, const Node& node) {
  const ConvAlgorithm algorithm = graph.numerics().conv_algorithm;
  const bool forced = algorithm == ConvAlgorithm::kWinograd;
  const bool transposed = node.op == "ConvTranspose";
  if (algorithm == ConvAlgorithm::kDirect ||
      !(node.op == "Conv" || node.op == "ferrite.MixedConv" || (transposed && forced))) {
    return {};
  }
  if (ElementCount(graph.shape(node.inputs[0])) == 0 ||
      ElementCount(graph.shape(node.inputs[1])) == 0)
    return {};
  return transposed ? AsConvolutionOfPhases(graph, node) : AsWinograd(graph, node, forced);
}

}  // namespace ferrite::passes
