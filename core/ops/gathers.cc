// Operators that read at positions which another tensor gives.

#include <algorithm>
#include <optional>

#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

constexpr int64_t kManyRowsForOneCheck = 8;

// Reads `data` at checked positions. A bad one reads element 0 instead of branching, so that a
// gathered row stays one plain vector load; only an empty tensor has no such element.
class SafeReader {
 public:
  SafeReader(const OpContext& op, Operand data, int first_axis, int axis_count)
      : data_(std::move(data)) {
    for (int axis = first_axis; axis < first_axis + axis_count; ++axis) {
      empty_ = empty_ || op.shapes().Equal(data_.size(axis), 0);
    }
  }

  Expr Position(Body& body, const Expr& value, int axis) const {
    return CheckedIndex(body, value, axis, data_.size(axis)).position;
  }
  Expr operator[](const Index& at) const { return empty_ ? Expr(0) : data_[at]; }

 private:
  Operand data_;
  bool empty_ = false;
};

struct Progression {
  Dim first;
  Dim step;
};

// The indices, if they are known, evenly spaced and all inside an axis of `size` elements.
std::optional<Progression> KnownProgression(const OpContext& op, const Dim& size) {
  const std::optional<std::vector<Dim>> known = op.KnownDims(1);
  if (!known || known->empty()) return std::nullopt;
  const std::vector<Dim>& indices = *known;
  const Dim step = indices.size() > 1 ? indices[1] - indices[0] : 0;
  for (size_t k = 2; k < indices.size(); ++k) {
    if (indices[k] - indices[k - 1] != step) return std::nullopt;
  }
  ShapeContext& shapes = op.shapes();
  const Dim wrap = shapes.Less(indices[0], 0) ? size : 0;
  for (const Dim& end : {indices.front() + wrap, indices.back() + wrap}) {
    if (shapes.Less(end, 0) || shapes.AtMost(size, end)) return std::nullopt;
  }
  return Progression{indices[0] + wrap, step};
}

Status LowerGather(Lowering& op) {
  FERRITE_TRY(RequireInteger(op, 1));
  const Operand data = op.Input(0);
  const Operand indices = op.Input(1);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis"), data.rank()));
  Shape shape = data.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());

  const std::optional<Progression> known = KnownProgression(op, data.size(axis));
  const SafeReader reader(op, data, axis, known ? 0 : 1);
  // Columns that many rows share are checked once.
  Operand columns;
  const Dim rows = ElementCount(SubShape(data.shape(), 0, axis));
  if (!known && axis == data.rank() - 1 && op.shapes().Sample(rows) >= kManyRowsForOneCheck &&
      data.size(axis).UpperBound() <= INT32_MAX) {
    columns = Stored(op, DType::kInt32, indices.shape(),
                     [=](const Index& i) { return reader.Position(i.body(), indices[i], axis); });
  }
  return op.Define(0, data.dtype(), shape, [=](const Index& i) {
    const auto begin = i.begin() + axis;
    const auto end = begin + indices.rank();
    const Index which = i.At({begin, end});
    Index at = i.At({i.begin(), begin});
    at.push_back(known               ? Flatten(which, indices.shape()) * known->step + known->first
                 : columns.defined() ? Convert(columns[which], kernel::Type::kIndex)
                                     : reader.Position(i.body(), indices[which], axis));
    at.insert(at.end(), end, i.end());
    return reader[at];
  });
}

Status LowerGatherElements(Lowering& op) {
  FERRITE_TRY(RequireInteger(op, 1));
  const Operand data = op.Input(0);
  const Operand indices = op.Input(1);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis"), data.rank()));
  FERRITE_TRY(RequireElementIndices(op, axis));
  const SafeReader reader(op, data, axis, 1);
  return op.Define(0, data.dtype(), indices.shape(), [=](const Index& i) {
    return reader[i.With(axis, reader.Position(i.body(), indices[i], axis))];
  });
}

// The last axis of the indices holds tuples, each of which picks a slice of its batch.
Status LowerGatherNd(Lowering& op) {
  FERRITE_TRY(RequireInteger(op, 1));
  FERRITE_TRY(RequireRankAtLeast(op, 1, 1));
  ShapeContext& shapes = op.shapes();
  const Operand data = op.Input(0);
  const Operand indices = op.Input(1);
  const int64_t batch_dims = op.attributes().Int("batch_dims");
  const int64_t tuple_size = shapes.Specialise(indices.shape().back());
  const auto mismatch = [&] {
    return Invalid("indices of shape ", shapes.Describe(indices.shape()), " with ", batch_dims,
                   " batch axes do not fit data of shape ", shapes.Describe(data.shape()));
  };
  if (batch_dims < 0 || batch_dims >= indices.rank() || tuple_size > data.rank() - batch_dims) {
    return mismatch();
  }
  const int batch = static_cast<int>(batch_dims);
  const int depth = static_cast<int>(tuple_size);
  if (!shapes.Equal(SubShape(data.shape(), 0, batch), SubShape(indices.shape(), 0, batch))) {
    return mismatch();
  }
  const int outer = indices.rank() - 1;
  Shape shape = SubShape(indices.shape(), 0, outer);
  shape.insert(shape.end(), data.shape().begin() + batch + depth, data.shape().end());

  const SafeReader reader(op, data, batch, depth);
  return op.Define(0, data.dtype(), shape, [=](const Index& i) {
    Index tuple = i.At({i.begin(), i.begin() + outer});
    tuple.emplace_back();
    Index at = i.At({i.begin(), i.begin() + batch});
    for (int k = 0; k < depth; ++k) {
      at.push_back(reader.Position(i.body(), indices[tuple.With(outer, Dim(k))], batch + k));
    }
    at.insert(at.end(), i.begin() + outer, i.end());
    return reader[at];
  });
}

StatusOr<Dim> OneHotDepth(Lowering& op) {
  FERRITE_TRY(RequireScalar(op, 1));
  Dim depth;
  if (IsFloat(op.InputType(1).dtype)) {
    FERRITE_ASSIGN(const std::vector<double> values, op.InputDoubles(1));
    if (!(values[0] >= 0 && values[0] < 0x1p62)) return Invalid("the depth is ", values[0]);
    depth = static_cast<int64_t>(values[0]);
  } else {
    FERRITE_ASSIGN(const std::vector<Dim> values, op.InputDims(1));
    depth = values[0];
  }
  if (op.shapes().Less(depth, 0)) return Invalid("the depth is ", op.shapes().Sample(depth));
  return depth;
}

// An index outside the depth is no error: its whole row is off.
Status LowerOneHot(Lowering& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  const Operand indices = op.Input(0);
  FERRITE_ASSIGN(const Dim depth, OneHotDepth(op));
  const Operand off_and_on = op.Input(2).Reshaped({2});
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis", -1), indices.rank() + 1));
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  return op.Define(0, off_and_on.dtype(), shape, [=](const Index& i) {
    Index which = i;
    which.erase(which.begin() + axis);
    const DataIndex hot = WrapIndex(indices[which], depth);
    const Expr off = off_and_on[i.At({Dim(0)})];
    const Expr on = off_and_on[i.At({Dim(1)})];
    return Select(hot.valid && hot.position == i[axis], on, off);
  });
}

constexpr Operator kGatherOperators[] = {
    {"Gather", LowerGather},
    {"GatherElements", LowerGatherElements},
    {"GatherND", LowerGatherNd},
    {"OneHot", LowerOneHot},
};

}  // namespace

std::span<const Operator> GatherOperators() { return kGatherOperators; }

}  // namespace ferrite::ops
