#pragma once

#include "core/ops/op_context.h"

// The rules that both the generators' lowerings and FoldDims follow.
namespace ferrite::ops {

// The sizes that a Shape node reports.
Shape SelectedSizes(const OpContext& op);

// The elements of a Range of integers.
struct IntegerRange {
  Dim start;
  Dim step;
  Dim count;
};

StatusOr<IntegerRange> ReadIntegerRange(OpContext& op);

// The one element that a ConstantOfShape node repeats.
StatusOr<Tensor> RepeatedValue(const OpContext& op);

}  // namespace ferrite::ops
