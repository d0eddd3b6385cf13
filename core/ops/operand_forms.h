#pragma once

#include <string_view>

#include "core/base/status.h"
#include "core/graph/graph.h"

// What import learns from ONNX's schemas and definitions then rely on, for a graph that comes from
// elsewhere.
namespace ferrite::ops {

// A letter for each input, '>', and a letter for each output: R is required, O is optional, V is
// one or more, and W is any number. Empty for an operator that no source graph may hold.
std::string_view OperandForm(std::string_view op);

// Checks a node against its form, and that it has the graphs that it needs.
Status CheckForm(const Node& node);

}  // namespace ferrite::ops
