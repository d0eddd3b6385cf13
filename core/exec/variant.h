#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/exec/compiled_graph.h"
#include "core/exec/host/host_node.h"
#include "core/exec/loaded_region.h"

namespace ferrite::exec {

class Executable;

// A compiled graph that its devices have loaded. It is immutable, and runs may overlap.
class Variant {
 public:
  // For these two, the caller holds Resources::compile_mutex. `stage_cost` is the Executable's.
  static StatusOr<std::shared_ptr<const Variant>> Load(SavedVariant saved, Resources& resources,
                                                       size_t stage_cost, ProgressMeter meter);
  SavedVariant Save() const;

  // Frees what finished runs have left for later ones.
  void Trim() const;

  const CompiledGraph& compiled() const { return *compiled_; }

  // Returns the inputs of `rest()` if there is one, and otherwise the graph's outputs. Where it
  // can, it computes an output in its element of `targets`, which may be undefined or missing.
  StatusOr<Values> Run(std::span<const int64_t> symbols, Values inputs, const RunControl& control,
                       std::span<const Tensor> targets = {}) const;
  // Null unless `compiled().rest`.
  const std::shared_ptr<Executable>& rest() const { return rest_; }

  // All but the inputs.
  Report Describe(std::span<const int64_t> symbols) const;
  Report::Crossing CrossingAt(int slot, const TensorType& type,
                              std::span<const int64_t> symbols) const;

 private:
  Variant(std::shared_ptr<const CompiledGraph> compiled, Resources& resources)
      : compiled_(std::move(compiled)), resources_(resources) {}

  const std::shared_ptr<const CompiledGraph> compiled_;
  Resources& resources_;
  // These three follow their lists in `compiled_`.
  std::vector<Tensor> constants_;
  std::vector<std::unique_ptr<LoadedRegion>> regions_;
  std::vector<HostFunction> host_functions_;
  std::vector<size_t> first_results_;  // For each result, the first that has the same slot.
  std::shared_ptr<Executable> rest_;
  std::vector<std::shared_ptr<Executable>> nested_;  // Those of the host nodes, and then the rest.
};

}  // namespace ferrite::exec
