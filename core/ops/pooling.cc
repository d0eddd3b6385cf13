// Pools over a sliding window, and over whole channels.

#include <algorithm>

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/window.h"

namespace ferrite::ops {
namespace {

using kernel::Op;
using kernel::Type;

StatusOr<Window> PoolWindow(const OpContext& op) {
  FERRITE_TRY(RequireInputs(op, 1));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 3));
  return SlidingWindow(op, op.attributes().Ints("kernel_shape"));
}

struct PoolTap {
  Index at;     // The nearest position in the input, so that reading needs no branch.
  Expr inside;  // Whether that is the tap's own position.
};

// Combines `term` over the window of output position `i`.
Expr Pool(const Index& i, const Window& window, Op combine,
          const std::function<Expr(const PoolTap&)>& term) {
  return ReduceTaps(i.body(), window, combine, true, [&](const std::vector<Expr>& number) {
    PoolTap tap = {i, true};
    for (size_t k = 0; k < window.size(); ++k) {
      const WindowAxis& axis = window[k];
      Expr position = axis.Position(i[k + 2], number[k]);
      if (!(axis.pad_begin == 0)) {
        tap.inside = tap.inside && position >= 0;
        position = Max(position, 0);
      }
      // Without rounding up or padding, the last window ends inside the input.
      if (!(axis.output == (axis.input + axis.pad_begin - axis.extent()) / axis.stride + 1)) {
        tap.inside = tap.inside && position < axis.input;
        position = Min(position, axis.input - 1);
      }
      tap.at[k + 2] = position;
    }
    return term(tap);
  });
}

// Whether the input position nearest to any tap is also a tap of that window.
bool ClampsToOwnTaps(const WindowAxis& axis) {
  return axis.dilation == 1 && ProvablyAtMost(axis.pad_begin, axis.kernel - 1) &&
         ProvablyAtMost(axis.pad_end, axis.kernel - 1);
}

// The position in all of `x` of the first largest element of each window.
Status DefineMaxPoolIndices(Lowering& op, const Window& window, const Operand& largest) {
  Operand x = op.Input(0);
  Shape picture = SubShape(x.shape(), 2, x.rank());
  bool column_major = op.attributes().Int("storage_order") != 0;
  return op.Define(1, DType::kInt64, largest.shape(), [=](const Index& i) {
    Expr wanted = largest[i];
    Expr last = Convert(Expr(ElementCount(picture) - 1), Type::kI64);
    Expr first = Pool(i, window, Op::kMin, [&](const PoolTap& tap) {
      Expr value = x[tap.at];
      Expr offset = Flatten(std::span<const Expr>(tap.at).subspan(2), picture);
      return Select(tap.inside && (value == wanted || value != value), Convert(offset, Type::kI64),
                    last);
    });
    if (column_major) {
      std::vector<Expr> at = Unflatten(Convert(first, Type::kIndex), picture);
      std::ranges::reverse(at);
      first = Convert(Flatten(at, Shape(picture.rbegin(), picture.rend())), Type::kI64);
    }
    return first + (i[0] * x.size(1) + i[1]) * ElementCount(picture);
  });
}

Status LowerMaxPool(Lowering& op) {
  FERRITE_ASSIGN(Window window, PoolWindow(op));
  FERRITE_TRY(RequireNumeric(op, 0));
  Operand x = op.Input(0);
  bool may_repeat_taps = std::ranges::all_of(window, ClampsToOwnTaps);
  Operand largest =
      op.Compute(x.dtype(), OutputShape(window, x.size(0), x.size(1)), [=](const Index& i) {
        return Pool(i, window, Op::kMax, [&](const PoolTap& tap) {
          return may_repeat_taps ? x[tap.at]
                                 : Select(tap.inside, x[tap.at], Lowest(x.compute_type()));
        });
      });
  if (op.HasOutput(1)) FERRITE_TRY(DefineMaxPoolIndices(op, window, largest));
  return op.SetOutput(0, largest);
}

