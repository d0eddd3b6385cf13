// The tree ensembles of ai.onnx.ml. A forest becomes constant tables, which one kernel walks.

#include <algorithm>
#include <limits>

#include "core/kernel/math.h"
#include "core/ops/forest.h"
#include "core/ops/ml_scores.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

using kernel::Op;
using kernel::Type;
using Values = Body::Values;

enum class Aggregate { kSum, kAverage, kMin, kMax };

// The columns of the table of nodes. kTest is the feature above kOutcomeBits of Forest::Outcome.
// kDetail is a leaf's number, or another node's Forest::Node::first_member.
enum Column { kTest, kIfTrue, kIfFalse, kDetail, kColumns };
constexpr int kOutcomeBits = 4;

constexpr int64_t kMostTableElements = int64_t{1} << 27;
// Bounds the padding of leaves, which can grow with the square of a file's size.
constexpr int64_t kMostIdleVotes = int64_t{1} << 23;
// Up to this depth every walk takes as many steps as the longest, so that a vector of samples can
// walk together.
constexpr int64_t kMostLockstepDepth = 24;
// Trees are shared among at most this many points of the grid for each sample.
constexpr int64_t kMostBlocks = 32;
constexpr int64_t kLeastTreesPerBlock = 8;

Op Combination(Aggregate aggregate) {
  if (aggregate == Aggregate::kMin) return Op::kMin;
  return aggregate == Aggregate::kMax ? Op::kMax : Op::kAdd;
}

struct Walk {
  Operand x;
  Operand nodes;
  Operand splits;
  Operand roots;
  Operand weights;  // [leaves, votes]
  Operand targets;  // The same, or omitted when vote k is for target k.
  Operand members;  // May be omitted.
  int64_t depth = 0;

  Expr Field(const Index& i, const Expr& node, Column column) const {
    return nodes[i.At({node, Dim(column)})];
  }

  Expr IsMember(const Index& i, const Expr& first, const Expr& value) const {
    return i.body().Fold(members.size(0), {false}, [&](const Expr& k, const Values& state) {
      const Expr member = members[i.At({first + k})];
      i.body().BreakIf(state[0] || IsNan(member));
      return Values{member == value};
    })[0];
  }

  // The leaf of `tree` for `sample`.
  Expr Leaf(const Index& i, const Expr& tree, const Expr& sample) const {
    Body& body = i.body();
    const auto step = [&](const Expr&, const Values& state) {
      const Expr& node = state[0];
      if (depth > kMostLockstepDepth || members.defined()) {
        body.BreakIf(Convert(Field(i, node, kIfTrue), Type::kIndex) == node);
      }
      const Expr test = Field(i, node, kTest);
      const Expr value = x[i.At({sample, test >> kOutcomeBits})], split = splits[i.At({node})];
      const auto flag = [](Forest::Outcome outcome) { return Convert(int{outcome}, Type::kI32); };
      Expr outcome = Select(value < split, flag(Forest::kLess),
                            Select(value == split, flag(Forest::kEqual), flag(Forest::kGreater)));
      if (members.defined()) {
        const Expr first = Convert(Field(i, node, kDetail), Type::kIndex);
        const auto look_up = [&] {
          return Select(IsMember(i, first, value), flag(Forest::kEqual), flag(Forest::kLess));
        };
        outcome = body.Choose(first >= 0, look_up, [&] { return outcome; });
      }
      const Expr holds = (test & Select(IsNan(value), flag(Forest::kMissing), outcome)) != 0;
      const Expr branch = Select(holds, Dim(kIfTrue), Dim(kIfFalse));
      return Values{Convert(nodes[i.At({node, branch})], Type::kIndex)};
    };
    const Expr root = Convert(roots[i.At({tree})], Type::kIndex);
    return Field(i, body.Fold(depth, {root}, step)[0], kDetail);
  }
};

