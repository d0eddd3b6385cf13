#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/passes/pipeline.h"
#include "core/passes/signature.h"

namespace ferrite::passes {

// A node that core/exec runs itself. Its outputs have no type.
struct HostNode {
  Node node;
  std::vector<InputPolicy> policies;  // One for each input.
};

// A graph cut where its structure depends on data. In a run, `graph` goes first, then `host_nodes`
// in order, then `rest`. All ids are those of `graph`.
struct Specialisation {
  Signature signature;
  // Its nodes are typed throughout. Its outputs are what `host_nodes` and `results` need from them,
  // apart from values that have `dims`. After the source's inputs it has one for each
  // ferrite.Entropy node: four uint32s that no run repeats.
  Graph graph;
  std::vector<HostNode> host_nodes;
  // The outputs of the source graph, or the inputs of `rest` if there is one.
  std::vector<ValueId> results;
  // The nodes that could not be typed yet, as a source graph with the same outputs as the original.
  std::shared_ptr<const Graph> rest;
  std::vector<InputPolicy> rest_policies;
};

// Types `source` for the class of inputs that `samples` are in: folds constants and sizes, applies
// expansions, inlines each If whose condition is known, and sees through optionals and known
// sequences.
StatusOr<Specialisation> Specialise(const Graph& source, std::span<const Value> samples,
                                    std::span<const InputPolicy> policies, const TensorReader& read,
                                    PassContext& context);

}  // namespace ferrite::passes
