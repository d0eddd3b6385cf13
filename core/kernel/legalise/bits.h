#pragma once

#include "core/kernel/legalise/rewriter.h"

// Integer building blocks for software floats. Counts are kI32, and the rest kU32 or kU64.
namespace ferrite::kernel::legalise {

// The upper half of a kU64.
Value HighWord(Value x);
// The position of the highest one, counted from 1, or 0 for 0.
Value BitLength(Value x);
// x >> count, with the lowest bit set if any one was lost. `count` is less than the width.
Value StickyShiftRight(Value x, Value count);

}  // namespace ferrite::kernel::legalise
