#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/base/status.h"
#include "core/graph/graph.h"
#include "core/tensor/value.h"

namespace ferrite::exec {

// Gives a value for each of a node's outputs. Its tensors are dense and on the host, going in and
// coming out. Calls may overlap.
using CustomFunction = std::function<StatusOr<Values>(const Values& inputs)>;
// Makes the function for one node, whose attributes have the names that the model gave them.
using CustomOperator = std::function<StatusOr<CustomFunction>(const Node& node)>;
// By "domain.Name".
using CustomOperators = std::map<std::string, CustomOperator>;

// Fails with every custom operator that `graph` uses and `defined` lacks.
Status CheckCustomOperators(const Graph& graph, const CustomOperators& defined);

}  // namespace ferrite::exec
