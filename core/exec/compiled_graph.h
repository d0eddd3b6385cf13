#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/exec/resources.h"
#include "core/passes/signature.h"
#include "core/plan/write_steps.h"

namespace ferrite::exec {

// Positions in a run's list of values, which begins with the inputs. -1 for an omitted one.
using Slots = std::vector<int>;

// One compilation of a graph, for one class of inputs. It is plain data, which a plan can hold.
struct CompiledGraph {
  // A tensor that follows from the symbols, and so needs no device.
  struct Sizes {
    int slot = 0;
    TensorType type;
    std::vector<Dim> elements;
  };
  struct DeviceStage {
    size_t device = 0;
    std::shared_ptr<const plan::WrittenRegion> region;
    Slots inputs;
    Slots outputs;
  };
  struct HostStage {
    Graph alone;  // The node, and the values that it names.
    std::vector<passes::InputPolicy> policies;
    Slots inputs;
    Slots outputs;
  };

  passes::Signature signature;
  // Whether this is a loop's body that a device cannot repeat by itself, and so cannot be run.
  bool declined = false;
  size_t slot_count = 0;
  size_t entropy_count = 0;  // These follow the inputs.
  std::vector<std::pair<int, Tensor>> constants;
  std::vector<Sizes> sizes;
  std::vector<DeviceStage> device_stages;
  std::vector<HostStage> host_stages;
  // The inputs of `rest` if there is one, and otherwise the graph's outputs.
  Slots results;
  std::vector<TensorType> result_types;  // Undefined for a result of a host node.
  // The part of the graph that can be compiled only once this one has run. May be null.
  std::shared_ptr<const Graph> rest;
  std::vector<passes::InputPolicy> rest_policies;

  // For reports.
  std::vector<std::string> symbol_names;
  std::vector<Report::Placement> placements;
  std::map<int, AxisOrder> preferred_orders;  // By slot.
};

// With `loop_states`, the source is a RepeatableBody with that many, and a run is many iterations.
// The caller holds Resources::compile_mutex.
StatusOr<CompiledGraph> CompileGraph(const Graph& source, std::span<const Value> samples,
                                     std::span<const passes::InputPolicy> policies,
                                     Resources& resources, std::optional<size_t> loop_states,
                                     ProgressMeter meter);

// A variant that no device has loaded, with those of each graph inside it.
struct SavedVariant {
  std::shared_ptr<const CompiledGraph> compiled;
  std::vector<std::vector<SavedVariant>> nested;
};
using SavedVariants = std::vector<SavedVariant>;

}  // namespace ferrite::exec
