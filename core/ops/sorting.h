#pragma once

#include <functional>

#include "core/ops/compaction.h"
#include "core/ops/lowering.h"

// A stable merge sort along an axis that is at most kMaxSymbol long.
namespace ferrite::ops {

// Whether key `a` goes strictly before key `b`.
using Order = std::function<Expr(Body&, const Expr& a, const Expr& b)>;

// a < b, where NaN is larger than every number and false is less than true.
Expr Ascends(const Expr& a, const Expr& b);

struct SortedKeys {
  Operand keys;
  Operand origins;  // Where each key was, as int32.
};

// The first `wanted` places of the sorted `x`.
SortedKeys Sorted(Lowering& op, const Operand& x, int axis, const Dim& wanted, Order order);

// The same for the keys at the positions that `subset` chooses: at least `wanted` in each line.
SortedKeys SortedSubset(Lowering& op, const Compaction& subset, DType dtype,
                        const ElementFunction& key, const Dim& wanted, Order order);

}  // namespace ferrite::ops
