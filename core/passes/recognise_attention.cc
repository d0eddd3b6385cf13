// softmax(scale * Q K^T + mask) V becomes ferrite.ScaledAttention, which never stores the scores.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/passes/matching.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// All that the scores are multiplied or divided by, wherever the model applies it.
struct Scale {
  float constant = 1;
  // Scalars known only at run time, each with its operator. They move to the queries.
  std::vector<std::pair<std::string, ValueId>> dynamic;
};

// Takes the scalar factors off `value`, and gives what they multiply.
ValueId PeelScale(const Rewriter& graph, ValueId value, Scale& scale) {
  const auto is_scalar = [&](ValueId id) { return ElementCount(graph.shape(id)) == 1; };
  while (true) {
    const Node* node = graph.PrivateProducer(value, "Mul");
    const int k = node != nullptr && is_scalar(node->inputs[0]) ? 0 : 1;
    if (node == nullptr) node = graph.PrivateProducer(value, "Div");
    if (node == nullptr || !is_scalar(node->inputs[k]) ||
        graph.rank(node->inputs[1 - k]) != graph.rank(value)) {
      return value;
    }
    if (const std::optional<double> number = graph.Scalar(node->inputs[k])) {
      const double total = node->op == "Mul" ? scale.constant * *number : scale.constant / *number;
      using Limits = std::numeric_limits<float>;
      if (!(total >= Limits::min() && total <= Limits::max())) return value;
      scale.constant = static_cast<float>(total);
    } else {
      scale.dynamic.emplace_back(node->op, node->inputs[k]);
    }
    value = node->inputs[1 - k];
  }
}

struct Scores {
  const Node* product = nullptr;
  Scale scale;
  // The Add or Where that masks the scores, and which of its inputs they are.
  const Node* masking = nullptr;
  int operand = 0;
};

std::optional<Scores> MatchUnmasked(const Rewriter& graph, ValueId value) {
  Scores scores;
  scores.product = graph.PrivateProducer(PeelScale(graph, value, scores.scale), "MatMul");
  return scores.product != nullptr ? std::optional(scores) : std::nullopt;
}

std::optional<Scores> MatchScores(const Rewriter& graph, ValueId value) {
  const Node* sum = graph.PrivateProducer(value, "Add");
  const Node* masking = sum != nullptr ? sum : graph.PrivateProducer(value, "Where");
  if (masking == nullptr) return MatchUnmasked(graph, value);
  for (int side : {0, 1}) {
    const int operand = sum != nullptr ? side : side + 1;
    // Filling with a number is adding it only if it is so low that it absorbs any score.
    constexpr double kAbsorbing = -1e30;
    if (sum == nullptr && !(graph.Scalar(masking->inputs[2 - side]).value_or(0) <= kAbsorbing)) {
      continue;
    }
    if (std::optional<Scores> scores = MatchUnmasked(graph, masking->inputs[operand])) {
      scores->masking = masking;
      scores->operand = operand;
      return scores;
    }
  }
  return std::nullopt;
}

ValueId AdditiveMask(Rewriter& graph, const Scores& scores) {
  std::vector<ValueId> inputs = scores.masking->inputs;
  if (scores.masking->op == "Add") return inputs[1 - scores.operand];
  inputs[scores.operand] = graph.Scalar(graph.type(inputs[scores.operand]).dtype, 0);
  return graph.Emit("Where", inputs);
}

// The p of Where(IsNaN(p), 0, p), with which exporters zero the rows that are wholly masked.
ValueId BehindNanGuard(const Rewriter& graph, ValueId value) {
  const Node* choice = graph.PrivateProducer(value, "Where");
  const Node* test = choice ? graph.PrivateProducer(choice->inputs[0], "IsNaN") : nullptr;
  const bool matches = test != nullptr && test->inputs[0] == choice->inputs[2] &&
                       graph.Scalar(choice->inputs[1]) == 0 &&
                       graph.ReadCount(test->inputs[0]) == 2;
  return matches ? test->inputs[0] : ValueId();
}

template <typename T>
std::vector<T> SwapLastTwo(std::vector<T> list) {
  std::swap(list[list.size() - 2], list.back());
  return list;
}

