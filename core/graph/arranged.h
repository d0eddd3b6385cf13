#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "core/graph/graph.h"
#include "core/tensor/descriptor.h"

namespace ferrite {

// An input and an output that are prefixes, along `axis`, of one buffer. The graph takes that
// buffer instead of the input, and may give a receipt instead of the output: see
// core/ops/shared_caches.cc.
struct SharedCache {
  size_t input = 0;
  size_t output = 0;
  int axis = 0;
  size_t lengths = 0;  // Which of the inputs that follow all others. They are first used in order.

  friend auto operator<=>(const SharedCache&, const SharedCache&) = default;
};

// The inputs and outputs, by position, that cross as stored tensors.
struct Arrangements {
  std::map<size_t, Arrangement> inputs;
  std::map<size_t, Arrangement> outputs;
  std::vector<SharedCache> caches;  // None of these is among the others.

  bool empty() const { return inputs.empty() && outputs.empty() && caches.empty(); }
  friend auto operator<=>(const Arrangements&, const Arrangements&) = default;
};

// A source graph that takes and gives stored tensors where `arrangements` says. The conversions are
// ordinary views, so they fuse into their neighbours on any provider. After the graph's own outputs
// comes the logical shape of each arranged one, which a stored tensor would not show.
Graph Arranged(Graph graph, const Arrangements& arrangements);

}  // namespace ferrite
