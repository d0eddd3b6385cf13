#include "core/ops/indexing.h"

#include <algorithm>
#include <utility>

namespace ferrite::ops {
namespace {

using kernel::Type;

void FailOutside(Body& body, const Expr& value, int axis, const Dim& size) {
  body.Fail(absl::StrCat("index {value} is outside axis ", axis, " of size {limit}"),
            Convert(value, Type::kI64), size);
}

}  // namespace

Expr Flatten(std::span<const Expr> at, std::span<const Dim> shape) {
  if (shape.empty()) return Dim(0);
  Expr flat = at[0];
  for (size_t axis = 1; axis < shape.size(); ++axis) flat = flat * shape[axis] + at[axis];
  return flat;
}

std::vector<Expr> Unflatten(const Expr& flat, std::span<const Dim> shape) {
  std::vector<Expr> at(shape.size(), Dim(0));
  bool outermost = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const Dim stride = ElementCount(shape.subspan(axis + 1));
    const Expr quotient = stride == 1 ? flat : FloorDiv(flat, stride);
    at[axis] = outermost ? quotient : FloorMod(quotient, shape[axis]);
    outermost = false;
  }
  return at;
}

Shape SubShape(const Shape& shape, int begin, int end) {
  return {shape.begin() + begin, shape.begin() + end};
}

StatusOr<std::vector<int>> NormaliseAxes(std::span<const int64_t> axes, int rank) {
  std::vector<int> result;
  for (int64_t given : axes) {
    FERRITE_ASSIGN(const int axis, OpContext::Axis(given, rank));
    if (std::ranges::count(result, axis) > 0) return Invalid("axis ", axis, " is listed twice");
    result.push_back(axis);
  }
  return result;
}

Expr ReadScalar(const Operand& scalar, Body& body) {
  return scalar[Index(body, std::vector<Expr>(scalar.rank(), Dim(0)))];
}

Operand ZerosIfEmpty(Lowering& op, const Operand& x, std::span<const int> axes) {
  Shape shape = x.shape();
  for (const int axis : axes) {
    if (op.shapes().Equal(shape[axis], 0)) shape[axis] = 0;
  }
  if (shape == x.shape()) return x;
  return op.Compute(x.dtype(), std::move(shape), [](const Index&) { return Expr(0); });
}

DataIndex WrapIndex(const Expr& value, const Dim& size) {
  if (value.type() == Type::kI64) {
    // One comparison covers both ends, and the rest needs only an index.
    const Expr valid = Convert(value + size, Type::kU64) < Convert(size, Type::kU64) * 2;
    const Expr index = Select(valid, Convert(value, Type::kIndex), 0);
    return {index + Select(index < 0, size, 0), valid};
  }
  // The checks use a type that holds both the value and the size.
  Expr wide = value;
  if (value.type() == Type::kI32) {
    wide = Convert(value, Type::kIndex);
  } else if (value.type() == Type::kU32 || IsFloat(value.type())) {
    wide = Convert(value, Type::kI64);
  }
  const Expr wrapped = wide + Select(wide < 0, Convert(size, wide.type()), 0);
  const Expr valid = wrapped >= 0 && wrapped < size;
  return {Convert(Select(valid, wrapped, 0), Type::kIndex), valid};
}

DataIndex CheckedIndex(Body& body, const Expr& value, int axis, const Dim& size) {
  DataIndex index = WrapIndex(value, size);
  body.If(!index.valid, [&] { FailOutside(body, value, axis, size); });
  return index;
}

void AtCheckedIndex(Body& body, const Expr& value, int axis, const Dim& size,
                    const std::function<void(const Expr& position)>& use) {
  const auto fail = [&] { FailOutside(body, value, axis, size); };
  if (value.type() != Type::kI64) {
    const DataIndex index = WrapIndex(value, size);
    return body.If(
        index.valid, [&] { use(index.position); }, fail);
  }
  const Expr wrapped = value + ((value >> 63) & Convert(size, Type::kI64));
  body.If(
      Convert(wrapped, Type::kU64) < Convert(size, Type::kU64),
      [&] { use(Convert(wrapped, Type::kIndex)); }, fail);
}

Expr CheckedCount(Body& body, const Expr& value, const Dim& limit, const char* message) {
  const Expr valid = value >= 0 && value <= limit;
  body.If(!valid, [&] { body.Fail(message, value, limit); });
  return Select(valid, value, 0);
}

}  // namespace ferrite::ops
