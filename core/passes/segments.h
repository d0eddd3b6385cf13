#pragma once

#include <cstddef>

#include "core/graph/graph.h"

namespace ferrite::passes {

inline constexpr size_t kSegmentNodes = 64;

// The same computation as a list of ferrite.Segment nodes, each of which runs the next
// kSegmentNodes of `source` as its graph "body". Host nodes do not wait for each other's types, so
// however often `source` depends on data, the list compiles at once and each body stays small.
Graph InSegments(const Graph& source);

}  // namespace ferrite::passes
