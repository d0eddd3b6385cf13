#pragma once

#include <cstdint>
#include <functional>

#include "core/ops/lowering.h"

namespace ferrite::ops {

struct Complex {
  Expr real;
  Expr imaginary;

  Complex Conjugate() const { return {real, -imaginary}; }
};

// The longest signal that has a transform.
inline constexpr int64_t kLongestTransform = int64_t{1} << 28;

// The discrete Fourier transforms of a batch of signals, in O(n log n) for every length from 1.
// `sample` is given a position in [length, batch...]. The result is [2, length, batch...], with the
// real parts first, of `dtype`, which is float32 or float64.
// `is_real` says that every imaginary part of the samples is zero.
Operand FourierTransform(Lowering& op, DType dtype, int64_t length, const Shape& batch,
                         bool is_real, const std::function<Complex(const Index&)>& sample);

}  // namespace ferrite::ops
