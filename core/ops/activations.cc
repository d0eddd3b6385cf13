// Activation functions.

#include <cmath>
#include <numbers>

#include "core/kernel/math.h"
#include "core/ops/elementwise.h"
#include "core/ops/indexing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

Expr Relu(const Expr& x) { return Max(x, 0); }
Expr HardSwish(const Expr& x) { return x * Clamp(MulAdd(x, 1.0 / 6, 0.5), 0, 1); }
// log(1 + e^x), in a form that cannot overflow.
Expr Softplus(const Expr& x) { return Max(x, 0) + Log1p(Exp(-Abs(x))); }
Expr Softsign(const Expr& x) { return x / (1 + Abs(x)); }
Expr Mish(const Expr& x) { return x * Tanh(Softplus(x)); }

// x * (1 + tanh(u)) / 2 is x * sigmoid(2u), which does not cancel for negative x.
Expr TanhGelu(const Expr& x) {
  const double scale = 2 * std::sqrt(2 / std::numbers::pi);
  return x * Sigmoid(x * MulAdd(x * x, scale * 0.044715, scale));
}

Status LowerLeakyRelu(Lowering& op) {
  const float alpha = op.attributes().Float("alpha", 0.01f);
  return MapElements(op, RequireFloat, [=](const Expr& x) { return Select(x < 0, alpha * x, x); });
}

Status LowerPRelu(Lowering& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1}));
  const Operand x = op.Input(0);
  const Operand slope = op.Input(1).BroadcastTo(x.shape());
  return op.Define(0, [=](const Index& i) {
    const Expr value = x[i];
    return Select(value < 0, slope[i] * value, value);
  });
}

Status LowerElu(Lowering& op) {
  const float alpha = op.attributes().Float("alpha", 1);
  return MapElements(op, RequireFloat,
                     [=](const Expr& x) { return Select(x < 0, alpha * Expm1(x), x); });
}

Status LowerSelu(Lowering& op) {
  const float alpha = op.attributes().Float("alpha", 1.67326319217681884765625f);
  const float gamma = op.attributes().Float("gamma", 1.05070102214813232421875f);
  return MapElements(op, RequireFloat,
                     [=](const Expr& x) { return gamma * Select(x < 0, alpha * Expm1(x), x); });
}

Status LowerCelu(Lowering& op) {
  const float alpha = op.attributes().Float("alpha", 1);
  return MapElements(op, RequireFloat,
                     [=](const Expr& x) { return Select(x < 0, alpha * Expm1(x / alpha), x); });
}

Status LowerHardSigmoid(Lowering& op) {
  const float alpha = op.attributes().Float("alpha", 0.2f);
  const float beta = op.attributes().Float("beta", 0.5f);
  return MapElements(op, RequireFloat,
                     [=](const Expr& x) { return Clamp(MulAdd(x, alpha, beta), 0, 1); });
}

StatusOr<Expr (*)(const Expr&)> GeluFormula(const OpContext& op) {
  FERRITE_ASSIGN(const int approximate, ReadChoice(op, "approximate", {"none", "tanh"}));
  return approximate == 0 ? &kernel::Gelu : &TanhGelu;
}

Status LowerGelu(Lowering& op) {
  FERRITE_ASSIGN(const auto gelu, GeluFormula(op));
  return MapElements(op, RequireFloat, gelu);
}

Status LowerGeGlu(Lowering& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1}));
  FERRITE_TRY(RequireShape(op, 1, "B", op.InputType(0).shape));
  FERRITE_ASSIGN(const auto gelu, GeluFormula(op));
  return op.Define(
      0, [gelu, a = op.Input(0), b = op.Input(1)](const Index& i) { return gelu(a[i]) * b[i]; });
}

Status LowerSwish(Lowering& op) {
  const float alpha = op.attributes().Float("alpha", 1);
  return MapElements(op, RequireFloat,
                     [=](const Expr& x) { return x * Sigmoid(alpha == 1 ? x : alpha * x); });
}

Status LowerThresholdedRelu(Lowering& op) {
  const float alpha = op.attributes().Float("alpha", 1);
  return MapElements(op, RequireFloat, [=](const Expr& x) { return Select(x > alpha, x, 0); });
}

Status LowerShrink(Lowering& op) {
  const float bias = op.attributes().Float("bias", 0);
  const float threshold = op.attributes().Float("lambd", 0.5f);
  return MapElements(op, RequireNumeric, [=](const Expr& element) {
    const Expr x = IsFloat(element.type()) ? element : Convert(element, kernel::Type::kF64);
    return Select(x < -threshold, x + bias, Select(x > threshold, x - bias, 0));
  });
}

// The upper bound wins where the two cross.
Status LowerClip(Lowering& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1, 2}));
  FERRITE_TRY(RequireScalar(op, 1));
  FERRITE_TRY(RequireScalar(op, 2));
  return op.Define(0, [x = op.Input(0), low = op.Input(1), high = op.Input(2)](const Index& i) {
    Expr value = x[i];
    if (low.defined()) value = Max(value, ReadScalar(low, i.body()));
    if (high.defined()) value = Min(value, ReadScalar(high, i.body()));
    return value;
  });
}

constexpr Operator kActivationOperators[] = {
    {"Celu", LowerCelu},
    {"Clip", LowerClip},
    {"Elu", LowerElu},
    {"GeGLU", LowerGeGlu},
    {"Gelu", LowerGelu},
    {"HardSigmoid", LowerHardSigmoid},
    {"HardSwish", LowerUnary<RequireFloat, HardSwish>},
    {"LeakyRelu", LowerLeakyRelu},
    {"Mish", LowerUnary<RequireFloat, Mish>},
    {"PRelu", LowerPRelu},
    {"Relu", LowerUnary<RequireNumeric, Relu>},
    {"Selu", LowerSelu},
    {"Shrink", LowerShrink},
    {"Sigmoid", LowerUnary<RequireFloat, kernel::Sigmoid>},
    {"Softplus", LowerUnary<RequireFloat, Softplus>},
    {"Softsign", LowerUnary<RequireFloat, Softsign>},
    {"Swish", LowerSwish},
    {"Tanh", LowerUnary<RequireFloat, kernel::Tanh>},
    {"ThresholdedRelu", LowerThresholdedRelu},
};

}  // namespace

std::span<const Operator> ActivationOperators() { return kActivationOperators; }

}  // namespace ferrite::ops
