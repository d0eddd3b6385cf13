// Two spellings become a plain Softmax: its formula, and the old opsets' form, which flattens the
// input to a matrix first.

#include "core/passes/matching.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// e / sum(e), where e is exp(x - max(x)).
ValueId FromFormula(Rewriter& graph, const Node& quotient) {
  const Node* exponential = graph.Producer(quotient.inputs[0], "Exp");
  const Node* shift = exponential ? graph.Producer(exponential->inputs[0], "Sub") : nullptr;
  const std::optional<Reduction> sum = MatchReduction(graph, quotient.inputs[1], "ReduceSum");
  if (shift == nullptr || !sum || sum->input != quotient.inputs[0] || sum->axes.size() != 1 ||
      MatchReduction(graph, shift->inputs[1], "ReduceMax") !=
          Reduction{shift->inputs[0], sum->axes}) {
    return {};
  }
  return graph.Emit("Softmax", {shift->inputs[0]}, {{"axis", int64_t{sum->axes[0]}}});
}

// Reshaping around a Softmax does nothing if it keeps the rows.
ValueId FromFlattened(Rewriter& graph, ValueId output) {
  const Node* softmax = graph.PrivateProducer(graph.ReshapedFrom(output), "Softmax");
  if (softmax == nullptr || !IsAlongLastAxis(graph, *softmax)) return {};
  const Shape shape = graph.shape(output);
  const ValueId x = graph.FindWithShape(softmax->inputs[0], shape);
  if (!x.valid() || shape.empty() || shape.back() != graph.shape(softmax->inputs[0]).back())
    return {};
  return graph.Emit("Softmax", {x});
}

}  // namespace

ValueId RecogniseSoftmax(Rewriter& graph, const Node& node) {
  return node.op == "Div" ? FromFormula(graph, node) : FromFlattened(graph, node.outputs[0]);
}

}  // namespace ferrite::passes
