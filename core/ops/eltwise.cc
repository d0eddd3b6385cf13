// The element-wise operators of ai.ferrite.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>

#include "core/kernel/math.h"
#include "core/ops/broadcasting.h"
#include "core/ops/elementwise.h"
#include "core/ops/expansion.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// An element, with the node's alpha and beta.
struct Point {
  Expr x;
  double alpha = 0;
  double beta = 0;

  Expr Number(double value) const { return Convert(value, x.type()); }
  Expr Affine() const { return x * alpha + beta; }
  Expr Between(const Expr& low, const Expr& high, double value = 1) const {
    return Select(low && high, Number(value), 0);
  }
  // For slopes that are flat beyond this range, and whose terms would overflow there.
  Expr Tamed() const { return Clamp(x, -100, 100); }
};

// s (1 - s) for s = sigmoid(x), without the cancellation.
Expr Bell(const Expr& x) {
  const Expr e = Exp(-Abs(x));
  return e / ((1 + e) * (1 + e));
}

// outer * log(1 + exp(inner * x)), in a form that overflows only when the result does.
Expr ScaledSoftplus(const Expr& x, double outer, double inner) {
  const Expr scaled = x * inner;
  return Select(scaled > 0, x * (outer * inner), 0) + Log1p(Exp(-Abs(scaled))) * outer;
}

Expr RoundHalfAway(const Point& p) {
  const Expr whole = Trunc(p.x);
  return Select(Abs(p.x - whole) >= 0.5, whole + CopySign(p.Number(1), p.x), whole);
}

Expr OpenClipSlope(const Point& p) { return p.Between(p.x > p.alpha, p.x < p.beta); }
Expr ReluSlope(const Point& p) { return Select(p.x > 0, 1, p.Number(p.alpha)); }

