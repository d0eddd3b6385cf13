#pragma once

#include <functional>

#include "core/ops/lowering.h"

namespace ferrite::ops {

// Whether key `a` goes strictly before key `b`.
using Order = std::function<Expr(Body&, const Expr& a, const Expr& b)>;

// a < b, where NaN is larger than every number and false is less than true.
Expr Ascends(const Expr& a, const Expr& b);

struct SortedKeys {
  Operand keys;
  Operand origins;  // Where each key was, as int64.
};

// The first `wanted` places of a stable sort along `axis`, which is at most kMaxSymbol long.
SortedKeys Sorted(Lowering& op, const Operand& x, int axis, const Dim& wanted, Order order);

}  // namespace ferrite::ops
