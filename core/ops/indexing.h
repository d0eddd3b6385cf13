#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "core/ops/lowering.h"

// What the operator families share: index arithmetic, and checks of inputs.
namespace ferrite::ops {

// The row-major number of the position `at` in `shape`, and the reverse.
Expr Flatten(std::span<const Expr> at, std::span<const Dim> shape);
std::vector<Expr> Unflatten(const Expr& flat, std::span<const Dim> shape);

// The axes from `begin` up to `end`.
Shape SubShape(const Shape& shape, int begin, int end);

// Makes negative axes count from the end, and refuses repeats. The order is kept.
StatusOr<std::vector<int>> NormaliseAxes(std::span<const int64_t> axes, int rank);

// The only element of a tensor of any rank.
Expr ReadScalar(const Operand& scalar, Body& body);

// A position on an axis that came from data.
struct DataIndex {
  Expr position;  // An index. It is 0 when not `valid`, which is safe unless the axis is empty.
  Expr valid;
};

// Makes a negative integer `value` count from the end of an axis of `size` elements.
DataIndex WrapIndex(const Expr& value, const Dim& size);
// As above, and fails the run when the value is outside the axis.
DataIndex CheckedIndex(Body& body, const Expr& value, int axis, const Dim& size);
// The same for code that runs only at a valid position, in fewer instructions.
void AtCheckedIndex(Body& body, const Expr& value, int axis, const Dim& size,
                    const std::function<void(const Expr& position)>& use);

// Each of these passes when the input is omitted.
Status RequireFloat(const OpContext& op, int input);
Status RequireInteger(const OpContext& op, int input);
// Any type but bool.
Status RequireNumeric(const OpContext& op, int input);
Status RequireBool(const OpContext& op, int input);
Status RequireSameType(const OpContext& op, std::initializer_list<int> inputs);
Status RequireRank(const OpContext& op, int input, int rank);
Status RequireRankAtLeast(const OpContext& op, int input, int rank);
// One element, at any rank.
Status RequireScalar(const OpContext& op, int input);

// Inputs 0 to count - 1 are all present.
Status RequireInputs(const OpContext& op, int count);
// None of `sizes` is negative. `what` names them in the message.
Status RequireSizes(const OpContext& op, const Shape& sizes, const char* what);
// The indices in input 1 have the rank of input 0, and are no larger on any axis but `axis`.
Status RequireElementIndices(const OpContext& op, int axis);

// The type that an attribute names by its ONNX number.
StatusOr<DType> ElementType(int64_t number);

}  // namespace ferrite::ops
