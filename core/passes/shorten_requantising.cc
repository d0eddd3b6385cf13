// Takes work out of a QuantizeLinear with one constant scale, in the chains that QDQ files have.

#include <optional>

#include "core/passes/matching.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// Within these, a byte times the scale and divided by it again rounds to that byte.
bool IsOrdinaryScale(std::optional<double> scale) {
  return scale && *scale > 1e-20 && *scale < 1e20;
}

// The codes behind `value`, if it is their dequantising by what `quantise` then quantises with.
ValueId SameCodes(const Rewriter& graph, ValueId value, const Node& quantise) {
  const Node* real = graph.Producer(value, "DequantizeLinear");
  if (real == nullptr) return {};
  const auto same = [&](int k) {
    const auto number = [&](const Node& node) {
      return node.input(k).valid() ? graph.Scalar(node.inputs[k]) : 0;
    };
    return number(quantise) && number(quantise) == number(*real);
  };
  return same(1) && same(2) ? real->inputs[0] : ValueId();
}

// The sums of an integer product, times a constant and perhaps plus one, in units of `scale`. Their
// rounding is unspecified, as a float product's is.
ValueId InSteps(Rewriter& graph, ValueId value, ValueId scale) {
  const std::optional<WithConstant> biased =
      SplitConstant(graph, graph.PrivateProducer(value, "Add"));
  const std::optional<WithConstant> scaled =
      SplitConstant(graph, graph.PrivateProducer(biased ? biased->variable : value, "Mul"));
  const Node* cast = scaled ? graph.Producer(scaled->variable, "Cast") : nullptr;
  if (cast == nullptr || !(graph.Producer(cast->inputs[0], "ConvInteger") ||
                           graph.Producer(cast->inputs[0], "MatMulInteger"))) {
    return {};
  }
  const ValueId steps =
      graph.Emit("Mul", {scaled->variable, graph.Emit("Div", {scaled->constant, scale})});
  return biased ? graph.Emit("Add", {steps, graph.Emit("Div", {biased->constant, scale})}) : steps;
}

}  // namespace

ValueId ShortenRequantising(Rewriter& graph, const Node& node) {
  if (node.op != "QuantizeLinear" || !IsOrdinaryScale(graph.Scalar(node.inputs[1])) ||
      node.attributes.Int("precision") != 0) {
    return {};
  }
  const DType dtype = graph.type(node.outputs[0]).dtype;
  if ((dtype != DType::kInt8 && dtype != DType::kUint8) ||
      graph.type(node.inputs[0]).dtype != DType::kFloat32 ||
      graph.type(node.inputs[1]).dtype != DType::kFloat32) {
    return {};
  }
  if (const ValueId codes = SameCodes(graph, node.inputs[0], node); codes.valid()) return codes;
  if (const Node* pool = graph.PrivateProducer(node.inputs[0], "MaxPool");
      pool && pool->outputs.size() == 1) {
    const ValueId codes = SameCodes(graph, pool->inputs[0], node);
    return codes.valid() ? graph.Emit(pool->op, {codes}, pool->attributes) : ValueId();
  }
  if (graph.Scalar(node.inputs[1]) == 1) return {};
  const ValueId steps = InSteps(graph, node.inputs[0], graph.Reshape(node.inputs[1], {}));
  if (!steps.valid()) return {};
  return graph.Emit(node.op, {steps, graph.Scalar(DType::kFloat32, 1), node.input(2)},
                    node.attributes);
}

}  // namespace ferrite::passes
