// A stable merge sort, and TopK.

#include "core/ops/sorting.h"

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// A sort along one axis, of which only the first `wanted` places matter. Its tensors have a leading
// axis of two halves: each pass reads one and writes the other.
struct Sort {
  int axis = 0;  // Without the leading one.
  Dim wanted;
  Order precedes;
  Operand keys;
  Operand origins;  // Where each key was in the input.

  Index Slot(const Index& i, const Expr& half, const Expr& position) const {
    Index at = i.With(axis, position);
    at.insert(at.begin(), half);
    return at;
  }
};

// One key's part in merging neighbouring sorted runs: its place is its rank in its own run plus
// its rank in the other, which a binary search finds.
void MergeKey(const Sort& sort, const Index& i) {
  Body& body = i.body();
  Expr pass = body.Iteration();
  Expr from = pass % 2, to = (pass + 1) % 2;
  Expr width = Convert(Convert(Expr(1), Type::kI64) << Convert(pass, Type::kI64), Type::kIndex);
  Expr position = i[sort.axis];
  Expr rank = position & (width - 1);
  body.If(rank < sort.wanted, [&] {
    Expr own = position - rank;
    Expr other = own ^ width;
    Expr count = Max(Min(Min(width, sort.wanted), Expr(sort.keys.size(sort.axis + 1)) - other), 0);
    Expr key = sort.keys[sort.Slot(i, from, position)];
    Body::Values range = body.Fold(
        pass + 1, {Convert(Expr(0), Type::kIndex), count},
        [&](const Expr&, const Body::Values& bounds) {
          const Expr &low = bounds[0], &high = bounds[1];
          body.BreakIf(low >= high);
          Expr middle = low + ((high - low) >> 1);
          Expr rival = sort.keys[sort.Slot(i, from, other + middle)];
          // Among equal keys, those of the earlier run come first.
          Expr behind =
              sort.precedes(body, rival, key) || (other < own && !sort.precedes(body, key, rival));
          return Body::Values{Select(behind, middle + 1, low), Select(behind, high, middle)};
        });
    Index place = sort.Slot(i, to, Min(own, other) + rank + range[0]);
    sort.origins.Store(place, sort.origins[sort.Slot(i, from, position)]);
    sort.keys.Store(place, key);
  });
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
  if (!(k == 1 && largest)) {
    SortedKeys top = Sorted(op, x, axis, k, [=](Body&, const Expr& a, const Expr& b) {
      return largest ? Ascends(b, a) : Ascends(a, b);
    });
    FERRITE_TRY(op.SetOutput(0, top.keys));
    return op.SetOutput(1, top.origins);
  }

  Operand most = Extreme(op, kernel::Op::kMax, x, {axis});
  Operand position = PositionOf(op, most, x, axis, /*last=*/false);
  FERRITE_TRY(op.Define(0, x.dtype(), most.shape(), [=](const Index& i) { return most[i]; }));
  return op.Define(1, DType::kInt64, most.shape(), [=](const Index& i) { return position[i]; });
}

constexpr Operator kSortingOperators[] = {{"TopK", LowerTopK}};

}  // namespace

Expr Ascends(const Expr& a, const Expr& b) {
  if (a.type() == Type::kBool) return !a && b;
  return IsFloat(a.type()) ? a < b || (IsNan(b) && !IsNan(a)) : a < b;
}

SortedKeys Sorted(Lowering& op, const Operand& x, int axis, const Dim& wanted, Order order) {
  Shape half = x.shape();
  half.insert(half.begin(), 1);
  Shape both = half;
  both[0] = 2;
  Sort sort = {axis, wanted, std::move(order), op.Scratch(x.dtype(), both),
               op.Scratch(DType::kInt32, both)};
  Shape origin(half.size());
  op.Fill(sort.keys, origin, half,
          [=](const Index& i) { return x[i.At(std::vector<Expr>(i.begin() + 1, i.end()))]; });
  op.Fill(sort.origins, origin, half, [=](const Index& i) { return i[axis + 1]; });
  Dim passes = CeilLog2(x.size(axis));
  op.Repeat(passes, {{x.shape(), [=](const Index& i) { MergeKey(sort, i); }}});

  Shape shape = x.shape();
  shape[axis] = wanted;
  auto sorted = [=](const Operand& values) {
    return [=](const Index& i) { return values[sort.Slot(i, passes % 2, i[axis])]; };
  };
  return {op.Compute(x.dtype(), shape, sorted(sort.keys)),
          op.Compute(DType::kInt64, shape, sorted(sort.origins))};
}

std::span<const Operator> SortingOperators() { return kSortingOperators; }

}  // namespace ferrite::ops
