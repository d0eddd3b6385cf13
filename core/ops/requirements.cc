#include "core/ops/requirements.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_join.h"
#include "core/ops/indexing.h"

namespace ferrite::ops {

Status RequireOneFloatType(const OpContext& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  for (int k = 1; k < op.input_count(); ++k) FERRITE_TRY(RequireSameType(op, {0, k}));
  return OkStatus();
}

Status RequireShape(const OpContext& op, int input, const char* name, const Shape& wanted) {
  if (!op.HasInput(input)) return OkStatus();
  const Shape& shape = op.InputType(input).shape;
  if (shape.size() == wanted.size() && op.shapes().Equal(shape, wanted)) return OkStatus();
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