// ferrite.WalkForest takes the tensors of a Walk, and gives [samples, `targets`].
Status LowerWalkForest(Lowering& op) {
  const Walk walk = {op.Input(0), op.Input(1), op.Input(2), op.Input(3),
                     op.Input(4), op.Input(5), op.Input(6), op.attributes().Int("depth")};
  const auto aggregate = static_cast<Aggregate>(op.attributes().Int("aggregate"));
  const Op combine = Combination(aggregate);
  const Expr nothing = kernel::Identity(combine, walk.x.compute_type());
  const Dim samples = walk.x.size(0), trees = walk.roots.size(0);
  const Dim targets = op.attributes().Int("targets");
  const Dim per_block = Max(CeilDiv(trees, kMostBlocks), kLeastTreesPerBlock);
  const Dim blocks = CeilDiv(trees, per_block);

  const Operand totals = Stored(op, walk.x.dtype(), {blocks, targets, samples},
                                [=](const Index&) { return Expr(nothing); });
  op.Launch({blocks, samples}, [=](const Index& i) {
    const Expr first = i[0] * per_block;
    i.body().For(Min(trees - first, per_block), [&](const Expr& tree) {
      const Expr leaf = walk.Leaf(i, first + tree, i[1]);
      i.body().For(walk.weights.size(1), [&](const Expr& k) {
        const Index vote = i.At({leaf, k});
        const Index at = i.At({i[0], walk.targets.defined() ? walk.targets[vote] : k, i[1]});
        totals.Store(at, Combine(combine, totals[at], walk.weights[vote]));
      });
    });
  });
  return op.Define(0, walk.x.dtype(), {samples, targets}, [=](const Index& i) {
    const Expr total = i.body().Reduce(combine, blocks, [&](const Expr& block) {
      return totals[i.At({block, i[1], i[0]})];
    });
    if (aggregate == Aggregate::kAverage) return total / trees;
    return Select(total == nothing, 0, total);
  });
}

// The weights and the targets of a Walk. A leaf with fewer votes gets some that change nothing.
StatusOr<std::pair<ValueId, ValueId>> VoteTables(Expansion& op, const Forest& forest, DType dtype,
                                                 int64_t target_count, Aggregate aggregate) {
  int64_t width = 1, vote_count = 0;
  bool in_order = true;
  for (const std::vector<Forest::Vote>& votes : forest.leaves) {
    width = std::max(width, std::ssize(votes));
    vote_count += std::ssize(votes);
    for (int64_t k = 0; k < std::ssize(votes); ++k) {
      if (votes[k].target < 0 || votes[k].target >= target_count) {
        return Invalid("a leaf votes for ", votes[k].target, ", but there are ", target_count,
                       " targets");
      }
      in_order = in_order && votes[k].target == k;
    }
  }
  const std::vector<int64_t> shape = {std::ssize(forest.leaves), width};
  if (shape[0] * width > std::min(vote_count * 2 + kMostIdleVotes, kMostTableElements)) {
    return Exhausted(shape[0], " leaves with up to ", width, " votes are too many");
  }
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double nothing = aggregate == Aggregate::kMin   ? kInfinity
                         : aggregate == Aggregate::kMax ? -kInfinity
                                                        : 0;
  std::vector<double> weights;
  std::vector<int64_t> targets;
  for (std::vector<Forest::Vote> votes : forest.leaves) {
    votes.resize(width, {0, nothing});
    for (const Forest::Vote& vote : votes) {
      weights.push_back(vote.weight);
      targets.push_back(vote.target);
    }
  }
  return std::pair(
      op.Constant(Tensor::FromDoubles(dtype, shape, weights)),
      in_order ? ValueId() : op.Constant(Tensor::FromInts(DType::kInt32, shape, targets)));
}

StatusOr<ValueId> ForestScores(Expansion& op, const Samples& x, const Forest& forest,
                               int64_t target_count, Aggregate aggregate) {
  if (target_count < 1 || target_count > kMostTableElements) {
    return Invalid("there cannot be ", target_count, " targets");
  }
  std::vector<int64_t> nodes;
  std::vector<double> splits;
  int64_t last_feature = 0;
  for (const Forest::Node& node : forest.nodes) {
    if (node.feature < 0 || node.feature >= kMostTableElements) {
      return Invalid("there is no feature ", node.feature);
    }
    last_feature = std::max(last_feature, node.feature);
    nodes.insert(nodes.end(), {node.feature << kOutcomeBits | node.outcomes, node.if_true,
                               node.if_false, node.leaf >= 0 ? node.leaf : node.first_member});
    splits.push_back(node.split);
  }
  if (op.shapes().AtMost(x.features, last_feature)) {
    return Invalid("the trees read feature ", last_feature, ", but the input has only ",
                   op.shapes().Sample(x.features));
  }
  FERRITE_ASSIGN(const auto votes, VoteTables(op, forest, x.dtype, target_count, aggregate));
  const auto reals = [&](const std::vector<double>& values) {
    return op.Constant(Tensor::FromDoubles(x.dtype, {std::ssize(values)}, values));
  };
  return op.Emit(
      "ferrite.WalkForest",
      {x.value, op.Constant(Tensor::FromInts(DType::kInt32, {std::ssize(splits), kColumns}, nodes)),
       reals(splits),
       op.Constant(Tensor::FromInts(DType::kInt32, {std::ssize(forest.roots)}, forest.roots)),
       votes.first, votes.second, forest.members.empty() ? ValueId() : reals(forest.members)},
      {{"depth", forest.depth},
       {"targets", target_count},
       {"aggregate", static_cast<int64_t>(aggregate)}});
}

