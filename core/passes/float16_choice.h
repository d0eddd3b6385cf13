#pragma once

#include <cstddef>
#include <vector>

#include "core/graph/graph.h"

namespace ferrite::passes {

// For each node of a typed graph: 0 if it stays as it is, and otherwise how many of its first
// inputs become float16 where they are float32, along with its outputs.
StatusOr<std::vector<size_t>> ChooseFloat16Nodes(const Graph& graph);

// The elements of a constant on the host, densely, with one of each that it repeats by
// broadcasting.
StatusOr<Tensor> WithoutRepeats(const Tensor& constant);

}  // namespace ferrite::passes
