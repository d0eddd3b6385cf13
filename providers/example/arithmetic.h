// The operations whose result depends only on their operands.
#pragma once

#include "values.h"

namespace example {

// `operand` is the type of `a`. The operands that `op` lacks are ignored.
Bits Compute(Op op, Type result, Type operand, Bits a, Bits b = 0, Bits c = 0);

}  // namespace example
