// The training optimisers. Each takes a rate and a step number, then lists of equally many tensors:
// weights, their gradients, and one or two kinds of state. It gives the next weights and state.

#include <cmath>

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using Values = Body::Values;

struct Element {
  Expr rate;
  Expr step;
  Expr weight;
  Expr gradient;  // With the regularisation added.
  Values state;
};

// `update` gives the next weight, followed by the next state.
Status DefineUpdates(Lowering& op, int states,
                     const std::function<Values(const Element&)>& update) {
  const int count = (op.input_count() - 2) / (states + 2);
  if (op.input_count() != 2 + count * (states + 2) || op.output_count() != count * (states + 1)) {
    return Invalid("each weight needs ", states + 2, " inputs after the first two and ", states + 1,
                   " outputs, but there are ", op.input_count(), " inputs and ", op.output_count(),
                   " outputs");
  }
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireInteger(op, 1));
  FERRITE_TRY(RequireScalar(op, 0));
  FERRITE_TRY(RequireScalar(op, 1));
  const Operand rate = op.Input(0), step = op.Input(1);
  const double regularisation = op.attributes().Float("norm_coefficient");
  for (int n = 0; n < count; ++n) {
    FERRITE_TRY(RequireFloat(op, 2 + n));
    std::vector<Operand> tensors;
    Shape shape;
    for (int k = 2 + n; k < op.input_count(); k += count) {
      FERRITE_TRY(RequireSameType(op, {2 + n, k}));
      tensors.push_back(op.Input(k));
      FERRITE_ASSIGN(shape, op.BroadcastShape(shape, tensors.back().shape()));
    }
    for (Operand& tensor : tensors) tensor = tensor.BroadcastTo(shape);
    const auto read = [=](const Index& i) {
      const kernel::Type type = tensors[0].compute_type();
      Element e = {Convert(ReadScalar(rate, i.body()), type),
                   Convert(ReadScalar(step, i.body()), type), tensors[0][i], tensors[1][i]};
      if (regularisation != 0) e.gradient = e.weight * regularisation + e.gradient;
      for (int k = 0; k < states; ++k) e.state.push_back(tensors[k + 2][i]);
      return e;
    };
    for (int k = 0; k <= states; ++k) {
      FERRITE_TRY(op.Define(k * count + n, tensors[0].dtype(), shape,
                            [=](const Index& i) { return update(read(i))[k]; }));
    }
  }
  return OkStatus();
}

Status LowerAdagrad(Lowering& op) {
  const double decay = op.attributes().Float("decay_factor");
  const double epsilon = op.attributes().Float("epsilon", 1e-6f);
  return DefineUpdates(op, 1, [=](const Element& e) {
    const Expr squares = e.state[0] + e.gradient * e.gradient;
    const Expr rate = e.rate / (1 + e.step * decay);
    return Values{e.weight - rate * e.gradient / (Sqrt(squares) + epsilon), squares};
  });
}

// 1 - base^step, which would cancel for a base close to 1.
Expr BiasCorrection(double base, const Expr& step) {
  return base > 0 ? -Expm1(step * std::log(base)) : 1 - Pow(Convert(base, step.type()), step);
}

Status LowerAdam(Lowering& op) {
  const double alpha = op.attributes().Float("alpha", 0.9f);
  const double beta = op.attributes().Float("beta", 0.999f);
  const double epsilon = op.attributes().Float("epsilon", 1e-6f);
  const double decay = op.attributes().Float("norm_coefficient_post");
  return DefineUpdates(op, 2, [=](const Element& e) {
    const Expr mean = e.state[0] * alpha + e.gradient * (1 - alpha);
    const Expr square = e.state[1] * beta + e.gradient * e.gradient * (1 - beta);
    const Expr correction = Sqrt(BiasCorrection(beta, e.step)) / BiasCorrection(alpha, e.step);
    const Expr rate = e.rate * Select(e.step > 0, correction, 1);
    return Values{(e.weight - rate * mean / (Sqrt(square) + epsilon)) * (1 - decay), mean, square};
  });
}

Status LowerMomentum(Lowering& op) {
  FERRITE_ASSIGN(const int nesterov, ReadChoice(op, "mode", {"standard", "nesterov"}));
  const double alpha = op.attributes().Float("alpha");
  const double beta = op.attributes().Float("beta");
  return DefineUpdates(op, 1, [=](const Element& e) {
    const Expr velocity = e.state[0] * alpha + Select(e.step > 0, e.gradient * beta, e.gradient);
    const Expr direction = nesterov != 0 ? e.gradient + velocity * alpha : velocity;
    return Values{e.weight - e.rate * direction, velocity};
  });
}

constexpr Operator kOptimiserOperators[] = {
    {"ai.onnx.preview.training.Adagrad", LowerAdagrad},
    {"ai.onnx.preview.training.Adam", LowerAdam},
    {"ai.onnx.preview.training.Momentum", LowerMomentum},
};

}  // namespace

std::span<const Operator> OptimiserOperators() { return kOptimiserOperators; }

}  // namespace ferrite::ops
