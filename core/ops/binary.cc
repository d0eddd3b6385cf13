// Element-wise operators of two or more inputs, which broadcast against each other.

#include <cmath>
#include <limits>

#include "core/kernel/math.h"
#include "core/ops/broadcasting.h"
#include "core/ops/elementwise.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;
using Values = kernel::Builder::Values;
using Formula = Expr (*)(const Expr&, const Expr&);

Status AnyType(const OpContext&, int) { return OkStatus(); }

// The inputs at their common shape, if they have one type that passes `check`.
StatusOr<std::vector<Operand>> MatchingInputs(Lowering& op, TypeCheck check) {
  FERRITE_TRY(check(op, 0));
  for (int k = 1; k < op.input_count(); ++k) FERRITE_TRY(RequireSameType(op, {0, k}));
  return BroadcastInputs(op);
}

// Applies `formula` from left to right.
Expr Combine(const std::vector<Operand>& inputs, const Index& i, Formula formula) {
  Expr result = inputs[0][i];
  for (size_t k = 1; k < inputs.size(); ++k) result = formula(result, inputs[k][i]);
  return result;
}

// A few operands that Combine makes the same of as of `inputs`. One kernel over hundreds would be
// slow to compile, so the earlier ones become partial results.
std::vector<Operand> Shortened(Lowering& op, const std::vector<Operand>& inputs, Formula formula) {
  constexpr size_t kMostOperands = 16;
  const DType dtype =
      IsFloat(inputs[0].dtype()) ? WorkingType(inputs[0].dtype()) : inputs[0].dtype();
  std::vector<Operand> few;
  for (const Operand& input : inputs) {
    if (few.size() == kMostOperands) {
      few = {op.Compute(dtype, input.shape(),
                        [=](const Index& i) { return Combine(few, i, formula); })};
    }
    few.push_back(input);
  }
  return few;
}

// The result has the inputs' type by default.
Status DefineCombination(Lowering& op, TypeCheck check, Formula formula,
                         DType result = DType::kUndefined) {
  FERRITE_ASSIGN(const std::vector<Operand> all, MatchingInputs(op, check));
  const std::vector<Operand> inputs = Shortened(op, all, formula);
  return op.Define(0, result == DType::kUndefined ? all[0].dtype() : result, all[0].shape(),
                   [=](const Index& i) { return Combine(inputs, i, formula); });
}

template <TypeCheck kCheck, Formula kFormula>
Status LowerCombination(Lowering& op) {
  return DefineCombination(op, kCheck, kFormula);
}

template <TypeCheck kCheck, Formula kFormula>
Status LowerComparison(Lowering& op) {
  return DefineCombination(op, kCheck, kFormula, DType::kBool);
}

Status LowerMean(Lowering& op) {
  FERRITE_ASSIGN(const std::vector<Operand> all, MatchingInputs(op, RequireFloat));
  const std::vector<Operand> inputs = Shortened(op, all, kernel::operator+);
  return op.Define(0, all[0].dtype(), all[0].shape(), [=, count = std::ssize(all)](const Index& i) {
    return Combine(inputs, i, kernel::operator+) / count;
  });
}

Status LowerBitShift(Lowering& op) {
  const std::string direction = op.attributes().String("direction");
  if (direction == "LEFT") return DefineCombination(op, RequireInteger, kernel::operator<<);
  if (direction == "RIGHT") return DefineCombination(op, RequireInteger, kernel::operator>>);
  return Invalid("direction must be 'LEFT' or 'RIGHT', but is '", direction, "'");
}

// |a| mod |b| by binary long division, in which every step is exact. a - trunc(a / b) * b would
// lose all its digits once the quotient is large.
Expr RemainderOfMagnitudes(Body& body, const Expr& a, const Expr& b) {
  const int binades = a.type() == Type::kF32 ? 277 : 2098;
  const Expr meaningful = Abs(a) < kernel::Highest(a.type()) && Abs(b) > 0;
  const Expr dividend = Select(meaningful, Abs(a), 0);
  const Expr divisor = Select(meaningful, Abs(b), 1);
  const Expr largest = body.Fold(binades, {divisor}, [&](const Expr&, const Values& multiple) {
    body.BreakIf(multiple[0] * 2 > dividend);
    return Values{multiple[0] * 2};
  })[0];
  const auto take = [](const Expr& rest, const Expr& part) {
    return Select(rest >= part, rest - part, rest);
  };
  const Expr rest = body.Fold(binades, {dividend, largest}, [&](const Expr&, const Values& state) {
    body.BreakIf(state[1] <= divisor);
    return Values{take(state[0], state[1]), state[1] * 0.5};
  })[0];
  return Select(meaningful, take(rest, divisor), std::numeric_limits<double>::quiet_NaN());
}

// The result has the sign of the dividend when `fmod` is set, and otherwise that of the divisor.
Status LowerMod(Lowering& op) {
  const bool truncates = op.attributes().Int("fmod") != 0;
  if (!IsFloat(op.InputType(0).dtype)) {
    if (truncates) return DefineCombination(op, RequireInteger, kernel::operator%);
    return DefineCombination(op, RequireInteger, kernel::FloorMod);
  }
  FERRITE_ASSIGN(const std::vector<Operand> inputs, MatchingInputs(op, RequireFloat));
  return op.Define(0, inputs[0].dtype(), inputs[0].shape(), [=](const Index& i) {
    const Expr a = inputs[0][i];
    const Expr b = inputs[1][i];
    const Expr rest = RemainderOfMagnitudes(i.body(), a, b);
    if (truncates) return CopySign(rest, a);
    return CopySign(Select(rest > 0 && ((a < 0) ^ (b < 0)), Abs(b) - rest, rest), b);
  });
}

