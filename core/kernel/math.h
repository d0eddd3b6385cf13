#pragma once

#include "core/kernel/expr.h"

// The math library, written in the kernel language so that every provider gets the same answers.
// Each function takes kF32 or kF64, and treats NaN, infinities and zeros as C's does. All are free
// of branches and loads, and the kF32 forms use only 32-bit values, so that they vectorise well.
namespace ferrite::kernel {

Expr IsNan(const Expr& x);
Expr IsInf(const Expr& x);
Expr CopySign(const Expr& magnitude, const Expr& sign);

Expr Exp(const Expr& x);
Expr Expm1(const Expr& x);
Expr Log(const Expr& x);
Expr Log1p(const Expr& x);
Expr Pow(const Expr& base, const Expr& exponent);
Expr Erf(const Expr& x);
Expr Sigmoid(const Expr& x);
// x times the standard normal distribution at x.
Expr Gelu(const Expr& x);

Expr Sin(const Expr& x);
Expr Cos(const Expr& x);
Expr Tan(const Expr& x);
Expr Asin(const Expr& x);
Expr Acos(const Expr& x);
Expr Atan(const Expr& x);

Expr Sinh(const Expr& x);
Expr Cosh(const Expr& x);
Expr Tanh(const Expr& x);
Expr Asinh(const Expr& x);
Expr Acosh(const Expr& x);
Expr Atanh(const Expr& x);

// The value, of ComputeType(dtype), that `x` would have after being stored as `dtype` and loaded
// again: narrow integers wrap, and narrow floats round. `x` may have any type.
Expr CastTo(const Expr& x, DType dtype);

}  // namespace ferrite::kernel