// What ceil_mode adds beyond the padding never counts in the divisor.
Status LowerAveragePool(Lowering& op) {
  FERRITE_ASSIGN(Window window, PoolWindow(op));
  FERRITE_TRY(RequireFloat(op, 0));
  Operand x = op.Input(0);
  bool count_padding = op.attributes().Int("count_include_pad") != 0;
  return op.Define(0, x.dtype(), OutputShape(window, x.size(0), x.size(1)), [=](const Index& i) {
    Expr count = Convert(Expr(1), x.compute_type());
    for (size_t k = 0; k < window.size(); ++k) {
      const WindowAxis& axis = window[k];
      count = count * (count_padding
                           ? TapsBetween(axis, i[k + 2], -axis.pad_begin, axis.input + axis.pad_end)
                           : TapsBetween(axis, i[k + 2], 0, axis.input));
    }
    Expr sum = Pool(i, window, Op::kAdd,
                    [&](const PoolTap& tap) { return Select(tap.inside, x[tap.at], 0); });
    return sum / Max(count, 1);
  });
}

struct LpNorm {
  int64_t p = 2;

  Expr Power(const Expr& x) const {
    if (p == 1) return Abs(x);
    return p == 2 ? x * x : Pow(Abs(x), Convert(Expr(p), x.type()));
  }
  Expr Root(const Expr& sum) const {
    if (p == 1) return sum;
    return p == 2 ? Sqrt(sum) : Pow(sum, Convert(Expr(1.0 / static_cast<double>(p)), sum.type()));
  }
};

StatusOr<LpNorm> ReadNorm(const OpContext& op) {
  int64_t p = op.attributes().Int("p", 2);
  if (p < 1) return Invalid("p must be at least 1, not ", p);
  return LpNorm{p};
}

Status LowerLpPool(Lowering& op) {
  FERRITE_ASSIGN(Window window, PoolWindow(op));
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_ASSIGN(LpNorm norm, ReadNorm(op));
  Operand x = op.Input(0);
  return op.Define(0, x.dtype(), OutputShape(window, x.size(0), x.size(1)), [=](const Index& i) {
    return norm.Root(Pool(i, window, Op::kAdd, [&](const PoolTap& tap) {
      return Select(tap.inside, norm.Power(x[tap.at]), 0);
    }));
  });
}

// `finish` is given the total of a channel and its number of elements.
Status LowerGlobalPool(Lowering& op, Op combine, const std::function<Expr(const Expr&)>& term,
                       const std::function<Expr(const Expr&, const Dim&)>& finish) {
  FERRITE_TRY(RequireInputs(op, 1));
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 2));
  Operand x = op.Input(0);
  Dim count = ElementCount(SubShape(x.shape(), 2, x.rank()));
  Operand pooled = Reduced(op, {combine, WorkingType(x.dtype()), x.shape(), AxisRange(2, x.rank()),
                                [=](const Index& i) { return term(x[i]); },
                                [=](const Expr& total) { return finish(total, count); }});
  return op.Define(0, x.dtype(), pooled.shape(), [=](const Index& i) { return pooled[i]; });
}

Status LowerGlobalAveragePool(Lowering& op) {
  return LowerGlobalPool(op, Op::kAdd, std::identity(),
                         [](const Expr& sum, const Dim& count) { return sum / count; });
}

Status LowerGlobalMaxPool(Lowering& op) {
  return LowerGlobalPool(op, Op::kMax, std::identity(),
                         [](const Expr& largest, const Dim&) { return largest; });
}

Status LowerGlobalLpPool(Lowering& op) {
  FERRITE_ASSIGN(LpNorm norm, ReadNorm(op));
  return LowerGlobalPool(
      op, Op::kAdd, [=](const Expr& x) { return norm.Power(x); },
      [=](const Expr& sum, const Dim&) { return norm.Root(sum); });
}

constexpr Operator kPoolingOperators[] = {
    {"AveragePool", LowerAveragePool},
    {"GlobalAveragePool", LowerGlobalAveragePool},
    {"GlobalLpPool", LowerGlobalLpPool},
    {"GlobalMaxPool", LowerGlobalMaxPool},
    {"LpPool", LowerLpPool},
    {"MaxPool", LowerMaxPool},
};

}  // namespace

std::span<const Operator> PoolingOperators() { return kPoolingOperators; }

}  // namespace ferrite::ops
