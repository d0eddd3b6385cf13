#pragma once

#include "core/ops/expansion.h"
#include "core/ops/lowering.h"

// The shapes of inputs 0 and 1 of a matrix product, whatever their types.
namespace ferrite::ops {

// Two stacks of matrices, broadcast to one batch.
struct Factors {
  Operand a;
  Operand b;
  Shape product;
};
StatusOr<Factors> ReadFactors(Lowering& op);

// A vector on the left is one row, and on the right one column. A node of matrices stays as it is.
Status ExpandVectorFactors(Expansion& op);

}  // namespace ferrite::ops
