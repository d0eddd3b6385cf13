// The linear models and the support vector machines of ai.onnx.ml.

#include <algorithm>
#include <cmath>

#include "core/kernel/math.h"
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

constexpr int64_t kMostPairedClasses = 1 << 15;

// The attribute `name`, as `rows` vectors like the samples, one in each column.
StatusOr<ValueId> Columns(Expansion& op, const Samples& x, const char* name, int64_t rows) {
  if (rows < 1) return Invalid(name, " must hold at least one vector");
  FERRITE_ASSIGN(const ValueId table,
                 FloatTable(op, name, x.dtype, {rows, op.shapes().Specialise(x.features)}));
  return Permuted(op, table, {1, 0});
}

// The attribute `biases` has no value, one, or one for each score.
StatusOr<ValueId> LinearScores(Expansion& op, const Samples& x, int64_t count, const char* biases) {
  FERRITE_ASSIGN(const ValueId weights, Columns(op, x, "coefficients", count));
  const ValueId products = op.Emit("MatMul", {x.value, weights});
  const size_t given = op.attributes().Floats(biases).size();
  if (given == 0) return products;
  FERRITE_ASSIGN(const ValueId offsets, FloatTable(op, biases, x.dtype, {given == 1 ? 1 : count}));
  return op.Emit("Add", {products, offsets});
}

Status Regress(Expansion& op, ValueId scores) {
  FERRITE_ASSIGN(const Transform transform, ReadTransform(op));
  op.SetOutput(0, Converted(op, Transformed(op, scores, transform), DType::kFloat32));
  return OkStatus();
}

Status ExpandLinearRegressor(Expansion& op) {
  FERRITE_ASSIGN(const Samples x, ReadSamples(op));
  FERRITE_ASSIGN(const ValueId scores,
                 LinearScores(op, x, op.attributes().Int("targets", 1), "intercepts"));
  return Regress(op, scores);
}

Status ClassifyLinearly(Expansion& op, const char* biases) {
  FERRITE_ASSIGN(const Samples x, ReadSamples(op));
  FERRITE_ASSIGN(const Tensor labels, ReadLabels(op, "classlabels_ints"));
  const bool one_score =
      labels.element_count() == 2 &&
      op.shapes().Equal(x.features, std::ssize(op.attributes().Floats("coefficients")));
  FERRITE_ASSIGN(ValueId scores,
                 LinearScores(op, x, one_score ? 1 : labels.element_count(), biases));
  if (one_score) scores = BothClasses(op, scores, x.dtype, 0);
  return Classify(op, labels, scores, scores);
}

Status ExpandLinearClassifier(Expansion& op) { return ClassifyLinearly(op, "intercepts"); }

// The kernel function of each sample and each support vector.
StatusOr<ValueId> Similarities(Expansion& op, const Samples& x, int64_t vector_count) {
  enum { kLinear, kPolynomial, kRadial, kSigmoid };
  FERRITE_ASSIGN(const int kind,
                 ReadChoice(op, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}));
  FERRITE_ASSIGN(const ValueId vectors, Columns(op, x, "support_vectors", vector_count));
  std::vector<float> parameters = op.attributes().Floats("kernel_params");
  parameters.resize(3);
  if (kind == kRadial) {
    const ValueId distances = op.Emit("ferrite.SquaredDistances", {x.value, vectors});
    return op.Emit("Exp", {op.Emit("Mul", {distances, op.Scalar(x.dtype, -parameters[0])})});
  }
  const ValueId products = op.Emit("MatMul", {x.value, vectors});
  if (kind == kLinear) return products;
  const ValueId scaled = op.Emit("Mul", {products, op.Scalar(x.dtype, parameters[0])});
  const ValueId shifted = op.Emit("Add", {scaled, op.Scalar(x.dtype, parameters[1])});
  if (kind == kSigmoid) return op.Emit("Tanh", {shifted});
  return op.Emit("Pow", {shifted, op.Scalar(x.dtype, parameters[2])});
}

// ferrite.SquaredDistances(A, B) is between the rows of A and the columns of B. Going through
// their product would lose the distances between close vectors to rounding.
Status LowerSquaredDistances(Lowering& op) {
  const Operand a = op.Input(0), b = op.Input(1);
  return op.Define(0, a.dtype(), {a.size(0), b.size(1)}, [=](const Index& i) {
    return i.body().Sum(a.size(1), [&](const Expr& k) {
      const Expr difference = a[i.With(1, k)] - b[i.With(0, k)];
      return difference * difference;
    });
  });
}

