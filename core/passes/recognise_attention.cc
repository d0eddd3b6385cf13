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

// The tensor whose matrices `value` only stacks in another way, for its one reader. Or an invalid
// id.
ValueId Restacked(const Rewriter& graph, ValueId value) {
  const ValueId inner = graph.SoleReader(value) != nullptr ? graph.ReshapedFrom(value) : ValueId();
  if (!inner.valid() || std::min(graph.rank(inner), graph.rank(value)) < 2) return {};
  const Shape before = graph.shape(inner), after = graph.shape(value);
  return std::ranges::equal(std::span(before).last(2), std::span(after).last(2)) ? inner
                                                                                 : ValueId();
}

// What `value` is, behind any number of those.
ValueId BehindRestacking(const Rewriter& graph, ValueId value) {
  for (ValueId inner = value; inner.valid(); inner = Restacked(graph, inner)) value = inner;
  return value;
}

// The matrices of `matrices`, stacked as those of `stack` are.
Shape StackedLike(Shape stack, const Shape& matrices) {
  std::copy(matrices.end() - 2, matrices.end(), stack.end() - 2);
  return stack;
}

struct Scores {
  // An Add or a Where that masks the scores, and which of its inputs they are.
  struct Masking {
    const Node* node;
    int operand;
  };

  const Node* product = nullptr;
  Scale scale;
  std::vector<Masking> maskings;  // In the order in which they run.
};

constexpr int kMaxMaskings = 3;

std::optional<Scores> MatchScores(const Rewriter& graph, ValueId value,
                                  int maskings_left = kMaxMaskings) {
  Scores unmasked;
  ValueId inner = value;
  for (ValueId next = value; next.valid(); next = Restacked(graph, inner)) {
    inner = PeelScale(graph, next, unmasked.scale);
  }
  unmasked.product = graph.PrivateProducer(inner, "MatMul");
  if (unmasked.product != nullptr) return unmasked;

  value = BehindRestacking(graph, value);
  const Node* sum = graph.PrivateProducer(value, "Add");
  const Node* masking = sum != nullptr ? sum : graph.PrivateProducer(value, "Where");
  if (masking == nullptr || maskings_left == 0) return std::nullopt;
  for (int side : {0, 1}) {
    const int operand = sum != nullptr ? side : side + 1;
    // Filling with a number is adding it only if it is so low that it absorbs any score.
    constexpr double kAbsorbing = -1e30;
    if (sum == nullptr && !(graph.Scalar(masking->inputs[2 - side]).value_or(0) <= kAbsorbing)) {
      continue;
    }
    if (std::optional<Scores> scores =
            MatchScores(graph, masking->inputs[operand], maskings_left - 1)) {
      scores->maskings.push_back({masking, operand});
      return scores;
    }
  }
  return std::nullopt;
}

// `mask`, which broadcasts to scores of shape `from`, for the same scores in the shape `to`.
// Invalid if it would have to be repeated.
ValueId RestackMask(Rewriter& graph, ValueId mask, const Shape& from, const Shape& to) {
  if (from == to) return mask;
  Shape shape = graph.shape(mask);
  shape.insert(shape.begin(), from.size() - shape.size(), 1);
  const auto moving = [](Shape stack) {
    stack.resize(stack.size() - 2);
    std::erase(stack, 1);
    return stack;
  };
  if (moving(shape).empty()) return graph.Reshape(mask, {shape.end() - 2, shape.end()});
  if (moving(shape) == moving(from)) return graph.Reshape(mask, StackedLike(to, shape));
  if (moving(from) != moving(to)) return {};
  // Only axes of size 1 come or go.
  Shape restacked = StackedLike(to, shape);
  for (size_t axis = 0, source = 0; axis + 2 < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (from[source] == 1) ++source;
    restacked[axis] = shape[source++];
  }
  return graph.Reshape(mask, restacked);
}

// All the maskings as one term of the product's result, or an invalid id.
ValueId AdditiveMask(Rewriter& graph, const Scores& scores) {
  const Shape stack = graph.shape(scores.product->outputs[0]);
  ValueId total;
  for (const auto& [node, operand] : scores.maskings) {
    std::vector<ValueId> inputs = node->inputs;
    const Shape shape = graph.shape(node->outputs[0]);
    if (ElementCount(shape) != ElementCount(stack)) return {};
    for (int k = 0; k < std::ssize(inputs); ++k) {
      if (k == operand) continue;
      inputs[k] = RestackMask(graph, inputs[k], shape, stack);
      if (!inputs[k].valid()) return {};
      // Folding their sum could make a constant as large as the scores.
      if (node->op == "Add" && graph.constant(total).defined() &&
          graph.constant(inputs[k]).defined())
        return {};
    }
    if (node->op == "Add" && !total.valid()) {
      total = inputs[1 - operand];
      continue;
    }
    inputs[operand] = total.valid() ? total : graph.Scalar(graph.type(inputs[operand]).dtype, 0);
    total = graph.Emit(node->op, inputs);
  }
  return total;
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
  const ValueId weights = BehindRestacking(graph, node.inputs[0]);
  const ValueId guarded = BehindNanGuard(graph, weights);
  const Node* softmax = guarded.valid() ? graph.Producer(guarded, "Softmax")
                                        : graph.PrivateProducer(weights, "Softmax");
  if (softmax == nullptr || !IsAlongLastAxis(graph, *softmax)) return {};
  std::optional<Scores> scores = MatchScores(graph, softmax->inputs[0]);
  if (!scores) return {};

  Scale& scale = scores->scale;
  ValueId q = PeelScale(graph, scores->product->inputs[0], scale);
  ValueId k = PeelScale(graph, scores->product->inputs[1], scale);
  ValueId v = node.inputs[1];
  const int rank = graph.rank(q);
  if ((rank != 3 && rank != 4) || graph.rank(k) != rank || graph.rank(v) < 2) return {};
  const Shape stack = graph.shape(scores->product->outputs[0]);
  if (const Shape last = graph.shape(node.inputs[0]); last != stack) {
    if (ElementCount(last) != ElementCount(stack) ||
        graph.shape(v) != StackedLike(last, graph.shape(v)))
      return {};
    v = graph.Reshape(v, StackedLike(stack, graph.shape(v)));
  }
  if (graph.rank(v) != rank) return {};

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
  if (!scores->maskings.empty()) inputs.push_back(AdditiveMask(graph, *scores));
  for (ValueId& input : inputs) {
    if (!input.valid() || graph.rank(input) > rank) return {};
    input = WithFourAxes(graph, input, rank);
  }
  const ValueId result =
      graph.Emit("ferrite.ScaledAttention", inputs,
                 {{"scale", scale.constant}, {"zero_masked_rows", int64_t{guarded.valid()}}});
  return graph.Reshape(result, graph.shape(node.outputs[0]));
}

}  // namespace ferrite::passes
