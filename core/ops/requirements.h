#pragma once

#include <initializer_list>

#include "core/ops/op_context.h"

// Checks of whole shapes, and of attributes that name a choice.
namespace ferrite::ops {

// Every input that is present holds floats of one type.
Status RequireOneFloatType(const OpContext& op);

// Passes when the input is omitted. `name` is the input's, for the message.
Status RequireShape(const OpContext& op, int input, const char* name, const Shape& wanted);

// The elements of an input that lists sizes.
StatusOr<Shape> ShapeFromInput(OpContext& op, int input, const char* name);

// The position among `choices` of a string attribute, which is the first by default.
StatusOr<int> ReadChoice(const OpContext& op, const char* attribute,
                         std::initializer_list<const char*> choices);

}  // namespace ferrite::ops