Expr GeluSlope(const Point& p) {
  const Expr u = p.Tamed() * (std::numbers::sqrt2 / 2);
  return (1 + Erf(u)) * 0.5 + u * Exp(-u * u) * std::numbers::inv_sqrtpi;
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
Expr TanhGeluSlope(const Point& p) {
  const Expr x = p.Tamed();
  const Expr linear = x * (2 * std::sqrt(2 / std::numbers::pi));
  const Expr argument = linear * (1 + x * x * 0.044715);
  return Sigmoid(argument) + Bell(argument) * linear * (1 + x * x * 0.134145);
}

Expr HardSwishSlope(const Point& p) {
  const Expr v = p.Affine();
  return Select(v <= 0, 0, Select(v >= 1, 1, v + p.x * p.alpha));
}

Expr MishSlope(const Point& p) {
  const Expr x = p.Tamed();
  const Expr softplus = ScaledSoftplus(x, 1, 1);
  return Tanh(softplus) + x * Sigmoid(x) * 4 * Bell(2 * softplus);
}

Expr PowSlope(const Point& p) {
  return p.beta == 0 ? p.Number(0) : Pow(p.x, p.Number(p.beta - 1)) * (p.alpha * p.beta);
}

Expr SwishSlope(const Point& p) {
  const Expr u = Point{p.x * p.alpha}.Tamed();
  return Sigmoid(u) + u * Bell(u);
}

using PointFormula = Expr (*)(const Point&);

// A formula is null where Ferrite has none, or where a standard operator serves.
struct Algorithm {
  const char* name;
  double alpha = 0;
  double beta = 0;
  PointFormula forward = nullptr;
  PointFormula slope = nullptr;
  PointFormula slope_from_output = nullptr;
};

constexpr Algorithm kAlgorithms[] = {
    {.name = "abs",
     .slope = [](const Point& p) { return Select(p.x > 0, 1, Select(p.x < 0, -1, p.x)); }},
    {.name = "clip",
     .beta = 1,
     .slope = [](const Point& p) { return p.Between(p.x > p.alpha, p.x <= p.beta); }},
    {.name = "clip_v2", .beta = 1, .slope = OpenClipSlope, .slope_from_output = OpenClipSlope},
    {.name = "elu",
     .alpha = 1,
     .slope = [](const Point& p) { return Select(p.x > 0, 1, Exp(p.x) * p.alpha); },
     .slope_from_output = [](const Point& p) { return Select(p.x > 0, 1, p.x + p.alpha); }},
    {.name = "exp",
     .slope = [](const Point& p) { return Exp(p.x); },
     .slope_from_output = [](const Point& p) { return p.x; }},
    {.name = "gelu_erf", .slope = GeluSlope},
    {.name = "gelu_tanh", .slope = TanhGeluSlope},
    {.name = "hardsigmoid",
     .alpha = 0.2,
     .beta = 0.5,
     .slope = [](const Point& p) { return p.Between(p.Affine() > 0, p.Affine() < 1, p.alpha); }},
    {.name = "hardswish",
     .alpha = 1.0 / 6,
     .beta = 0.5,
     .forward = [](const Point& p) { return p.x * Clamp(p.Affine(), 0, 1); },
     .slope = HardSwishSlope},
    {.name = "linear",
     .alpha = 1,
     .forward = [](const Point& p) { return p.Affine(); },
     .slope = [](const Point& p) { return p.Number(p.alpha); }},
    {.name = "log", .slope = [](const Point& p) { return 1 / p.x; }},
    {.name = "logistic",
     .slope = [](const Point& p) { return Bell(p.x); },
     .slope_from_output = [](const Point& p) { return p.x * (1 - p.x); }},
    {.name = "mish", .slope = MishSlope},
    {.name = "parametric_softplus",
     .alpha = 1,
     .beta = 1,
     .forward = [](const Point& p) { return ScaledSoftplus(p.x, p.alpha, p.beta); }},
    {.name = "pow",
     .alpha = 1,
     .beta = 1,
     .forward = [](const Point& p) { return Pow(p.x, p.Number(p.beta)) * p.alpha; },
     .slope = PowSlope},
    {.name = "relu", .slope = ReluSlope, .slope_from_output = ReluSlope},
    {.name = "round_half_away", .forward = RoundHalfAway},
    {.name = "scaled_tanh",
     .alpha = 1,
     .beta = 1,
     .forward = [](const Point& p) { return Tanh(p.x * p.beta) * p.alpha; }},
    {.name = "soft_relu",
     .alpha = 1,
     .forward = [](const Point& p) { return ScaledSoftplus(p.x, 1 / p.alpha, p.alpha); },
     .slope = [](const Point& p) { return Sigmoid(p.x * p.alpha); }},
    {.name = "sqrt",
     .slope = [](const Point& p) { return 0.5 / Sqrt(p.x); },
     .slope_from_output = [](const Point& p) { return 0.5 / p.x; }},
    {.name = "square", .slope = [](const Point& p) { return 2 * p.x; }},
    {.name = "swish", .alpha = 1, .slope = SwishSlope},
    {.name = "tanh",
     .slope = [](const Point& p) { return 4 * Bell(2 * p.x); },
     .slope_from_output = [](const Point& p) { return (1 - p.x) * (1 + p.x); }},
    {.name = "trunc", .forward = [](const Point& p) { return Trunc(p.x); }},
};

// The `column` of the node's algorithm, as a function of one element.
StatusOr<std::function<Expr(const Expr&)>> ReadFormula(const OpContext& op,
                                                       PointFormula Algorithm::*column) {
  const Attributes& attributes = op.attributes();
  const std::string name = attributes.String("algorithm");
  const Algorithm* found = std::ranges::find(kAlgorithms, name, &Algorithm::name);
  if (found == std::end(kAlgorithms) || found->*column == nullptr) {
    std::string known;
    for (const Algorithm& algorithm : kAlgorithms) {
      if (algorithm.*column != nullptr)
        absl::StrAppend(&known, known.empty() ? "" : ", ", algorithm.name);
    }
    return Invalid("algorithm '", name, "' is not one of ", known);
  }
  const double alpha = attributes.Has("alpha") ? attributes.Float("alpha") : found->alpha;
  const double beta = attributes.Has("beta") ? attributes.Float("beta") : found->beta;
  if (name == "soft_relu" && alpha == 0) return Invalid("soft_relu needs an alpha other than 0");
  if (name.starts_with("clip") && alpha > beta) {
    return Invalid(name, " has alpha ", alpha, " above beta ", beta);
  }
  if (column == &Algorithm::slope_from_output && (name == "relu" || name == "elu") && alpha < 0) {
    return Invalid("with a negative alpha, the output of ", name, " does not give its slope");
  }
  return [=, formula = found->*column](const Expr& x) { return formula({x, alpha, beta}); };
}

Status LowerEltwise(Lowering& op) {
  FERRITE_ASSIGN(const auto formula, ReadFormula(op, &Algorithm::forward));
  return MapElements(op, RequireFloat, formula);
}

Status LowerEltwiseGrad(Lowering& op) {
  FERRITE_TRY(RequireOneFloatType(op));
  FERRITE_TRY(RequireShape(op, 0, "dY", op.InputType(1).shape));
  const bool from_output = op.attributes().Int("from_output") != 0;
  FERRITE_ASSIGN(const auto slope,
                 ReadFormula(op, from_output ? &Algorithm::slope_from_output : &Algorithm::slope));
  return op.Define(0, [slope, dy = op.Input(0), x = op.Input(1)](const Index& i) {
    const Expr element = x[i];
    return dy[i] * slope(element);
  });
}

// The angle in the first octant, reflected into its own.
Expr Atan2(const Expr& y, const Expr& x) {
  const Expr small = Min(Abs(x), Abs(y));
  const Expr large = Max(Abs(x), Abs(y));
  Expr angle = Atan(Select(large == 0, 0, Select(small == large, 1, small / large)));
  angle = Select(Abs(y) > Abs(x), std::numbers::pi / 2 - angle, angle);
  angle = Select(CopySign(Convert(1, x.type()), x) < 0, std::numbers::pi - angle, angle);
  return CopySign(angle, y);
}

Expr SquaredDifference(const Expr& a, const Expr& b) { return (a - b) * (a - b); }

template <TypeCheck kCheck, Expr (*kFormula)(const Expr&, const Expr&)>
Status LowerBinary(Lowering& op) {
  FERRITE_TRY(kCheck(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1}));
  FERRITE_ASSIGN(const std::vector<Operand> inputs, BroadcastInputs(op));
  return op.Define(0, inputs[0].dtype(), inputs[0].shape(), [=](const Index& i) {
    const Expr a = inputs[0][i];
    return kFormula(a, inputs[1][i]);
  });
}

