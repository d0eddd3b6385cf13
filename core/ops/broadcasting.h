#pragma once

#include <vector>

#include "core/ops/lowering.h"

namespace ferrite::ops {

// All the inputs, at their common shape. Along an axis where an input's size is a symbol that may
// be 1, the choice between repeating and stepping is made at run time, by a stride of zero.
StatusOr<std::vector<Operand>> BroadcastInputs(Lowering& op);

}  // namespace ferrite::ops
