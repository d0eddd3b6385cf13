// NonZero and Compress, whose output sizes depend on the data. One node counts, and the next asks
// for that count, so that it is read back.

#include <algorithm>

#include "core/ops/compaction.h"
#include "core/ops/expansion.h"
#include "core/ops/indexing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// The non-zero elements of `x`, in row-major order.
Compaction NonZeros(const Operand& x) {
  const Operand flat = x.Reshaped({ElementCount(x.shape())});
  return {flat.shape(), 0, [=](const Index& i) { return Convert(flat[i], Type::kBool); }};
}

// ferrite.CountNonZero(X) gives the counts of that compaction, and their total.
Status LowerCountNonZero(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 1));
  Operand x = op.Input(0);
  Dim size = ElementCount(x.shape());
  if (op.shapes().Less(ShapeContext::kMaxSymbol, size)) {
    return Unsupported("cannot select from ", op.shapes().Sample(size), " elements");
  }
  const Compaction non_zeros = NonZeros(x);
  const Operand before = non_zeros.CountsBefore(op);
  FERRITE_TRY(op.SetOutput(0, before));
  return op.Define(1, DType::kInt64, {1},
                   [=](const Index& i) { return non_zeros.Total(before, i); });
}

// ferrite.ListNonZero(X, before, total) is NonZero, given the outputs of ferrite.CountNonZero.
Status LowerListNonZero(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 3));
  FERRITE_TRY(RequireScalar(op, 2));
  FERRITE_ASSIGN(std::vector<Dim> total, op.InputDims(2));
  Operand x = op.Input(0);
  if (x.rank() == 0)
    return op.Define(0, DType::kInt64, {0, total[0]}, [](const Index&) { return Expr(0); });
  Operand list = op.Scratch(DType::kInt64, {x.rank(), total[0]});
  const Compaction non_zeros = NonZeros(x);
  const Operand before = op.Input(1).BroadcastTo(non_zeros.CountsShape());
  const Operand places = op.Scratch(DType::kInt32, total);
  non_zeros.ForEach(op, before, [=](const Index& i, const Expr& column) {
    i.body().If(column >= 0 && column < total[0], [&] { places.Store(i.At({column}), i[0]); });
  });
  for (int axis = 0; axis < x.rank(); ++axis) {
    op.Fill(list, {axis, 0}, {1, total[0]}, [=](const Index& i) {
      return Unflatten(Convert(places[i.At({i[1]})], Type::kIndex), x.shape())[axis];
    });
  }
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

// Emits the nodes of the graph in `attribute`, whose inputs are the node's. Gives its output.
ValueId Inline(Expansion& op, const char* attribute) {
  return op.Inline(**op.attributes().Find<std::shared_ptr<const Graph>>(attribute),
                   op.node().inputs);
}

// Whether the formula of a ferrite.MaskedUpdate treats all rows alike, and the rows are the base's.
bool WorksOnEveryRow(const OpContext& op) {
  const Shape& base = op.InputType(0).shape;
  const Shape& mask = op.InputType(1).shape;
  if (op.InputType(1).dtype != DType::kBool || mask.empty() || mask.size() > base.size())
    return false;
  const auto has_shape = [&](int64_t k, const Shape& shape) {
    const TensorType& type = op.InputType(static_cast<int>(k));
    return type.dtype != DType::kString && type.shape.size() == shape.size() &&
           op.shapes().Equal(type.shape, shape);
  };
  const auto fits_one_row = [&](int64_t k) {
    const Shape& shape = op.InputType(static_cast<int>(k)).shape;
    Shape row = SubShape(base, static_cast<int>(mask.size()), static_cast<int>(base.size()));
    row.insert(row.begin(), 1);
    return shape.size() <= row.size() &&
           std::equal(shape.rbegin(), shape.rend(), row.rbegin(), [&](const Dim& a, const Dim& b) {
             return a == 1 || op.shapes().Equal(a, b);
           });
  };
  Shape aligned = mask;
  aligned.resize(base.size(), 1);
  return has_shape(1, SubShape(base, 0, static_cast<int>(mask.size()))) &&
         (op.attributes().Int("flattened") == 0 || (has_shape(2, aligned) && has_shape(3, base))) &&
         std::ranges::all_of(op.attributes().Ints("gathered"),
                             [&](int64_t k) { return has_shape(k, base); }) &&
         std::ranges::all_of(op.attributes().Ints("shared"), fits_one_row);
}

// ferrite.MaskedUpdate(base, mask, aligned, spread, ...) is `base[mask] = f(...)`, as the graph
// `original` computes it. The graph `dense` is f of every row. f reads rows of the inputs that
// `gathered` lists, and all of those that `shared` lists. If `flattened`, the scatter is by
// element, under the mask `spread`, which is an expansion of `aligned`, which is a reshaping of
// `mask`.
Status ExpandMaskedUpdate(Expansion& op) {
  if (!WorksOnEveryRow(op)) {
    op.SetOutput(0, Inline(op, "original"));
    return OkStatus();
  }
  Shape aligned = op.InputType(1).shape;
  aligned.resize(op.InputType(0).shape.size(), 1);
  const ValueId mask = Reshaped(op, op.Input(1), aligned);
  op.SetOutput(0, op.Emit("Where", {mask, Inline(op, "dense"), op.Input(0)}));
  return OkStatus();
}

constexpr Operator kSelectionOperators[] = {
    {"Compress", nullptr, ExpandCompress},
    {"NonZero", nullptr, ExpandNonZero},
    {"ferrite.CountNonZero", LowerCountNonZero},
    {"ferrite.ListNonZero", LowerListNonZero},
    {"ferrite.MaskedUpdate", nullptr, ExpandMaskedUpdate},
};

}  // namespace

std::span<const Operator> SelectionOperators() { return kSelectionOperators; }

}  // namespace ferrite::ops
