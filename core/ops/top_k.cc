// TopK. When k is a small part of the axis, only the elements that reach a bound are sorted.

#include <cstdint>

#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/sorting.h"

namespace ferrite::ops {
namespace {

using kernel::Op;
using kernel::Type;

// Enough to fill some vectors.
constexpr int64_t kFewestGroups = 32;
// With fewer in each, finding the bound saves too little.
constexpr int64_t kSmallestGroup = 4;

// Integers that ascend in the order of the result. NaN counts as the largest float.
struct Ranking {
  Operand x;
  int axis = 0;
  bool largest = true;

  DType dtype() const {
    const bool is_wide = ByteSize(x.dtype()) == 8;
    if (IsFloat(x.dtype()) || IsSigned(x.dtype())) return is_wide ? DType::kInt64 : DType::kInt32;
    return is_wide ? DType::kUint64 : DType::kUint32;
  }

  Expr operator()(const Index& i) const {
    Expr key = x[i];
    if (IsFloat(x.dtype())) {
      const Type type = kernel::ComputeType(dtype());
      const Expr bits = Bitcast(key, type), magnitude = bits & Highest(type);
      const Expr is_nan = magnitude > Bitcast(Highest(key.type()), type);
      key = Select(is_nan, Highest(type), Select(bits < 0, -magnitude, magnitude));
    }
    return largest ? ~key : key;
  }
};

Expr IsLessKey(Body& /*body*/, const Expr& a, const Expr& b) { return a < b; }

Operand BestPosition(Lowering& op, const Ranking& key) {
  const Shape& shape = key.x.shape();
  const Operand best = Reduced(op, {Op::kMin, key.dtype(), shape, {key.axis}, key});
  return Reduced(op, {Op::kMin, DType::kInt32, shape, {key.axis}, [=](const Index& i) {
                        return Select(key(i) == best[i.With(key.axis, 0)],
                                      Convert(i[key.axis], Type::kI32), Highest(Type::kI32));
                      }});
}

// A key that at least k elements of each line reach: the k-th best of the winners of `groups`
// groups. The groups interleave, so a sorted line gives a tight bound too. With 2k of them,
// about 1.4k elements of a shuffled line reach it.
Operand Bound(Lowering& op, const Ranking& key, const Dim& k, const Dim& groups) {
  const int axis = key.axis;
  Shape winners = key.x.shape();
  winners[axis] = groups;
  Shape members = winners;
  members.insert(members.begin() + axis, key.x.size(axis) / groups);
  const Operand best = Reduced(op, {Op::kMin, key.dtype(), members, {axis}, [=](const Index& i) {
                                      Index at = i.With(axis + 1, i[axis] * groups + i[axis + 1]);
                                      at.erase(at.begin() + axis);
                                      return key(at);
                                    }});
  const Operand sorted = Sorted(op, best.Reshaped(winners), axis, k, IsLessKey).keys;
  winners[axis] = 1;
  return op.Compute(key.dtype(), winners,
                    [=](const Index& i) { return sorted[i.With(axis, k - 1)]; });
}

Operand TopPositions(Lowering& op, const Ranking& key, const Dim& k) {
  if (k == 1) return BestPosition(op, key);
  const Shape& shape = key.x.shape();
  const Dim groups = Max(2 * k, kFewestGroups);
  if (op.shapes().Less(shape[key.axis], groups * kSmallestGroup) || op.shapes().Equal(k, 0)) {
    return Sorted(op, op.Compute(key.dtype(), shape, key), key.axis, k, IsLessKey).origins;
  }
  const auto reaches = [key, bound = Bound(op, key, k, groups)](const Index& i) {
    return key(i) <= bound[i.With(key.axis, 0)];
  };
  return SortedSubset(op, {shape, key.axis, reaches}, key.dtype(), key, k, IsLessKey).origins;
}

Status LowerTopK(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 2));
  FERRITE_TRY(RequireNumeric(op, 0));
  FERRITE_TRY(RequireInteger(op, 1));
  FERRITE_TRY(RequireScalar(op, 1));
  Operand x = op.Input(0);
  FERRITE_ASSIGN(int axis, op.Axis(op.attributes().Int("axis", -1), x.rank()));
  FERRITE_ASSIGN(std::vector<Dim> count, op.InputDims(1));
  Dim k = count[0];
  ShapeContext& shapes = op.shapes();
  if (shapes.Less(k, 0) || shapes.Less(x.size(axis), k)) {
    return Invalid("k is ", shapes.Sample(k), ", but axis ", axis, " of the input ",
                   shapes.Describe(x.shape()), " has ", shapes.Sample(x.size(axis)), " elements");
  }
  if (shapes.Less(ShapeContext::kMaxSymbol, x.size(axis))) {
    return Unsupported("cannot sort an axis of ", shapes.Sample(x.size(axis)), " elements");
  }
  bool largest = op.attributes().Int("largest", 1) != 0;
  const Operand positions = TopPositions(op, {x, axis, largest}, k);
  FERRITE_TRY(op.Define(0, x.dtype(), positions.shape(), [=](const Index& i) {
    return x[i.With(axis, Convert(positions[i], Type::kIndex))];
  }));
  return op.Define(1, DType::kInt64, positions.shape(),
                   [=](const Index& i) { return positions[i]; });
}

constexpr Operator kTopKOperators[] = {{"TopK", LowerTopK}};

}  // namespace

std::span<const Operator> TopKOperators() { return kTopKOperators; }

}  // namespace ferrite::ops
