#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/ops/lowering.h"

// Index arithmetic, and the checks of positions that come from data.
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

// `x`, for reads at positions that are clamped to the `axes`. If one of those is empty it has no
// position to clamp to, and every read gives zero.
Operand ZerosIfEmpty(Lowering& op, const Operand& x, std::span<const int> axes);

// A position on an axis that came from data.
struct DataIndex {
  Expr position;  // An index. It is 0 when not `valid`, so see ZerosIfEmpty.
  Expr valid;
};

// Makes a negative integer `value` count from the end of an axis of `size` elements.
DataIndex WrapIndex(const Expr& value, const Dim& size);
// As above, and fails the run when the value is outside the axis.
DataIndex CheckedIndex(Body& body, const Expr& value, int axis, const Dim& size);
// The same for code that runs only at a valid position. An int64 then needs no safe stand-in,
// which saves instructions.
void AtCheckedIndex(Body& body, const Expr& value, int axis, const Dim& size,
                    const std::function<void(const Expr& position)>& use);

// `value` if it is from 0 to `limit`. Otherwise 0, and the run fails with `message`.
Expr CheckedCount(Body& body, const Expr& value, const Dim& limit, const char* message);

}  // namespace ferrite::ops
