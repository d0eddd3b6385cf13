#pragma once

#include <optional>

#include "core/graph/graph.h"

namespace ferrite::passes {

// Finds `y[mask] = f(x[mask])` for an element-wise f, and gives a graph in which each is one
// ferrite.MaskedUpdate node. That becomes a Where if the shapes allow, so no count is read back.
// Gives nothing when there is none.
//
// Unlike the other passes, this works on a source graph: specialisation would cut it at NonZero.
std::optional<Graph> SelectMaskedUpdates(const Graph& source);

}  // namespace ferrite::passes
