// Unique, by sorting.

#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/shaping.h"
#include "core/ops/sorting.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

Expr ListElement(const Operand& list, const Index& i, const Expr& position) {
  return Convert(list[i.At({position})], Type::kIndex);
}

// Compares two rows by number, in dictionary order.
Order RowOrder(const Operand& rows) {
  return [=](Body& body, const Expr& first, const Expr& second) {
    const auto compare = [&](const Expr& column, const Body::Values& state) {
      body.BreakIf(state[0] || state[1]);
      const Expr a = rows[Index(body, {Convert(first, Type::kIndex), column})];
      const Expr b = rows[Index(body, {Convert(second, Type::kIndex), column})];
      return Body::Values{Ascends(a, b), Ascends(b, a)};
    };
    return body.Fold(rows.size(1), {false, false}, compare)[0];
  };
}

// ferrite.GroupSlices(X) gives Unique's indices, inverse indices and counts for the rows of a
// matrix, and the number of groups. The indices and the counts are padded with zeros.
Status LowerGroupSlices(Lowering& op) {
  const Operand rows = op.Input(0);
  const Dim size = rows.size(0);
  if (op.shapes().AtMost(ShapeContext::kMaxSymbol, size)) {
    return Unsupported("cannot sort ", op.shapes().Sample(size), " elements");
  }
  const Order precedes = RowOrder(rows);
  Operand order;
  if (rows.size(1) == 1) {
    const auto ascends = [](Body&, const Expr& a, const Expr& b) { return Ascends(a, b); };
    order = Sorted(op, rows.Reshaped({size}), 0, size, ascends).origins;
  } else {
    const Operand numbers = op.Compute(DType::kInt32, {size}, [](const Index& i) { return i[0]; });
    order = Sorted(op, numbers, 0, size, precedes).keys;
  }

  // By place in the sorted order. The place after the last starts a group too.
  const Operand starts = Stored(op, DType::kInt32, {size + 1}, [=](const Index& i) {
    return i.body().Choose(
        i[0] > 0 && i[0] < size,
        [&] {
          return precedes(i.body(), ListElement(order, i, i[0] - 1), ListElement(order, i, i[0]));
        },
        [] { return Expr(true); });
  });
  const Operand started = Scanned(op, starts, {});
  // By group, the place where it starts; and by row, whether it is the first of its group.
  const Operand heads = op.Scratch(DType::kInt32, {size + 1});
  op.Launch({size + 1}, [=](const Index& i) {
    i.body().If(starts[i] != 0,
                [&] { heads.Store(i.At({ListElement(started, i, i[0]) - 1}), i[0]); });
  });
  Operand firsts_before;
  if (op.attributes().Int("sorted", 1) == 0) {
    const Operand is_first = op.Scratch(DType::kInt32, {size});
    op.Launch({size}, [=](const Index& i) {
      is_first.Store(i.At({ListElement(order, i, i[0])}), starts[i]);
    });
    firsts_before = Scanned(op, is_first, {.exclusive = true});
  }

  const auto zeros = [&] {
    return Stored(op, DType::kInt64, {size}, [](const Index&) { return Expr(0); });
  };
  const Operand indices = zeros(), counts = zeros(), inverse = op.Scratch(DType::kInt64, {size});
  op.Launch({size}, [=](const Index& i) {
    const Expr group = ListElement(started, i, i[0]) - 1;
    const Expr head = ListElement(heads, i, group), first = ListElement(order, i, head);
    const Expr slot = firsts_before.defined() ? ListElement(firsts_before, i, first) : group;
    inverse.Store(i.At({ListElement(order, i, i[0])}), slot);
    i.body().If(head == i[0], [&] {
      indices.Store(i.At({slot}), first);
      counts.Store(i.At({slot}), ListElement(heads, i, group + 1) - head);
    });
  });
  FERRITE_TRY(op.SetOutput(0, indices));
  FERRITE_TRY(op.SetOutput(1, inverse));
  FERRITE_TRY(op.SetOutput(2, counts));
  return op.Define(3, DType::kInt64, {1},
                   [=](const Index& i) { return ListElement(started, i, size) - 1; });
}

Status ExpandUnique(Expansion& op) {
  Shape shape = op.InputType(0).shape;
  ValueId x = op.Input(0);
  int axis = 0;
  if (op.attributes().Has("axis")) {
    FERRITE_ASSIGN(axis, op.Axis(op.attributes().Int("axis"), op.InputType(0).rank()));
  } else {
    shape = {ElementCount(shape)};
    x = Reshaped(op, x, shape);
  }
  std::vector<int64_t> order = {axis};
  Dim width = 1;
  for (int other = 0; other < std::ssize(shape); ++other) {
    if (other == axis) continue;
    order.push_back(other);
    width = width * shape[other];
  }
  const ValueId rows = Reshaped(op, Permuted(op, x, order), {shape[axis], width});
  const std::vector<ValueId> groups =
      op.EmitMany("ferrite.GroupSlices", {rows}, 4, op.attributes());
  const auto trimmed = [&](ValueId list) {
    return op.Emit("Slice", {list, op.Ints({0}), groups[3]});
  };
  const ValueId indices = trimmed(groups[0]);
  op.SetOutput(0, op.Emit("Gather", {x, indices}, {{"axis", int64_t{axis}}}));
  op.SetOutput(1, indices);
  op.SetOutput(2, groups[1]);
  op.SetOutput(3, trimmed(groups[2]));
  return OkStatus();
}

constexpr Operator kUniqueOperators[] = {
    {"Unique", nullptr, ExpandUnique},
    {"ferrite.GroupSlices", LowerGroupSlices},
};

}  // namespace

std::span<const Operator> UniqueOperators() { return kUniqueOperators; }

}  // namespace ferrite::ops
