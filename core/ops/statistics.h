#pragma once

#include <functional>
#include <vector>

#include "core/ops/lowering.h"

// Averages of floats over `axes` of `x`, which remain with size 1. Each is of the working type, and
// is passed through `finish` when that is given.
namespace ferrite::ops {

Operand Average(Lowering& op, const Operand& x, const std::vector<int>& axes, ElementFunction term,
                const std::function<Expr(const Expr&)>& finish = nullptr);
Operand Mean(Lowering& op, const Operand& x, const std::vector<int>& axes);
Operand Variance(Lowering& op, const Operand& x, const Operand& mean, const std::vector<int>& axes,
                 const std::function<Expr(const Expr&)>& finish = nullptr);

}  // namespace ferrite::ops
