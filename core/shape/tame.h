#pragma once

#include "core/shape/shape_context.h"

namespace ferrite {

// `sizes`, with those pinned to their samples whose formulas have grown too large to work on. A
// formula can double with each node, and the simplifier recurses over it.
Shape Tamed(Shape sizes, ShapeContext& shapes);

}  // namespace ferrite
