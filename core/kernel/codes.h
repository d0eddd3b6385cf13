#pragma once

#include "core/kernel/expr.h"

// The element types for which IsCoded holds. A kernel sees only their bytes, and the builder writes
// these conversions around each load and store. A code is the low bits of a kU32.
namespace ferrite::kernel {

// Where a number between two powers of two goes in float8e8m0. kNearest takes ties up.
enum class PowerRounding : uint8_t { kUp, kDown, kNearest };

// Gives ComputeType(dtype). The bits of `code` above the type's own, up to the eighth, are ignored.
Expr Decode(const Expr& code, DType dtype);

// `x` may have any type. Integers wrap, and floats round to nearest even. A float that is too large
// becomes the largest number when it saturates, and otherwise infinity or NaN if the type has one.
Expr Encode(const Expr& x, DType dtype, bool saturate = false,
            PowerRounding rounding = PowerRounding::kNearest);

}  // namespace ferrite::kernel