// By repeated squaring. A negative power truncates to 0, except of 1 and -1.
Expr IntegerPower(Body& body, const Expr& base, const Expr& exponent) {
  const Values start = {Convert(1, base.type()), base, Convert(Abs(exponent), Type::kU64)};
  const Expr power = body.Fold(64, start, [&](const Expr&, const Values& state) {
    const Expr& product = state[0];
    const Expr& square = state[1];
    const Expr& bits = state[2];
    body.BreakIf(bits == 0);
    return Values{Select((bits & 1) != 0, product * square, product), square * square, bits >> 1};
  })[0];
  return Select(exponent < 0 && Abs(base) != 1, 0, power);
}

// For a result that will be truncated, so that an error in the last place cannot turn 9 into 8.
Expr SnappedPower(const Expr& base, const Expr& exponent) {
  const Expr power = Pow(Convert(base, Type::kF64), Convert(exponent, Type::kF64));
  const Expr whole = RoundEven(power);
  return Select(Abs(power - whole) <= Abs(whole) * 1e-14, whole, power);
}

// A cheaper formula for the constant exponents that models use, or null.
Expr (*FixedPower(const ValueInfo& exponent))(const Expr&) {
  if (!exponent.is_constant() || exponent.constant.element_count() != 1) return nullptr;
  const double value = exponent.constant.ToDoubles()[0];
  if (value == 1) return [](const Expr& x) { return x; };
  if (value == 2) return [](const Expr& x) { return x * x; };
  if (value == 3) return [](const Expr& x) { return x * x * x; };
  if (value == -1) return [](const Expr& x) { return 1 / x; };
  if (value == 0.5) return [](const Expr& x) { return Abs(Select(IsInf(x), x, Sqrt(x))); };
  return nullptr;
}

Status LowerPow(Lowering& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  FERRITE_TRY(RequireNumeric(op, 1));
  FERRITE_ASSIGN(const std::vector<Operand> inputs, BroadcastInputs(op));
  const Operand& x = inputs[0];
  const Operand& y = inputs[1];
  const auto fixed = IsFloat(x.dtype()) ? FixedPower(op.InputInfo(1)) : nullptr;
  return op.Define(0, x.dtype(), x.shape(), [=](const Index& i) {
    if (fixed != nullptr) return fixed(x[i]);
    const Expr base = x[i];
    const Expr exponent = y[i];
    if (IsFloat(x.dtype())) return Pow(base, Convert(exponent, x.compute_type()));
    if (IsFloat(y.dtype())) return SnappedPower(base, exponent);
    return IntegerPower(i.body(), base, exponent);
  });
}

Status LowerWhere(Lowering& op) {
  FERRITE_TRY(RequireBool(op, 0));
  FERRITE_TRY(RequireSameType(op, {1, 2}));
  FERRITE_ASSIGN(const std::vector<Operand> inputs, BroadcastInputs(op));
  return op.Define(0, inputs[1].dtype(), inputs[1].shape(), [=](const Index& i) {
    const Values values = {inputs[0][i], inputs[1][i], inputs[2][i]};
    return Select(values[0], values[1], values[2]);
  });
}

constexpr Operator kBinaryOperators[] = {
    {"Add", LowerCombination<RequireNumeric, (kernel::operator+)>},
    {"And", LowerCombination<RequireBool, (kernel::operator&&)>},
    {"BitShift", LowerBitShift},
    {"BitwiseAnd", LowerCombination<RequireInteger, (kernel::operator&)>},
    {"BitwiseOr", LowerCombination<RequireInteger, (kernel::operator|)>},
    {"BitwiseXor", LowerCombination<RequireInteger, (kernel::operator^)>},
    {"Div", LowerCombination<RequireNumeric, (kernel::operator/)>},
    {"Equal", LowerComparison<AnyType, (kernel::operator==)>},
    {"Greater", LowerComparison<RequireNumeric, (kernel::operator>)>},
    {"GreaterOrEqual", LowerComparison<RequireNumeric, (kernel::operator>=)>},
    {"Less", LowerComparison<RequireNumeric, (kernel::operator<)>},
    {"LessOrEqual", LowerComparison<RequireNumeric, (kernel::operator<=)>},
    {"Max", LowerCombination<RequireNumeric, kernel::Max>},
    {"Mean", LowerMean},
    {"Min", LowerCombination<RequireNumeric, kernel::Min>},
    {"Mod", LowerMod},
    {"Mul", LowerCombination<RequireNumeric, (kernel::operator*)>},
    {"Or", LowerCombination<RequireBool, (kernel::operator||)>},
    {"Pow", LowerPow},
    {"Sub", LowerCombination<RequireNumeric, (kernel::operator-)>},
    {"Sum", LowerCombination<RequireNumeric, (kernel::operator+)>},
    {"Where", LowerWhere},
    {"Xor", LowerCombination<RequireBool, (kernel::operator^)>},
};

}  // namespace

std::span<const Operator> BinaryOperators() { return kBinaryOperators; }

}  // namespace ferrite::ops