StatusOr<ValueId> PlusBase(Expansion& op, ValueId scores, DType dtype,
                           const std::vector<double>& base, int64_t count) {
  if (base.empty()) return scores;
  if (base.size() != 1 && std::ssize(base) != count) {
    return Invalid("base_values has ", base.size(), " values, but there are ", count, " scores");
  }
  return op.Emit("Add",
                 {scores, op.Constant(Tensor::FromDoubles(dtype, {std::ssize(base)}, base))});
}

Status ExpandTreeEnsemble(Expansion& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_ASSIGN(const Samples x, ReadSamples(op));
  FERRITE_ASSIGN(const Transform transform, ReadTransform(op));
  FERRITE_ASSIGN(const Forest forest, ReadForest(op.attributes()));
  static constexpr Aggregate kNumbered[] = {Aggregate::kAverage, Aggregate::kSum, Aggregate::kMin,
                                            Aggregate::kMax};
  const int64_t aggregate = op.attributes().Int("aggregate_function", 1);
  if (aggregate < 0 || aggregate >= std::ssize(kNumbered)) {
    return Invalid("aggregate_function ", aggregate, " is not from 0 to 3");
  }
  FERRITE_ASSIGN(
      const ValueId scores,
      ForestScores(op, x, forest, op.attributes().Int("n_targets", 1), kNumbered[aggregate]));
  op.SetOutput(0, Converted(op, Transformed(op, scores, transform), op.InputType(0).dtype));
  return OkStatus();
}

Status ExpandTreeEnsembleRegressor(Expansion& op) {
  const Attributes& attributes = op.attributes();
  FERRITE_ASSIGN(const Samples x, ReadSamples(op));
  FERRITE_ASSIGN(const Transform transform, ReadTransform(op));
  FERRITE_ASSIGN(const Forest forest, ReadNumberedForest(attributes, "target_"));
  FERRITE_ASSIGN(const int aggregate,
                 ReadChoice(op, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  const int64_t targets = attributes.Int("n_targets", 1);
  FERRITE_ASSIGN(ValueId scores,
                 ForestScores(op, x, forest, targets, static_cast<Aggregate>(aggregate)));
  FERRITE_ASSIGN(scores,
                 PlusBase(op, scores, x.dtype, ReadReals(attributes, "base_values"), targets));
  op.SetOutput(0, Converted(op, Transformed(op, scores, transform), DType::kFloat32));
  return OkStatus();
}

// Converters write a model of two classes with votes for only one, which mean the second. They are
// its probability if they could be one, and otherwise its margin.
Status ExpandTreeEnsembleClassifier(Expansion& op) {
  FERRITE_ASSIGN(const Samples x, ReadSamples(op));
  FERRITE_ASSIGN(const Transform transform, ReadTransform(op));
  FERRITE_ASSIGN(const Tensor labels, ReadLabels(op, "classlabels_int64s"));
  FERRITE_ASSIGN(Forest forest, ReadNumberedForest(op.attributes(), "class_"));
  std::vector<double> base = ReadReals(op.attributes(), "base_values");
  const std::vector<int64_t> voted = op.attributes().Ints("class_ids");
  const bool binary = labels.element_count() == 2 && !voted.empty() &&
                      (voted[0] == 0 || voted[0] == 1) &&
                      std::ranges::count(voted, voted[0]) == std::ssize(voted);
  bool is_probability = transform == Transform::kNone || transform == Transform::kProbit;
  if (binary) {
    if (base.size() == 2) base = {base[voted[0]]};
    for (std::vector<Forest::Vote>& votes : forest.leaves) {
      for (Forest::Vote& vote : votes) {
        vote.target = 0;
        is_probability = is_probability && vote.weight >= 0;
      }
    }
  }
  const int64_t count = binary ? 1 : labels.element_count();
  FERRITE_ASSIGN(ValueId scores, ForestScores(op, x, forest, count, Aggregate::kSum));
  FERRITE_ASSIGN(scores, PlusBase(op, scores, x.dtype, base, count));
  if (binary) scores = BothClasses(op, scores, x.dtype, is_probability ? 1 : 0);
  return Classify(op, labels, scores, scores);
}

constexpr Operator kMlTreeOperators[] = {
    {"ai.onnx.ml.TreeEnsemble", nullptr, ExpandTreeEnsemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", nullptr, ExpandTreeEnsembleClassifier},
    {"ai.onnx.ml.TreeEnsembleRegressor", nullptr, ExpandTreeEnsembleRegressor},
    {"ferrite.WalkForest", LowerWalkForest},
};

}  // namespace

std::span<const Operator> MlTreeOperators() { return kMlTreeOperators; }

}  // namespace ferrite::ops
