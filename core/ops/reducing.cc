#include "core/ops/reducing.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/kernel/math.h"

namespace ferrite::ops {
namespace {

using kernel::Op;
using kernel::Type;

// One loop over this many floats is still accurate. A guard tells longer axes apart, so that rows
// of ordinary length pay nothing for blocking.
constexpr int64_t kLongestPlainAxis = 16384;
constexpr int64_t kBlock = 2048;
constexpr int64_t kFineBlock = 128;
// Walking down long rows, one column after another, misses the cache at every step. So they are
// taken this many at a time.
constexpr int64_t kBandRows = 16;
constexpr int64_t kLongRow = 512;

// Only the first axis is outermost in every layout.
bool CrossesLongRows(const Shape& shape, int axis) {
  return axis == 0 && ProvablyAtMost(8 * kBandRows, shape[0]) &&
         ProvablyAtMost(kLongRow, ElementCount(Shape(shape.begin() + 1, shape.end())));
}

bool IsLong(Lowering& op, const Dim& size) { return op.shapes().Less(kLongestPlainAxis, size); }

ElementFunction Reader(const Operand& x) {
  return [=](const Index& i) { return x[i]; };
}

// Combines `count` terms along `axis`, from `begin`.
Expr ReduceRun(Op combine, const ElementFunction& term, const Index& i, int axis, const Expr& begin,
               const Dim& count) {
  return i.body().Reduce(combine, count,
                         [&](const Expr& j) { return term(i.With(axis, begin + j)); });
}

// The total of each whole block of an axis that starts at `begin`.
Operand BlockTotals(Lowering& op, Op combine, DType dtype, Shape shape, int axis, const Dim& begin,
                    const ElementFunction& term, int64_t block = kBlock) {
  shape[axis] = shape[axis] / block;
  return Stored(op, dtype, shape, [=](const Index& i) {
    return ReduceRun(combine, term, i, axis, i[axis] * block + begin, block);
  });
}

// The function that combines `term` along one axis of `shape`.
ElementFunction ReduceAxis(Lowering& op, Op combine, DType dtype, const Shape& shape, int axis,
                           const ElementFunction& term, bool fine = false) {
  Dim size = shape[axis];
  const bool banded = CrossesLongRows(shape, axis);
  const int64_t block = banded ? kBandRows : fine ? kFineBlock : kBlock;
  if (!banded && (fine ? ProvablyAtMost(size, 2 * block) : !IsLong(op, size))) {
    return [=](const Index& i) { return ReduceRun(combine, term, i, axis, 0, size); };
  }
  Operand totals = BlockTotals(op, combine, dtype, shape, axis, 0, term, block);
  ElementFunction blocks = ReduceAxis(op, combine, dtype, totals.shape(), axis, Reader(totals));
  Dim rest = size % block;
  if (rest == 0) return blocks;
  return [=](const Index& i) {
    return Combine(combine, blocks(i),
                   ReduceRun(combine, term, i, axis, size / block * block, rest));
  };
}

}  // namespace

DType WorkingType(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBfloat16 ? DType::kFloat32 : dtype;
}

std::vector<int> AxisRange(int begin, int end) {
  std::vector<int> axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Index Collapsed(Index i, std::span<const int> axes) {
  for (int axis : axes) i[axis] = 0;
  return i;
}

Operand Stored(Lowering& op, DType dtype, Shape shape, ElementFunction element) {
  Operand scratch = op.Scratch(dtype, std::move(shape));
  op.Fill(scratch, std::move(element));
  return scratch;
}

Operand Reduced(Lowering& op, Reduction reduction) {
  Shape& shape = reduction.shape;
  std::vector<int>& axes = reduction.axes;
  // A total over one element is that element, and the innermost axis goes first.
  std::erase_if(axes, [&](int axis) { return shape[axis] == 1; });
  std::ranges::sort(axes, std::greater<>());

  Type type = kernel::ComputeType(reduction.dtype);
  ElementFunction total = [type, term = std::move(reduction.term)](const Index& i) {
    return Convert(term(i), type);
  };
  for (size_t k = 0; k < axes.size(); ++k) {
    if (k > 0) total = Reader(op.Compute(reduction.dtype, shape, total));
    total = ReduceAxis(op, reduction.combine, reduction.dtype, shape, axes[k], total,
                       reduction.fine_blocks);
    shape[axes[k]] = 1;
  }
  if (!reduction.finish) return op.Compute(reduction.dtype, shape, total);
  return op.Compute(reduction.dtype, shape, [total, finish = reduction.finish](const Index& i) {
    return finish(total(i));
  });
}

Operand Extreme(Lowering& op, Op combine, const Operand& x, std::vector<int> axes) {
  return Reduced(op, {combine, WorkingType(x.dtype()), x.shape(), std::move(axes), Reader(x)});
}

Operand PositionOf(Lowering& op, const Operand& extreme, const Operand& x, int axis, bool last) {
  bool is_narrow = x.size(axis).UpperBound() <= std::numeric_limits<int32_t>::max();
  DType dtype = is_narrow ? DType::kInt32 : DType::kInt64;
  Type type = kernel::ComputeType(dtype);
  auto candidate = [=](const Index& i) {
    Expr value = x[i];
    Expr found = value == extreme[i.With(axis, 0)];
    if (IsFloat(x.dtype())) found = found || IsNan(value);
    return Select(found, Convert(i[axis], type), last ? Lowest(type) : Highest(type));
  };
  return Reduced(op, {last ? Op::kMax : Op::kMin, dtype, x.shape(), {axis}, candidate});
}

Operand Softmax(Lowering& op, const Operand& x, int axis, DType result, bool zero_masked) {
  DType dtype = WorkingType(x.dtype());
  Expr masked = Lowest(x.compute_type());
  auto shift = [=](const Expr& most) {
    return zero_masked ? Select(most == masked, 0, most) : most;
  };
  Operand largest = Reduced(op, {Op::kMax, dtype, x.shape(), {axis}, Reader(x), shift});
  auto weight = [=](const Index& i) { return Exp(x[i] - largest[i.With(axis, 0)]); };
  auto invert = [=](const Expr& sum) {
    return zero_masked ? Select(sum == 0, 0, 1 / sum) : 1 / sum;
  };
  Operand inverse = Reduced(op, {Op::kAdd, dtype, x.shape(), {axis}, weight, invert});
  return op.Compute(result, x.shape(),
                    [=](const Index& i) { return weight(i) * inverse[i.With(axis, 0)]; });
}

Operand Scanned(Lowering& op, const Operand& x, const Scan& scan) {
  DType dtype = WorkingType(x.dtype());
  int axis = scan.axis;
  Dim size = x.size(axis);
  // The position that the scan reaches after `steps` others, on an axis of `count`.
  auto reached = [=](const Expr& steps, const Dim& count) {
    return scan.reverse ? Expr(count - 1) - steps : steps;
  };

  // Each point of the grid scans one block, and starts from the total of the blocks before it.
  Shape grid = x.shape();
  grid[axis] = 1;
  Operand running_totals;
  if (IsLong(op, size)) {
    grid[axis] = CeilDiv(size, kBlock);
    Dim begin = scan.reverse ? size % kBlock : 0;
    Operand totals = BlockTotals(op, scan.combine, dtype, x.shape(), axis, begin, Reader(x));
    running_totals = Scanned(op, totals, {scan.combine, axis, false, scan.reverse});
  }

  Operand result = op.Scratch(dtype, x.shape());
  const Expr identity = Convert(scan.combine == Op::kMul ? 1 : 0, x.compute_type());
  // Scans `count` steps from `first`, and returns their total with `start`.
  const auto run = [=](const Index& i, const Expr& first, const Expr& count, const Expr& start,
                       const Expr& earlier) {
    return i.body().Fold(count, {start}, [&](const Expr& step, const Body::Values& state) {
      Index at = i.With(axis, reached(first + step, size));
      Expr next = Combine(scan.combine, state[0], x[at]);
      Expr value = scan.exclusive ? state[0] : next;
      result.Store(at, earlier.defined() ? Combine(scan.combine, earlier, value) : value);
      return Body::Values{next};
    })[0];
  };
  if (!running_totals.defined() && CrossesLongRows(x.shape(), axis)) {
    const Operand carried = Stored(op, dtype, grid, [=](const Index&) { return identity; });
    const auto band = [=](const Index& i) {
      const Expr first = i.body().Iteration() * kBandRows;
      carried.Store(i, run(i, first, Min(Expr(size) - first, kBandRows), carried[i], {}));
    };
    op.Repeat(CeilDiv(size, kBandRows), {{grid, band}});
    return result;
  }
  op.Launch(grid, [=](const Index& i) {
    Expr first = i[axis] * kBlock;
    Expr count = size;
    Expr earlier;
    if (running_totals.defined()) {
      count = Min(count - first, kBlock);
      Expr previous = reached(Max(i[axis] - 1, 0), running_totals.size(axis));
      earlier = Select(i[axis] > 0, running_totals[i.With(axis, previous)], identity);
    }
    run(i, first, count, identity, earlier);
  });
  return result;
}

}  // namespace ferrite::ops