Status ExpandSvmRegressor(Expansion& op) {
  FERRITE_ASSIGN(Samples x, ReadSamples(op));
  if (const int64_t count = op.attributes().Int("n_supports"); count != 0) {
    FERRITE_ASSIGN(x.value, Similarities(op, x, count));
    x.features = count;
  }
  FERRITE_ASSIGN(ValueId scores, LinearScores(op, x, 1, "rho"));
  if (op.attributes().Int("one_class") != 0) {
    const ValueId inlier = op.Emit("Greater", {scores, op.Scalar(x.dtype, 0)});
    scores = op.Emit("Where", {inlier, op.Scalar(x.dtype, 1), op.Scalar(x.dtype, -1)});
  }
  return Regress(op, scores);
}

// Pairs of different classes are numbered (0, 1), (0, 2) ... (1, 2) ...
Expr PairNumber(const Expr& a, const Expr& b, const Dim& classes) {
  const Expr low = Min(a, b);
  return low * (2 * classes - 1 - low) / 2 + Max(a, b) - low - 1;
}

// Of the pair of class `own` and another, for each sample in `pairs`. The rivals count from 0.
Expr AgainstRival(const Operand& pairs, const Index& i, const Expr& own, const Expr& rival,
                  const Dim& classes) {
  return pairs[i.At({i[0], PairNumber(own, Select(rival < own, rival, rival + 1), classes)})];
}

// ferrite.DecidePairs(similarities, coefficients, starts, rho) gives the decision between each pair
// of classes, and the pairs that each class wins. A class's vectors begin at its `starts`.
Status LowerDecidePairs(Lowering& op) {
  const Operand similarities = op.Input(0), coefficients = op.Input(1), starts = op.Input(2),
                rho = op.Input(3);
  const Dim samples = similarities.size(0), classes = starts.size(0) - 1;
  const Operand decisions = op.Scratch(rho.dtype(), {samples, rho.size(0)});
  op.Launch({samples, classes, classes}, [=](const Index& i) {
    const auto support = [&](const Expr& own, const Expr& rival) {
      const Expr first = Convert(starts[i.At({own})], Type::kIndex);
      const Expr count = Convert(starts[i.At({own + 1})], Type::kIndex) - first;
      return i.body().Sum(count, [&](const Expr& k) {
        return coefficients[i.At({rival, first + k})] * similarities[i.At({i[0], first + k})];
      });
    };
    i.body().If(i[1] < i[2], [&] {
      const Expr pair = PairNumber(i[1], i[2], classes);
      decisions.Store(i.At({i[0], pair}),
                      support(i[1], i[2] - 1) + support(i[2], i[1]) + rho[i.At({pair})]);
    });
  });
  FERRITE_TRY(op.SetOutput(0, decisions));
  return op.Define(1, DType::kInt32, {samples, classes}, [=](const Index& i) {
    return i.body().Sum(classes - 1, [&](const Expr& rival) {
      const Expr earlier_wins = AgainstRival(decisions, i, i[1], rival, classes) > 0;
      return Convert(earlier_wins != (rival < i[1]), Type::kI32);
    });
  });
}

// Minimises p Q p over probabilities p: the second method of Wu, Lin and Weng (2004). It stops
// where LIBSVM does, so that a model gives the probabilities that it gave in training.
void SolveCoupling(const Index& i, const Operand& q, const Operand& p, const Operand& qp) {
  Body& body = i.body();
  const int64_t classes = p.size(1).constant();
  const auto at = [&](const Expr& k) { return i.At({i[0], k}); };
  const auto entry = [&](const Expr& a, const Expr& b) { return q[i.At({i[0], a, b})]; };
  body.For(std::max<int64_t>(classes, 100), [&](const Expr&) {
    body.For(classes, [&](const Expr& a) {
      qp.Store(at(a), body.Sum(classes, [&](const Expr& b) { return entry(a, b) * p[at(b)]; }));
    });
    const Expr pqp = body.Sum(classes, [&](const Expr& a) { return p[at(a)] * qp[at(a)]; });
    const Expr error =
        body.Reduce(Op::kMax, classes, [&](const Expr& a) { return Abs(qp[at(a)] - pqp); });
    body.BreakIf(error < 0.005 / static_cast<double>(classes));
    body.Fold(classes, {pqp}, [&](const Expr& a, const Values& state) {
      const Expr own = qp[at(a)];
      const Expr step = (state[0] - own) / entry(a, a), total = step + 1;
      body.For(classes, [&](const Expr& b) {
        qp.Store(at(b), (qp[at(b)] + step * entry(a, b)) / total);
        p.Store(at(b), (p[at(b)] + Select(a == b, step, 0)) / total);
      });
      return Values{(state[0] + step * (step * entry(a, a) + own * 2)) / (total * total)};
    });
  });
}

