#pragma once

#include <vector>

#include "core/base/status.h"
#include "core/graph/model.h"
#include "core/session/options.h"

namespace ferrite {

// Appends the values that the options `extra_output` and `all_outputs` ask for to the model's
// outputs, in the order of their nodes. One that is an output already is not added again.
Status AddExtraOutputs(const SessionOptions& options, Model& model);

// For each of the graph's outputs, the node that makes it, or null for an input or a constant.
std::vector<const Node*> MakersOfOutputs(const Graph& graph);

}  // namespace ferrite