// Ferrite's Mod takes floats with either sign rule.
Status ExpandFloorMod(Expansion& op) {
  op.SetOutput(0, op.Emit("Mod", {op.Input(0), op.Input(1)}));
  return OkStatus();
}

Status ExpandNotEqual(Expansion& op) {
  op.SetOutput(0, op.Emit("Not", {op.Emit("Equal", {op.Input(0), op.Input(1)})}));
  return OkStatus();
}

// Adds neighbouring fields of 1, 2 and 4 bits, and then the four bytes.
Expr SetBits(const Expr& value) {
  Expr fields = Convert(value, Type::kU32);
  fields = fields - ((fields >> 1) & 0x55555555);
  fields = (fields & 0x33333333) + ((fields >> 2) & 0x33333333);
  fields = (fields + (fields >> 4)) & 0x0f0f0f0f;
  return (fields * 0x01010101) >> 24;
}

Status LowerBitCount(Lowering& op) {
  const int64_t to = op.attributes().Int("to", 2);
  if (to != 2 && to != 12) return Invalid("to must be 2 (uint8) or 12 (uint32), but is ", to);
  const size_t bytes = ByteSize(op.InputType(0).dtype);
  const auto count = [=](const Expr& x) {
    if (bytes == 8) return SetBits(x) + SetBits(x >> 32);
    return SetBits(bytes == 4 ? x : x & ((1 << (8 * bytes)) - 1));
  };
  return MapElements(op, RequireInteger, count, static_cast<DType>(to));
}

constexpr Operator kEltwiseOperators[] = {
    {"ai.ferrite.Atan2", LowerBinary<RequireFloat, Atan2>},
    {"ai.ferrite.BitCount", LowerBitCount},
    {"ai.ferrite.Eltwise", LowerEltwise},
    {"ai.ferrite.EltwiseGrad", LowerEltwiseGrad},
    {"ai.ferrite.FloorMod", nullptr, ExpandFloorMod},
    {"ai.ferrite.NotEqual", nullptr, ExpandNotEqual},
    {"ai.ferrite.SquaredDifference", LowerBinary<RequireNumeric, SquaredDifference>},
};

}  // namespace

std::span<const Operator> EltwiseOperators() { return kEltwiseOperators; }

}  // namespace ferrite::ops
