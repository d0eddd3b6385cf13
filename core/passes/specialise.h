#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/passes/pipeline.h"
#include "core/passes/signature.h"

namespace ferrite::passes {

// A graph cut where its structure depends on data. In a run, `graph` goes first, then `controls` in
// order, then `rest`. All ids are those of `graph`.
struct Specialisation {
  Signature signature;
  // Typed throughout. Its outputs are what `controls` and `results` need from it. After the
  // source's inputs it has one for each ferrite.Entropy node: four uint32s that no run repeats.
  Graph graph;
  // If and Loop nodes, with no type for their outputs. Their inputs that are not such outputs are
  // in `graph.outputs`, in the order that `exports` gives.
  std::vector<Node> controls;
  // What the later parts call each of `graph.outputs`, which passes may replace.
  std::vector<ValueId> exports;
  // The outputs of the source graph, or the inputs of `rest` if there is one.
  std::vector<ValueId> results;
  // The nodes that could not be typed yet, as a source graph with the same outputs as the original.
  std::shared_ptr<const Graph> rest;
  std::vector<InputPolicy> rest_policies;
};

// Types `source` for the class of inputs that `samples` are in: folds constants and sizes, applies
// expansions, and inlines each If whose condition is known.
StatusOr<Specialisation> Specialise(const Graph& source, std::span<const Tensor> samples,
                                    std::span<const InputPolicy> policies, const TensorReader& read,
                                    PassContext& context);

}  // namespace ferrite::passes
