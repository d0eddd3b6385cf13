#pragma once

#include "core/partition/partition.h"
#include "core/plan/region.h"
#include "core/shape/shape_context.h"

namespace ferrite::schedule {

// Turns a partition of a typed graph into steps: lowers its nodes, chooses layouts, fuses, and
// plans memory. It may add guards to `shapes`, but no symbols. `max_bindings` is the device's
// limit, or 0 if it has none.
StatusOr<plan::Region> Schedule(const Graph& graph, const partition::Partition& partition,
                                ShapeContext& shapes, size_t max_bindings);

}  // namespace ferrite::schedule
