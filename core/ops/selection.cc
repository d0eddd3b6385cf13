// NonZero and Compress, whose output sizes depend on the data. One node counts, and the next asks
// for that count, so that it is read back.

#include "core/ops/expansion.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

Expr IsNonZero(const Operand& x, const Index& i) { return Convert(x[i], Type::kBool); }

// ferrite.CountNonZero(X) gives the number of non-zero elements before each one in row-major
// order, in X's shape, and their total.
Status LowerCountNonZero(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 1));
  Operand x = op.Input(0);
  Dim size = ElementCount(x.shape());
  if (op.shapes().Less(ShapeContext::kMaxSymbol, size)) {
    return Unsupported("cannot select from ", op.shapes().Sample(size), " elements");
  }
  Operand flags = Stored(op, DType::kInt32, x.shape(), [=](const Index& i) {
                    return IsNonZero(x, i);
                  }).Reshaped({size});
  Operand before = Scanned(op, flags, {.exclusive = true});
  FERRITE_TRY(op.SetOutput(0, before.Reshaped(x.shape())));
  return op.Define(1, DType::kInt64, {1}, [=](const Index& i) {
    Index last = i.At({size - 1});
    return i.body().Choose(
        Expr(size) > 0, [&] { return before[last] + flags[last]; },
        [] { return Convert(Expr(0), Type::kI32); });
  });
}

// ferrite.ListNonZero(X, before, total) is NonZero, given the outputs of ferrite.CountNonZero.
Status LowerListNonZero(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 3));
  FERRITE_TRY(RequireScalar(op, 2));
  FERRITE_ASSIGN(std::vector<Dim> total, op.InputDims(2));
  Operand x = op.Input(0);
  Operand before = op.Input(1).BroadcastTo(x.shape());
  if (x.rank() == 0)
    return op.Define(0, DType::kInt64, {0, total[0]}, [](const Index&) { return Expr(0); });
  Operand list = op.Scratch(DType::kInt64, {x.rank(), total[0]});
  op.Launch(x.shape(), [=](const Index& i) {
    Expr column = Convert(before[i], Type::kIndex);
    i.body().If(IsNonZero(x, i) && column >= 0 && column < total[0], [&] {
      for (int axis = 0; axis < x.rank(); ++axis) {
        list.Store(i.At({axis, column}), Convert(i[axis], Type::kI64));
      }
    });
  });
  return op.SetOutput(0, list);
}

Status ExpandNonZero(Expansion& op) {
  FERRITE_TRY(RequireInputs(op, 1));
  std::vector<ValueId> counts = op.EmitMany("ferrite.CountNonZero", {op.Input(0)}, 2);
  op.SetOutput(0, op.Emit("ferrite.ListNonZero", {op.Input(0), counts[0], counts[1]}));
  return OkStatus();
}

Status ExpandCompress(Expansion& op) {
  FERRITE_TRY(RequireInputs(op, 2));
  FERRITE_TRY(RequireBool(op, 1));
  FERRITE_TRY(RequireRank(op, 1, 1));
  ValueId data = op.Input(0);
  if (!op.attributes().Has("axis")) data = op.Emit("Reshape", {data, op.Ints({-1})});
  ValueId kept = op.Emit("Squeeze", {op.Emit("NonZero", {op.Input(1)}), op.Ints({0})});
  op.SetOutput(0, op.Emit("Gather", {data, kept}, {{"axis", op.attributes().Int("axis")}}));
  return OkStatus();
}

constexpr Operator kOperators[] = {
    {"Compress", nullptr, ExpandCompress},
    {"NonZero", nullptr, ExpandNonZero},
    {"ferrite.CountNonZero", LowerCountNonZero},
    {"ferrite.ListNonZero", LowerListNonZero},
};

}  // namespace

std::span<const Operator> SelectionOperators() { return kOperators; }

}  // namespace ferrite::ops
