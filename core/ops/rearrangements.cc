// The operators of ai.ferrite that move elements, or fill in a pattern.

#include <algorithm>

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

Status LowerFillBand(Lowering& op) {
  FERRITE_TRY(RequireScalar(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 2}));
  if (op.HasInput(1) == op.HasInput(2)) return Invalid("exactly one of shape and X must be given");
  const Operand value = op.Input(0), x = op.Input(2);
  FERRITE_ASSIGN(const Shape shape, x.defined() ? x.shape() : ShapeFromInput(op, 1, "the shape"));
  if (shape.size() < 2) {
    return Invalid("a band needs at least rank 2, but the shape is ", op.shapes().Describe(shape));
  }
  const size_t rows = shape.size() - 2;
  const int64_t begin = op.attributes().Int("begin"), end = op.attributes().Int("end", 1);
  const auto within_matrix = [&](int64_t diagonal) {
    return std::clamp(diagonal, -shape[rows].UpperBound(), shape[rows + 1].UpperBound());
  };
  const int64_t low = within_matrix(std::min(begin, end)),
                high = within_matrix(std::max(begin, end));
  return op.Define(0, value.dtype(), shape, [=](const Index& i) {
    const Expr diagonal = i[rows + 1] - i[rows];
    const Expr between = diagonal >= low && diagonal < high;
    const Expr other = x.defined() ? x[i] : Convert(0, value.compute_type());
    return Select(begin <= end ? between : !between, ReadScalar(value, i.body()), other);
  });
}

Status LowerFillSequence(Lowering& op) {
  FERRITE_TRY(RequireNumeric(op, 1));
  FERRITE_TRY(RequireSameType(op, {1, 2}));
  FERRITE_TRY(RequireScalar(op, 1));
  FERRITE_TRY(RequireScalar(op, 2));
  FERRITE_ASSIGN(const Shape shape, ShapeFromInput(op, 0, "the shape"));
  const Operand start = op.Input(1), delta = op.Input(2);
  const Type type = IsFloat(start.dtype()) ? Type::kF64 : start.compute_type();
  return op.Define(0, start.dtype(), shape, [=](const Index& i) {
    const Expr offset =
        Convert(Flatten(i, shape), type) * Convert(ReadScalar(delta, i.body()), type);
    return CastTo(Convert(ReadScalar(start, i.body()), type) + offset, start.dtype());
  });
}

Status LowerSymmetricPad(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const Shape pads, ShapeFromInput(op, 1, "the pads"));
  FERRITE_TRY(RequireShape(op, 1, "pads", {2 * int64_t{x.rank()}}));
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape[axis] = pads[axis] + x.size(axis) + pads[x.rank() + axis];
    if (op.shapes().Equal(x.size(axis), 0) && !op.shapes().Equal(shape[axis], 0)) {
      return Invalid("axis ", axis, " of shape ", op.shapes().Describe(x.shape()),
                     " is empty, so it cannot be mirrored");
    }
  }
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Index at = i;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (shape[axis] == x.size(axis)) continue;
      const Dim period = 2 * x.size(axis);
      const Expr phase = FloorMod(i[axis] - pads[axis], period);
      at[axis] = Min(phase, period - 1 - phase);
    }
    return x[at];
  });
}

// An attribute that must divide the size of each of `axes` of input 0.
StatusOr<int64_t> ReadDivisor(const OpContext& op, const char* name,
                              std::initializer_list<int> axes) {
  const int64_t divisor = op.attributes().Int(name);
  const Shape& shape = op.InputType(0).shape;
  for (int axis : axes) {
    if (divisor < 1 || divisor > ShapeContext::kMaxSymbol ||
        !op.shapes().Equal(shape[axis] % divisor, 0)) {
      return Invalid(name, " ", divisor, " does not divide axis ", axis, " of shape ",
                     op.shapes().Describe(shape));
    }
  }
  return divisor;
}

Status LowerSpaceToDepthCrd(Lowering& op) {
  FERRITE_TRY(RequireRank(op, 0, 4));
  FERRITE_ASSIGN(const int64_t block, ReadDivisor(op, "blocksize", {2, 3}));
  const Operand x = op.Input(0);
  const Shape shape = {x.size(0), x.size(1) * block * block, x.size(2) / block, x.size(3) / block};
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    const std::vector<Expr> depth = Unflatten(i[1], Shape{x.size(1), block, block});
    return x[i.At({i[0], depth[0], i[2] * block + depth[1], i[3] * block + depth[2]})];
  });
}

Status LowerChannelShuffle(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis", 1), x.rank()));
  FERRITE_ASSIGN(const int64_t groups, ReadDivisor(op, "group", {axis}));
  return op.Define(0, [=](const Index& i) {
    return x[i.With(axis, i[axis] % groups * (x.size(axis) / groups) + i[axis] / groups)];
  });
}

Status LowerReverseSubsequences(Lowering& op) {
  const Operand x = op.Input(0), given = op.Input(1);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis"), x.rank()));
  Shape lines = x.shape();
  lines[axis] = 1;
  FERRITE_TRY(RequireInteger(op, 1));
  FERRITE_TRY(RequireShape(op, 1, "lengths", lines));
  const Operand lengths = Stored(op, DType::kInt64, lines, [=](const Index& i) {
    const Expr length = Convert(given[i], Type::kI64);
    i.body().If(length < 0, [&] { i.body().Fail("length {value} is negative", length, 0); });
    return Clamp(length, 0, x.size(axis));
  });
  return op.Define(0, [=](const Index& i) {
    const Expr length = Convert(lengths[i.With(axis, 0)], Type::kIndex);
    return x[i.With(axis, Select(i[axis] < length, length - 1 - i[axis], i[axis]))];
  });
}

constexpr Operator kRearrangementOperators[] = {
    {"ai.ferrite.ChannelShuffle", LowerChannelShuffle},
    {"ai.ferrite.FillBand", LowerFillBand},
    {"ai.ferrite.FillSequence", LowerFillSequence},
    {"ai.ferrite.ReverseSubsequences", LowerReverseSubsequences},
    {"ai.ferrite.SpaceToDepthCRD", LowerSpaceToDepthCrd},
    {"ai.ferrite.SymmetricPad", LowerSymmetricPad},
};

}  // namespace

std::span<const Operator> RearrangementOperators() { return kRearrangementOperators; }

}  // namespace ferrite::ops
