#pragma once

#include <functional>
#include <vector>

#include "core/base/status.h"
#include "core/graph/graph.h"
#include "core/passes/numerics.h"
#include "core/shape/shape_context.h"

namespace ferrite::passes {

// Computes the outputs of a typed node whose inputs are all constants. Gives none if that would
// take too long, and the node is then left for the run.
using Evaluator = std::function<StatusOr<std::vector<Tensor>>(const Graph&, const Node&)>;

struct PassContext {
  ShapeContext& shapes;
  Evaluator evaluate;
  // Whether the first device has its own code for a typed node. Empty if there is no device.
  std::function<bool(const Graph&, const Node&)> is_native = nullptr;
  Numerics numerics;
};

// Rewrites a specialised graph, in which every value has a type and constants are folded. Its
// inputs and the order of its outputs stay as they are.
Status Optimise(Graph& graph, PassContext& context);

// The one pass that runs even with optimisations off.
Status RemoveDeadNodes(Graph& graph, PassContext& context);

}  // namespace ferrite::passes
