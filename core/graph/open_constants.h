#pragma once

#include <span>

#include "core/graph/graph.h"

namespace ferrite {

// `graph` with `constants` as further inputs, in that order. Inner graphs that held copies of them
// capture them instead.
Graph OpenConstants(const Graph& graph, std::span<const ValueId> constants);

}  // namespace ferrite
