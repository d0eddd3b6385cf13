#include "core/ops/requirements.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_join.h"

namespace ferrite::ops {
namespace {

std::string TypeName(const OpContext& op, int input) {
  return std::string(Name(op.InputType(input).dtype));
}

Status RequireType(const OpContext& op, int input, bool (*accepts)(DType), const char* kind) {
  if (!op.HasInput(input) || accepts(op.InputType(input).dtype)) return OkStatus();
  return Invalid("input ", input, " must hold ", kind, ", but is ", TypeName(op, input));
}

template <typename... Parts>
Status WrongShape(const OpContext& op, int input, const Parts&... wanted) {
  return Invalid("input ", input, " must have ", wanted..., ", but has shape ",
                 op.shapes().Describe(op.InputType(input).shape));
}

}  // namespace

Status RequireFloat(const OpContext& op, int input) {
  return RequireType(op, input, IsFloat, "floats");
}

Status RequireInteger(const OpContext& op, int input) {
  return RequireType(op, input, IsInteger, "integers");
}

Status RequireNumeric(const OpContext& op, int input) {
  return RequireType(
      op, input, [](DType dtype) { return dtype != DType::kBool && dtype != DType::kString; },
      "numbers");
}

Status RequireBool(const OpContext& op, int input) {
  return RequireType(
      op, input, [](DType dtype) { return dtype == DType::kBool; }, "bools");
}

Status RequireTypeAmong(const OpContext& op, int input, std::initializer_list<DType> dtypes) {
  if (!op.HasInput(input) || std::ranges::count(dtypes, op.InputType(input).dtype) > 0) {
    return OkStatus();
  }
  const auto append = [](std::string* text, DType dtype) { *text += Name(dtype); };
  return Invalid("input ", input, " is ", TypeName(op, input), ", but must be ",
                 absl::StrJoin(dtypes, " or ", append));
}

Status RequireSameType(const OpContext& op, std::initializer_list<int> inputs) {
  int first = -1;
  for (int input : inputs) {
    if (!op.HasInput(input)) continue;
    if (first < 0) first = input;
    if (op.InputType(input).dtype != op.InputType(first).dtype) {
      return Invalid("inputs ", first, " and ", input, " must have the same type, but are ",
                     TypeName(op, first), " and ", TypeName(op, input));
    }
  }
  return OkStatus();
}

Status RequireRank(const OpContext& op, int input, int rank) {
  if (!op.HasInput(input) || op.InputType(input).rank() == rank) return OkStatus();
  return WrongShape(op, input, "rank ", rank);
}

Status RequireRankAtLeast(const OpContext& op, int input, int rank) {
  if (!op.HasInput(input) || op.InputType(input).rank() >= rank) return OkStatus();
  return WrongShape(op, input, "at least rank ", rank);
}

Status RequireScalar(const OpContext& op, int input) {
  if (!op.HasInput(input) || op.shapes().Equal(ElementCount(op.InputType(input).shape), 1)) {
    return OkStatus();
  }
  return WrongShape(op, input, "one element");
}

Status RequireInputs(const OpContext& op, int count) {
  for (int k = 0; k < count; ++k) {
    if (!op.HasInput(k)) return Invalid("input ", k, " is missing");
  }
  return OkStatus();
}

Status RequireSizes(const OpContext& op, const Shape& sizes, const char* what) {
  for (const Dim& size : sizes) {
    if (op.shapes().Less(size, 0)) {
      return Invalid(what, " ", op.shapes().Describe(sizes), " must not hold a negative number");
    }
  }
  return OkStatus();
}

Status RequireElementIndices(const OpContext& op, int axis) {
  const Shape& data = op.InputType(0).shape;
  const Shape& indices = op.InputType(1).shape;
  bool fits = indices.size() == data.size();
  for (int other = 0; fits && other < std::ssize(data); ++other) {
    fits = other == axis || op.shapes().AtMost(indices[other], data[other]);
  }
  if (fits) return OkStatus();
  return Invalid("indices of shape ", op.shapes().Describe(indices), " along axis ", axis,
                 " do not fit data of shape ", op.shapes().Describe(data));
}

StatusOr<DType> ElementType(int64_t number) {
  if (const std::optional<DType> dtype = DTypeFromOnnx(number)) return *dtype;
  return Unsupported("unsupported element type ", std::string(OnnxTypeName(number)));
}

Status RequireOneFloatType(const OpContext& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  for (int k = 1; k < op.input_count(); ++k) FERRITE_TRY(RequireSameType(op, {0, k}));
  return OkStatus();
}

Status RequireShape(const OpContext& op, int input, const char* name, const Shape& wanted) {
  if (!op.HasInput(input)) return OkStatus();
  const Shape& shape = op.InputType(input).shape;
  if (op.shapes().Equal(shape, wanted)) return OkStatus();
  return Invalid(name, " has shape ", op.shapes().Describe(shape), ", but should have ",
                 op.shapes().Describe(wanted));
}

StatusOr<Shape> ShapeFromInput(OpContext& op, int input, const char* name) {
  FERRITE_TRY(RequireRank(op, input, 1));
  FERRITE_ASSIGN(Shape shape, op.InputDims(input));
  FERRITE_TRY(RequireSizes(op, shape, name));
  return shape;
}

StatusOr<int> ReadChoice(const OpContext& op, const char* attribute,
                         std::initializer_list<const char*> choices) {
  const std::string given = op.attributes().String(attribute, *choices.begin());
  const auto* found = std::find(choices.begin(), choices.end(), given);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  return Invalid(attribute, " must be '", absl::StrJoin(choices.begin(), choices.end() - 1, "', '"),
                 "' or '", *(choices.end() - 1), "', but is '", given, "'");
}

}  // namespace ferrite::ops
