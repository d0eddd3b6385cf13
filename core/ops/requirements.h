#pragma once

#include <cstdint>
#include <initializer_list>

#include "core/ops/op_context.h"

// Checks of a node's inputs and attributes. Import knows the types of only constants and the
// model's inputs, so a definition must check every type on which it relies.
namespace ferrite::ops {

// Each of these passes when the input is omitted.
Status RequireFloat(const OpContext& op, int input);
Status RequireInteger(const OpContext& op, int input);
// Integers or floats.
Status RequireNumeric(const OpContext& op, int input);
Status RequireBool(const OpContext& op, int input);
Status RequireTypeAmong(const OpContext& op, int input, std::initializer_list<DType> dtypes);
Status RequireSameType(const OpContext& op, std::initializer_list<int> inputs);
Status RequireRank(const OpContext& op, int input, int rank);
Status RequireRankAtLeast(const OpContext& op, int input, int rank);
// One element, at any rank.
Status RequireScalar(const OpContext& op, int input);

// Inputs 0 to count - 1 are all present.
Status RequireInputs(const OpContext& op, int count);
// None of `sizes` is negative. `what` names them in the message.
Status RequireSizes(const OpContext& op, const Shape& sizes, const char* what);
// The indices in input 1 have the rank of input 0, and are no larger on any axis but `axis`.
Status RequireElementIndices(const OpContext& op, int axis);

// The type that an attribute names by its ONNX number.
StatusOr<DType> ElementType(int64_t number);

// Every input that is present holds floats of one type.
Status RequireOneFloatType(const OpContext& op);

// Passes when the input is omitted. `name` is the input's, for the message.
Status RequireShape(const OpContext& op, int input, const char* name, const Shape& wanted);

// The elements of an input that lists sizes.
StatusOr<Shape> ShapeFromInput(OpContext& op, int input, const char* name);

// The position among `choices` of a string attribute, which is the first by default.
StatusOr<int> ReadChoice(const OpContext& op, const char* attribute,
                         std::initializer_list<const char*> choices);
// The same as an enumeration whose values are in that order.
template <typename Choice>
StatusOr<Choice> ReadChoice(const OpContext& op, const char* attribute,
                            std::initializer_list<const char*> choices) {
  FERRITE_ASSIGN(const int position, ReadChoice(op, attribute, choices));
  return static_cast<Choice>(position);
}

}  // namespace ferrite::ops