// ferrite.CouplePairs(logits) gives the probabilities of `classes` classes, from the logit of the
// later class of each pair.
Status LowerCouplePairs(Lowering& op) {
  const Operand logits = op.Input(0);
  const Dim samples = logits.size(0), classes = op.attributes().Int("classes");
  const Operand earlier = op.Compute(logits.dtype(), logits.shape(), [=](const Index& i) {
    return Clamp(Sigmoid(-logits[i]), 1e-7, 1 - 1e-7);
  });
  const Operand q = Stored(op, logits.dtype(), {samples, classes, classes}, [=](const Index& i) {
    const auto diagonal = [&] {
      return i.body().Sum(classes - 1, [&](const Expr& rival) {
        const Expr chance = AgainstRival(earlier, i, i[1], rival, classes);
        const Expr loses = Select(rival < i[1], chance, 1 - chance);
        return loses * loses;
      });
    };
    return i.body().Choose(i[1] == i[2], diagonal, [&] {
      const Expr chance = earlier[i.At({i[0], PairNumber(i[1], i[2], classes)})];
      return chance * (chance - 1);
    });
  });
  const Operand p = Stored(op, logits.dtype(), {samples, classes}, [=](const Index&) {
    return Expr(1 / static_cast<double>(classes.constant()));
  });
  const Operand qp = op.Scratch(logits.dtype(), p.shape());
  op.Launch({samples}, [=](const Index& i) { SolveCoupling(i, q, p, qp); });
  return op.SetOutput(0, p);
}

Status ExpandSvmClassifier(Expansion& op) {
  std::vector<int64_t> starts = {0};
  for (const int64_t count : op.attributes().Ints("vectors_per_class")) {
    if (count < 0 || count > INT32_MAX - starts.back()) {
      return Invalid("vectors_per_class cannot hold ", count);
    }
    starts.push_back(starts.back() + count);
  }
  if (starts.back() == 0) return ClassifyLinearly(op, "rho");
  FERRITE_ASSIGN(const Samples x, ReadSamples(op));
  FERRITE_ASSIGN(const Tensor labels, ReadLabels(op, "classlabels_ints"));
  const int64_t classes = labels.element_count(), pairs = classes * (classes - 1) / 2;
  if (classes < 2 || classes > kMostPairedClasses || std::ssize(starts) != classes + 1) {
    return Invalid("there are ", classes, " labels and ", starts.size() - 1,
                   " vectors_per_class, but both must be one number from 2 to ",
                   kMostPairedClasses);
  }
  FERRITE_ASSIGN(const ValueId similarities, Similarities(op, x, starts.back()));
  FERRITE_ASSIGN(const ValueId coefficients,
                 FloatTable(op, "coefficients", x.dtype, {classes - 1, starts.back()}));
  FERRITE_ASSIGN(const ValueId rho, FloatTable(op, "rho", x.dtype, {pairs}));
  const ValueId firsts = op.Constant(Tensor::FromInts(DType::kInt32, {classes + 1}, starts));
  const std::vector<ValueId> decided =
      op.EmitMany("ferrite.DecidePairs", {similarities, coefficients, firsts, rho}, 2);
  ValueId scores = decided[0];
  if (!op.attributes().Floats("prob_a").empty()) {
    FERRITE_ASSIGN(const ValueId slopes, FloatTable(op, "prob_a", x.dtype, {pairs}));
    FERRITE_ASSIGN(const ValueId offsets, FloatTable(op, "prob_b", x.dtype, {pairs}));
    const ValueId logits = op.Emit("Add", {op.Emit("Mul", {scores, slopes}), offsets});
    scores = op.Emit("ferrite.CouplePairs", {logits}, {{"classes", classes}});
  } else if (classes == 2) {
    scores = BothClasses(op, scores, x.dtype, 0);
  }
  return Classify(op, labels, decided[1], scores);
}

constexpr Operator kMlLinearOperators[] = {
    {"ai.onnx.ml.LinearClassifier", nullptr, ExpandLinearClassifier},
    {"ai.onnx.ml.LinearRegressor", nullptr, ExpandLinearRegressor},
    {"ai.onnx.ml.SVMClassifier", nullptr, ExpandSvmClassifier},
    {"ai.onnx.ml.SVMRegressor", nullptr, ExpandSvmRegressor},
    {"ferrite.CouplePairs", LowerCouplePairs},
    {"ferrite.DecidePairs", LowerDecidePairs},
    {"ferrite.SquaredDistances", LowerSquaredDistances},
};

}  // namespace

std::span<const Operator> MlLinearOperators() { return kMlLinearOperators; }

}  // namespace ferrite::ops
