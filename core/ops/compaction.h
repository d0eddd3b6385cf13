#pragma once

#include <functional>

#include "core/ops/lowering.h"

namespace ferrite::ops {

// Numbers the positions along an axis that `chosen` accepts, in order. It works in blocks, so a
// block with none is read only once. The axis is at most kMaxSymbol long.
struct Compaction {
  Shape shape;
  int axis = 0;
  ElementFunction chosen;

  // The shape of the counts: one along the axis for each block, and one more.
  Shape CountsShape() const;
  // How many are chosen before each block, as int32. The last along the axis is the total.
  Operand CountsBefore(Lowering& op) const;
  // The total of the line through `i`, as an index.
  Expr Total(const Operand& counts, const Index& i) const;
  // Launches `visit` on each chosen position, with its number. To save a branch, one point may
  // first visit other positions with the same number, so `visit` should only store under that
  // number.
  void ForEach(Lowering& op, const Operand& counts,
               const std::function<void(const Index& at, const Expr& number)>& visit) const;
};

}  // namespace ferrite::ops
