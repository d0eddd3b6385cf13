#pragma once

#include "core/plan/region.h"
#include "core/shape/shape_context.h"

namespace ferrite::schedule {

// Places the region's temporaries in its arena. Two that are live at once never overlap, whatever
// the sizes; the packing is tightest at the sample sizes.
void PlanMemory(plan::Region& region, const ShapeContext& shapes);

}  // namespace ferrite::schedule