// Transposes each matrix of `value`, by undoing the model's own transposition where there is one.
ValueId TransposeMatrices(Rewriter& graph, ValueId value) {
  const Shape shape = graph.shape(value);
  const ValueId inner = graph.ReshapedFrom(value);
  if (graph.Producer(inner, "Transpose") != nullptr && graph.rank(inner) >= 2) {
    const Shape before = graph.shape(inner);
    if (graph.shapes().Equal(std::span(before).last(2), std::span(shape).last(2))) {
      return graph.Reshape(TransposeMatrices(graph, inner), SwapLastTwo(shape));
    }
  }
  std::vector<int64_t> order;
  if (const Node* transpose = graph.Producer(value, "Transpose")) {
    order = Permutation(graph, *transpose);
    value = transpose->inputs[0];
  } else {
    for (int axis = 0; axis < std::ssize(shape); ++axis) order.push_back(axis);
  }
  order = SwapLastTwo(order);
  return std::ranges::is_sorted(order) ? value
                                       : graph.Emit("Transpose", {value}, {{"perm", order}});
}

// Keys or values, and the shape [B, Hk, S, D] that they are to be read in.
struct Heads {
  ValueId value;
  Shape shape;
};

// Looks behind the Expand that repeats each head for a group of query heads.
Heads Ungroup(const Rewriter& graph, ValueId value) {
  const Shape shape = graph.shape(value);
  const ValueId reshaped = graph.ReshapedFrom(value);
  const Node* expand = graph.Producer(reshaped.valid() ? reshaped : value, "Expand");
  if (expand == nullptr) return {value, shape};
  const Shape from = graph.shape(expand->inputs[0]);
  const Shape to = graph.shape(expand->outputs[0]);
  if (from.size() != to.size() || (to.size() != 4 && to.size() != 5)) return {value, shape};

  const size_t repeated = to.size() - 3;
  Shape unrepeated = to;
  unrepeated[repeated] = 1;
  const Shape kept = {shape[0], repeated == 2 ? to[1] : 1, shape[2], shape[3]};
  const Shape outer = {to[0], kept[1], to[repeated + 1], to[repeated + 2]};
  if (!graph.shapes().Equal(from, unrepeated) || !graph.shapes().Equal(outer, kept)) {
    return {value, shape};
  }
  return {expand->inputs[0], kept};
}

// Gives `value`, which broadcasts to `rank` axes, four. Without an axis of heads there is one head.
ValueId WithFourAxes(Rewriter& graph, ValueId value, int rank) {
  Shape shape = graph.shape(value);
  shape.insert(shape.begin(), rank - shape.size(), 1);
  shape.insert(shape.end() - 2, 4 - rank, 1);
  return graph.Reshape(value, shape);
}

}  // namespace

ValueId RecogniseAttention(Rewriter& graph, const Node& node) {
  if (node.op != "MatMul" || !GivesNarrowFloats(graph, node)) return {};
  const ValueId guarded = BehindNanGuard(graph, node.inputs[0]);
  const Node* softmax = guarded.valid() ? graph.Producer(guarded, "Softmax")
                                        : graph.PrivateProducer(node.inputs[0], "Softmax");
  if (softmax == nullptr || !IsAlongLastAxis(graph, *softmax)) return {};
  std::optional<Scores> scores = MatchScores(graph, softmax->inputs[0]);
  if (!scores) return {};

  Scale& scale = scores->scale;
  ValueId q = PeelScale(graph, scores->product->inputs[0], scale);
  ValueId k = PeelScale(graph, scores->product->inputs[1], scale);
  ValueId v = node.inputs[1];
  const int rank = graph.rank(q);
  if ((rank != 3 && rank != 4) || graph.rank(k) != rank || graph.rank(v) != rank ||
      graph.rank(node.inputs[0]) != rank) {
    return {};
  }

  for (const auto& [op, factor] : scale.dynamic) q = graph.Emit(op, {q, factor});
  k = TransposeMatrices(graph, k);
  if (rank == 4 && graph.rank(k) == 4) {
    const Heads keys = Ungroup(graph, k);
    const Heads values = Ungroup(graph, v);
    if (keys.shape[1] == values.shape[1]) {
      k = graph.Reshape(keys.value, keys.shape);
      v = graph.Reshape(values.value, values.shape);
    }
  }
  std::vector<ValueId> inputs = {q, k, v};
  if (scores->masking != nullptr) inputs.push_back(AdditiveMask(graph, *scores));
  for (ValueId& input : inputs) {
    if (graph.rank(input) > rank) return {};
    input = WithFourAxes(graph, input, rank);
  }
  const ValueId result =
      graph.Emit("ferrite.ScaledAttention", inputs,
                 {{"scale", scale.constant}, {"zero_masked_rows", int64_t{guarded.valid()}}});
  return rank == 4 ? result : graph.Reshape(result, graph.shape(node.outputs[0]));
}

}  // namespace ferrite::passes
