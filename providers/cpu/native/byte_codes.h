#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "core/kernel/builder.h"

namespace ferrite::cpu {

// Rounds a run of floats, in a kernel, to whole numbers from -127 to 127 that share one scale.
class ByteCodes {
 public:
  using Expr = kernel::Expr;

  ByteCodes(kernel::Builder& b, int64_t count, std::function<Expr(const Expr&)> value)
      : value_(std::move(value)),
        scale_(
            b.Reduce(kernel::Op::kMax, Dim(count), [&](const Expr& k) { return Abs(value_(k)); }) *
            (1.0 / 127)),
        factor_(Select(scale_ < kLeastScale, 0.0, 1.0 / scale_)) {}

  const Expr& scale() const { return scale_; }
  // As a float.
  Expr operator()(const Expr& k) const { return RoundEven(value_(k) * factor_); }

 private:
  static constexpr double kLeastScale = 1e-37;  // Whose inverse is finite.

  std::function<Expr(const Expr&)> value_;
  Expr scale_;
  Expr factor_;
};

}  // namespace ferrite::cpu
