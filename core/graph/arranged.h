#pragma once

#include <cstddef>
#include <map>

#include "core/graph/graph.h"
#include "core/tensor/descriptor.h"

namespace ferrite {

// The inputs and outputs, by position, that cross as stored tensors.
struct Arrangements {
  std::map<size_t, Arrangement> inputs;
  std::map<size_t, Arrangement> outputs;

  bool empty() const { return inputs.empty() && outputs.empty(); }
  friend auto operator<=>(const Arrangements&, const Arrangements&) = default;
};

// A source graph that takes and gives stored tensors where `arrangements` says. The conversions are
// ordinary views, so they fuse into their neighbours on any provider. After the graph's own outputs
// comes the logical shape of each arranged one, which a stored tensor would not show.
Graph Arranged(Graph graph, const Arrangements& arrangements);

}  // namespace ferrite
