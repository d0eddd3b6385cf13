// d / sqrt(mean(d^2) + epsilon) over the last axes becomes LayerNormalization when d is
// x - mean(x), and RMSNormalization otherwise. FoldIntoNormalisation adds the scale and bias.

#include "core/passes/matching.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// These give the argument of the function that they name, or an invalid id.

ValueId PowerOf(const Rewriter& graph, ValueId value, double exponent) {
  const Node* power = graph.Producer(value, "Pow");
  return power != nullptr && graph.Scalar(power->inputs[1]) == exponent ? power->inputs[0]
                                                                        : ValueId();
}

ValueId SquareOf(const Rewriter& graph, ValueId value) {
  const Node* product = graph.Producer(value, "Mul");
  if (product != nullptr && product->inputs[0] == product->inputs[1]) return product->inputs[0];
  return PowerOf(graph, value, 2);
}

ValueId RootOf(const Rewriter& graph, ValueId value) {
  const Node* root = graph.Producer(value, "Sqrt");
  return root != nullptr ? root->inputs[0] : PowerOf(graph, value, 0.5);
}

ValueId InverseRootOf(const Rewriter& graph, ValueId value) {
  if (const Node* inverse = graph.Producer(value, "Reciprocal")) {
    return RootOf(graph, inverse->inputs[0]);
  }
  if (const Node* quotient = graph.Producer(value, "Div")) {
    return graph.Scalar(quotient->inputs[0]) == 1 ? RootOf(graph, quotient->inputs[1]) : ValueId();
  }
  return PowerOf(graph, value, -0.5);
}

// Rewrites deviation / sqrt(radicand).
ValueId Normalise(Rewriter& graph, ValueId deviation, ValueId radicand) {
  const std::optional<WithConstant> sum = SplitConstant(graph, graph.Producer(radicand, "Add"));
  const std::optional<double> epsilon = sum ? graph.Scalar(sum->constant) : std::nullopt;
  if (!epsilon) return {};
  const std::optional<Reduction> variance = MatchReduction(graph, sum->variable, "ReduceMean");
  if (!variance || SquareOf(graph, variance->input) != deviation) return {};
  const int64_t axis = variance->axes.front();
  if (axis + std::ssize(variance->axes) != graph.rank(deviation)) return {};

  const Node* centring = graph.Producer(deviation, "Sub");
  const bool is_centred =
      centring != nullptr && MatchReduction(graph, centring->inputs[1], "ReduceMean") ==
                                 Reduction{centring->inputs[0], variance->axes};
  const ValueId one = graph.Scalar(graph.type(deviation).dtype, 1);
  return graph.Emit(is_centred ? "LayerNormalization" : "RMSNormalization",
                    {is_centred ? centring->inputs[0] : deviation, one},
                    {{"axis", axis}, {"epsilon", static_cast<float>(*epsilon)}});
}

}  // namespace

ValueId RecogniseLayerNormalisation(Rewriter& graph, const Node& node) {
  if ((node.op != "Mul" && node.op != "Div") || !GivesNarrowFloats(graph, node)) return {};
  if (node.op == "Div") return Normalise(graph, node.inputs[0], RootOf(graph, node.inputs[1]));
  const ValueId result = Normalise(graph, node.inputs[0], InverseRootOf(graph, node.inputs[1]));
  return result.valid() ? result
                        : Normalise(graph, node.inputs[1], InverseRootOf(graph, node.inputs[0]));
}

}  // namespace ferrite::passes
