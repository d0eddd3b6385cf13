// Operators that make a tensor from sizes and scalars.

#include "core/ops/generators.h"

#include <algorithm>

#include "core/ops/expansion.h"
#include "core/ops/indexing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// A Dim as a 64-bit number. Unlike an index, it need not fit the kernel's index width.
Expr AsNumber(const Dim& dim) {
  Expr sum = Convert(dim.constant(), Type::kI64);
  for (const Term& term : dim.terms()) {
    Expr product = Convert(term.coefficient, Type::kI64);
    for (const Atom& factor : term.factors) product = product * Convert(ToDim(factor), Type::kI64);
    sum = sum + product;
  }
  return sum;
}

Status DefineSizes(Lowering& op, DType dtype, const Shape& shape, const std::vector<Dim>& values) {
  return op.Define(0, dtype, shape, [=](const Index& i) {
    const Expr position = Flatten(i, shape);
    Expr result = AsNumber(values.empty() ? 0 : values[0]);
    for (int k = 1; k < std::ssize(values); ++k) {
      result = Select(position == k, AsNumber(values[k]), result);
    }
    return result;
  });
}

Status LowerSizes(Lowering& op) {
  FERRITE_ASSIGN(const DType dtype, ElementType(op.attributes().Int("dtype")));
  const std::vector<int64_t> sizes = op.attributes().Ints("shape");
  const Shape shape(sizes.begin(), sizes.end());
  FERRITE_TRY(RequireSizes(op, shape, "the shape"));
  const Shape* values = op.attributes().Find<Shape>("values");
  if (values == nullptr || ElementCount(shape) != std::ssize(*values)) {
    return Invalid("the values do not fill shape ", op.shapes().Describe(shape));
  }
  return DefineSizes(op, dtype, shape, *values);
}

Status LowerShape(Lowering& op) {
  const Shape sizes = SelectedSizes(op);
  return DefineSizes(op, DType::kInt64, {std::ssize(sizes)}, sizes);
}

Status LowerSize(Lowering& op) {
  return DefineSizes(op, DType::kInt64, {}, {ElementCount(op.InputType(0).shape)});
}

Status LowerConstantOfShape(Lowering& op) {
  FERRITE_ASSIGN(const Shape shape, op.InputDims(0));
  FERRITE_TRY(RequireSizes(op, shape, "the shape"));
  FERRITE_ASSIGN(const Tensor value, RepeatedValue(op));
  const Expr element = IsFloat(value.dtype()) ? Convert(value.ToDoubles()[0], Type::kF64)
                                              : Convert(value.ToInts()[0], Type::kI64);
  return op.Define(0, value.dtype(), shape, [element](const Index&) { return element; });
}

Status LowerEyeLike(Lowering& op) {
  FERRITE_TRY(RequireRank(op, 0, 2));
  const TensorType& like = op.InputType(0);
  FERRITE_ASSIGN(const DType dtype,
                 ElementType(op.attributes().Int("dtype", static_cast<int64_t>(like.dtype))));
  const Expr diagonal = AsNumber(op.attributes().Int("k"));
  return op.Define(0, dtype, like.shape, [=, shape = like.shape](const Index& i) {
    return i[1] == i[0] + Convert(Clamp(diagonal, -shape[0], shape[1]), Type::kIndex);
  });
}

Status CheckRangeInputs(const OpContext& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1, 2}));
  for (int k = 0; k < 3; ++k) FERRITE_TRY(RequireScalar(op, k));
  return OkStatus();
}

Status LowerRange(Lowering& op) {
  FERRITE_ASSIGN(const IntegerRange range, ReadIntegerRange(op));
  return op.Define(0, op.InputType(0).dtype, {range.count}, [=](const Index& i) {
    return AsNumber(range.start) + Convert(i[0], Type::kI64) * AsNumber(range.step);
  });
}

// A range of floats scales one of integers, so that new bounds need no new compilation.
Status ExpandRange(Expansion& op) {
  const DType dtype = op.InputType(0).dtype;
  if (!IsFloat(dtype)) return OkStatus();
  FERRITE_TRY(CheckRangeInputs(op));
  const auto input = [&](int k, DType to) {
    return Converted(op, op.Emit("Reshape", {op.Input(k), op.Ints({})}), to);
  };
  const ValueId span = op.Emit("Sub", {input(1, DType::kFloat64), input(0, DType::kFloat64)});
  const ValueId steps = op.Emit("Ceil", {op.Emit("Div", {span, input(2, DType::kFloat64)})});
  // This is 1, unless the step is a 0 for the integer range to refuse.
  const ValueId stride = Converted(op, input(2, DType::kBool), DType::kInt64);
  const ValueId numbers =
      op.Emit("Range", {op.Scalar(DType::kInt64, 0), Converted(op, steps, DType::kInt64), stride});
  const DType wide = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  const ValueId offsets = op.Emit("Mul", {Converted(op, numbers, wide), input(2, wide)});
  op.SetOutput(0, Converted(op, op.Emit("Add", {offsets, input(0, wide)}), dtype));
  return OkStatus();
}

constexpr Operator kGeneratorOperators[] = {
    {"ConstantOfShape", LowerConstantOfShape},
    {"EyeLike", LowerEyeLike},
    {"Range", LowerRange, ExpandRange},
    {"Shape", LowerShape},
    {"Size", LowerSize},
    {"ferrite.Sizes", LowerSizes},
};

}  // namespace

Shape SelectedSizes(const OpContext& op) {
  const TensorType& type = op.InputType(0);
  const auto clamp = [rank = type.rank()](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int start = clamp(op.attributes().Int("start"));
  const int end = clamp(op.attributes().Int("end", type.rank()));
  return SubShape(type.shape, start, std::max(start, end));
}

StatusOr<IntegerRange> ReadIntegerRange(OpContext& op) {
  FERRITE_TRY(CheckRangeInputs(op));
  FERRITE_ASSIGN(const std::vector<Dim> start, op.InputDims(0));
  FERRITE_ASSIGN(const std::vector<Dim> limit, op.InputDims(1));
  FERRITE_ASSIGN(const std::vector<Dim> step, op.InputDims(2));
  ShapeContext& shapes = op.shapes();
  if (shapes.Equal(step[0], 0)) return Invalid("the step is 0");
  const bool forward = shapes.Less(0, step[0]);
  const Dim distance = forward ? limit[0] - start[0] : start[0] - limit[0];
  if (shapes.Less(distance, 0)) return IntegerRange{start[0], step[0], 0};
  return IntegerRange{start[0], step[0], CeilDiv(distance, forward ? step[0] : -step[0])};
}

StatusOr<Tensor> RepeatedValue(const OpContext& op) {
  const Tensor* value = op.attributes().Find<Tensor>("value");
  if (value == nullptr) return Tensor::FromDoubles(DType::kFloat32, {}, std::vector<double>{0});
  if (value->element_count() != 1) {
    return Invalid("the value must have one element, but is ", Describe(*value));
  }
  return *value;
}

std::span<const Operator> GeneratorOperators() { return kGeneratorOperators; }

}  // namespace ferrite::ops
