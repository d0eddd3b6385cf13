#pragma once

#include <functional>

#include "core/ops/lowering.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {

// A check of one input's type, such as RequireFloat.
using TypeCheck = Status (*)(const OpContext&, int input);

// Defines output 0 as `formula` of each element of input 0. Its type is the input's by default.
inline Status MapElements(Lowering& op, TypeCheck check, std::function<Expr(const Expr&)> formula,
                          DType result = DType::kUndefined) {
  FERRITE_TRY(check(op, 0));
  const Operand x = op.Input(0);
  return op.Define(0, result == DType::kUndefined ? x.dtype() : result, x.shape(),
                   [x, formula = std::move(formula)](const Index& i) { return formula(x[i]); });
}

// The lowering of an operator that is just a formula of one input.
template <TypeCheck kCheck, Expr (*kFormula)(const Expr&)>
Status LowerUnary(Lowering& op) {
  return MapElements(op, kCheck, kFormula);
}

}  // namespace ferrite::ops
