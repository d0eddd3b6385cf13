#pragma once

#include "core/passes/pipeline.h"

namespace ferrite::passes {

// Whether the first device has its own code for a node whose inputs have types, either as it is or
// once WidenProducts has been over it.
bool HasTunedCode(const Graph& graph, const Node& node, PassContext& context);

// A product of 16-bit floats runs in float32, between casts, if only then does the first device
// have its own code for it. Float16 weights stay as they are where that code can read them.
Status WidenProducts(Graph& graph, PassContext& context);

}  // namespace ferrite::passes
