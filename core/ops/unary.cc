// Mathematical and logical functions of one input.

#include "core/kernel/math.h"
#include "core/ops/elementwise.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

Expr Negate(const Expr& x) { return -x; }
Expr Reciprocal(const Expr& x) { return 1 / x; }
Expr LogicalNot(const Expr& x) { return !x; }
Expr BitwiseNot(const Expr& x) { return ~x; }
// Zeros and NaN stay as they are.
Expr Sign(const Expr& x) { return Select(x > 0, 1, Select(x < 0, -1, x)); }

// Opsets before 13 allow integers, whose result is truncated.
Expr ErfOfNumber(const Expr& x) {
  return Erf(IsFloat(x.type()) ? x : Convert(x, kernel::Type::kF32));
}

Status LowerIsNan(Lowering& op) {
  return MapElements(op, RequireFloat, kernel::IsNan, DType::kBool);
}

Status LowerIsInf(Lowering& op) {
  const bool negative = op.attributes().Int("detect_negative", 1) != 0;
  const bool positive = op.attributes().Int("detect_positive", 1) != 0;
  const auto detect = [=](const Expr& x) {
    return (x == kernel::Lowest(x.type()) && negative) ||
           (x == kernel::Highest(x.type()) && positive);
  };
  return MapElements(op, RequireFloat, detect, DType::kBool);
}

constexpr Operator kUnaryOperators[] = {
    {"Abs", LowerUnary<RequireNumeric, kernel::Abs>},
    {"Acos", LowerUnary<RequireFloat, kernel::Acos>},
    {"Acosh", LowerUnary<RequireFloat, kernel::Acosh>},
    {"Asin", LowerUnary<RequireFloat, kernel::Asin>},
    {"Asinh", LowerUnary<RequireFloat, kernel::Asinh>},
    {"Atan", LowerUnary<RequireFloat, kernel::Atan>},
    {"Atanh", LowerUnary<RequireFloat, kernel::Atanh>},
    {"BitwiseNot", LowerUnary<RequireInteger, BitwiseNot>},
    {"Ceil", LowerUnary<RequireFloat, kernel::Ceil>},
    {"Cos", LowerUnary<RequireFloat, kernel::Cos>},
    {"Cosh", LowerUnary<RequireFloat, kernel::Cosh>},
    {"Erf", LowerUnary<RequireNumeric, ErfOfNumber>},
    {"Exp", LowerUnary<RequireFloat, kernel::Exp>},
    {"Expm1", LowerUnary<RequireFloat, kernel::Expm1>},
    {"Floor", LowerUnary<RequireFloat, kernel::Floor>},
    {"IsInf", LowerIsInf},
    {"IsNaN", LowerIsNan},
    {"Log", LowerUnary<RequireFloat, kernel::Log>},
    {"Log1p", LowerUnary<RequireFloat, kernel::Log1p>},
    {"Neg", LowerUnary<RequireNumeric, Negate>},
    {"Not", LowerUnary<RequireBool, LogicalNot>},
    {"Reciprocal", LowerUnary<RequireFloat, Reciprocal>},
    {"Round", LowerUnary<RequireFloat, kernel::RoundEven>},
    {"Sign", LowerUnary<RequireNumeric, Sign>},
    {"Sin", LowerUnary<RequireFloat, kernel::Sin>},
    {"Sinh", LowerUnary<RequireFloat, kernel::Sinh>},
    {"Sqrt", LowerUnary<RequireFloat, kernel::Sqrt>},
    {"Tan", LowerUnary<RequireFloat, kernel::Tan>},
};

}  // namespace

std::span<const Operator> UnaryOperators() { return kUnaryOperators; }

}  // namespace ferrite::ops
