// Operators that write at positions which another tensor gives. Updates that could meet are
// applied in order by one point of the grid, so results are the same in every run.

#include "core/ops/indexing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

enum class Reduction { kNone, kAdd, kMul, kMin, kMax, kMean };

// A type in which the sum behind a mean does not overflow as soon as the elements would.
DType SumType(DType dtype) {
  if (IsFloat(dtype)) return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  return IsSigned(dtype) ? DType::kInt64 : DType::kUint64;
}

// A copy of input 0 that takes updates.
class Target {
 public:
  Target(Lowering& op, Reduction reduction) : reduction_(reduction) {
    const Operand data = op.Input(0);
    const bool mean = reduction == Reduction::kMean;
    values_ = op.Scratch(mean ? SumType(data.dtype()) : data.dtype(), data.shape());
    op.Fill(values_, [data](const Index& i) { return data[i]; });
    if (mean) {
      counts_ = op.Scratch(DType::kInt64, data.shape());
      op.Fill(counts_, [](const Index&) { return Expr(1); });
    }
  }

  void Update(const Index& at, const Expr& update) const {
    values_.Store(at, reduction_ == Reduction::kNone
                          ? update
                          : Combine(values_[at], Convert(update, values_.compute_type())));
    if (counts_.defined()) counts_.Store(at, counts_[at] + 1);
  }

  Status SetOutput(Lowering& op) const {
    if (!counts_.defined()) return op.SetOutput(0, values_);
    return op.Define(0, [sums = values_, counts = counts_](const Index& i) {
      const Expr count = Convert(counts[i], sums.compute_type());
      return IsFloat(sums.dtype()) ? sums[i] / count : FloorDiv(sums[i], count);
    });
  }

 private:
  Expr Combine(const Expr& a, const Expr& b) const {
    const bool logical = a.type() == Type::kBool;
    if (reduction_ == Reduction::kMul) return logical ? a && b : a * b;
    if (reduction_ == Reduction::kMin) return logical ? a && b : Min(a, b);
    if (reduction_ == Reduction::kMax) return logical ? a || b : Max(a, b);
    return logical ? a || b : a + b;
  }

  Reduction reduction_;
  Operand values_;
  Operand counts_;  // Only for a mean.
};

StatusOr<Target> MakeTarget(Lowering& op, const Shape& updates_shape) {
  FERRITE_TRY(RequireInteger(op, 1));
  FERRITE_TRY(RequireSameType(op, {0, 2}));
  if (!op.shapes().Equal(op.InputType(2).shape, updates_shape)) {
    return Invalid("the updates must have shape ", op.shapes().Describe(updates_shape),
                   ", but have ", op.shapes().Describe(op.InputType(2).shape));
  }
  FERRITE_ASSIGN(
      const Reduction reduction,
      ReadChoice<Reduction>(op, "reduction", {"none", "add", "mul", "min", "max", "mean"}));
  if (reduction == Reduction::kMean) FERRITE_TRY(RequireNumeric(op, 0));
  return Target(op, reduction);
}

Status LowerScatterElements(Lowering& op) {
  const Operand data = op.Input(0);
  const Operand indices = op.Input(1);
  const Operand updates = op.Input(2);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis"), data.rank()));
  FERRITE_TRY(RequireElementIndices(op, axis));
  FERRITE_ASSIGN(const Target target, MakeTarget(op, indices.shape()));
  Shape grid = indices.shape();
  grid[axis] = 1;
  op.Launch(grid, [=](const Index& line) {
    Body& body = line.body();
    body.For(indices.size(axis), [&](const Expr& k) {
      const Index from = line.With(axis, k);
      AtCheckedIndex(body, indices[from], axis, data.size(axis),
                     [&](const Expr& to) { target.Update(line.With(axis, to), updates[from]); });
    });
  });
  return target.SetOutput(op);
}

// The last axis of the indices holds tuples, each of which picks the slice that an update goes to.
Status LowerScatterNd(Lowering& op) {
  FERRITE_TRY(RequireRankAtLeast(op, 1, 1));
  const Operand data = op.Input(0);
  const Operand indices = op.Input(1);
  const Operand updates = op.Input(2);
  const int64_t tuple_size = op.shapes().Specialise(indices.shape().back());
  if (tuple_size > data.rank()) {
    return Invalid("indices of shape ", op.shapes().Describe(indices.shape()),
                   " do not fit data of shape ", op.shapes().Describe(data.shape()));
  }
  const int depth = static_cast<int>(tuple_size);
  const Shape tuples = SubShape(indices.shape(), 0, indices.rank() - 1);
  const Shape slice = SubShape(data.shape(), depth, data.rank());
  Shape updates_shape = tuples;
  updates_shape.insert(updates_shape.end(), slice.begin(), slice.end());
  FERRITE_ASSIGN(const Target target, MakeTarget(op, updates_shape));

  op.Launch(slice, [=](const Index& within) {
    Body& body = within.body();
    const auto followed_by = [&](std::vector<Expr> head, std::span<const Expr> tail) {
      head.insert(head.end(), tail.begin(), tail.end());
      return within.At(std::move(head));
    };
    body.For(ElementCount(tuples), [&](const Expr& number) {
      const std::vector<Expr> tuple = Unflatten(number, tuples);
      std::vector<Expr> to;
      Expr valid = true;
      for (int axis = 0; axis < depth; ++axis) {
        const Expr component[] = {Dim(axis)};
        const DataIndex index =
            CheckedIndex(body, indices[followed_by(tuple, component)], axis, data.size(axis));
        to.push_back(index.position);
        valid = valid && index.valid;
      }
      body.If(valid,
              [&] { target.Update(followed_by(to, within), updates[followed_by(tuple, within)]); });
    });
  });
  return target.SetOutput(op);
}

constexpr Operator kScatterOperators[] = {
    {"ScatterElements", LowerScatterElements},
    {"ScatterND", LowerScatterNd},
};

}  // namespace

std::span<const Operator> ScatterOperators() { return kScatterOperators; }

}  // namespace ferrite::ops
