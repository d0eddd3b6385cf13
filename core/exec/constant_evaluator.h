#pragma once

#include <vector>

#include "core/exec/resources.h"
#include "core/graph/graph.h"

namespace ferrite::exec {

// Computes a typed node whose inputs are all constants. A view of a large constant shares its
// memory, small work goes to the interpreter, and the rest to a device. Work that is out of all
// proportion to the tensors gives no outputs.
StatusOr<std::vector<Tensor>> EvaluateConstants(const Graph& graph, const Node& node,
                                                Resources& resources);

}  // namespace ferrite::exec
