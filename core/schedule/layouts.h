#pragma once

#include <optional>

#include "core/schedule/dataflow.h"

namespace ferrite::schedule {

// The order in which a definition or a fill walks its largest operand most directly. This is how
// channels-last memory spreads from a convolution through the operators that follow it.
AxisOrder NaturalOrder(const Dataflow& flow, const Task& task);

// `tensor` as strides over memory. Nothing for a view that strides cannot express.
std::optional<StridedView> AsStrided(const Dataflow& flow, TensorId tensor);

// An order whose dense layout meets `request`.
AxisOrder OrderFor(const ferrite_layout_request& request, int rank);

bool Satisfies(const Layout& layout, const Shape& shape, const ferrite_layout_request& request);

// `order` without the axes of size 1.
AxisOrder MovingAxes(const AxisOrder& order, const Shape& shape);

}  // namespace ferrite::schedule
