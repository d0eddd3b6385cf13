#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/ops/lowering.h"

// Reductions and scans, for the lowerings that are built from them.
namespace ferrite::ops {

// The type of intermediate results: float32 for the 16-bit floats, and otherwise `dtype`.
DType WorkingType(DType dtype);

// The axes from `begin` up to `end`.
std::vector<int> AxisRange(int begin, int end);

// Where a reduction over `axes` keeps the result that covers position `i`.
Index Collapsed(Index i, std::span<const int> axes);

// Like Lowering::Compute, but never inlined: it has a kernel of its own.
Operand Stored(Lowering& op, DType dtype, Shape shape, ElementFunction element);

// Combines term(i) for the positions i of `shape`, along `axes`, which remain with size 1.
struct Reduction {
  kernel::Op combine = kernel::Op::kAdd;  // kAdd, kMul, kMin or kMax.
  DType dtype = DType::kUndefined;        // Of the partial results and the result.
  Shape shape;
  std::vector<int> axes;
  ElementFunction term;
  std::function<Expr(const Expr& total)> finish;  // Optional.
  // Blocks even an axis of ordinary length, and finely. Memory in which another axis is innermost
  // is then read almost in order.
  bool fine_blocks = false;
};

// Long axes are reduced in blocks, which keeps sums accurate and gives every thread work.
Operand Reduced(Lowering& op, Reduction reduction);

// The largest (kMax) or smallest (kMin) elements of the numbers `x` along `axes`.
Operand Extreme(Lowering& op, kernel::Op combine, const Operand& x, std::vector<int> axes);

// The first or last position along `axis` that holds `extreme`, as integers. NaN matches NaN.
Operand PositionOf(Lowering& op, const Operand& extreme, const Operand& x, int axis, bool last);

// The softmax of the floats `x`, of type `result`. With `zero_masked`, a row of -infinity gives
// zeros instead of NaN.
Operand Softmax(Lowering& op, const Operand& x, int axis, DType result, bool zero_masked = false);

struct Scan {
  kernel::Op combine = kernel::Op::kAdd;  // kAdd or kMul.
  int axis = 0;
  bool exclusive = false;  // Whether an element is left out of its own result.
  bool reverse = false;
};

// The running totals of `x`, of its working type.
Operand Scanned(Lowering& op, const Operand& x, const Scan& scan);

}  // namespace ferrite::ops
