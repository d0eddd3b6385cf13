#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/partition/partition.h"
#include "core/passes/specialise.h"
#include "core/plan/region.h"

// Makes many iterations of a Loop's body one step, which a device runs without the host.
namespace ferrite::exec {

// A body's inputs are [iteration, condition, state..., captures...].
inline constexpr size_t kFirstLoopState = 2;

// `body` without its first output, the condition, and with a last input that is only a shape: one
// more than the number of iterations, so that a single one is no class of its own.
Graph RepeatableBody(const Graph& body);

// For a specialisation of such a graph: whether it is all tensor work, and leaves each state with
// the type that it had. If so, the results become the graph's outputs.
bool KeepsItsTypes(passes::Specialisation& parts, size_t state_count, ShapeContext& shapes);

// After the passes: gives each output a node of its own, except for a state that does not change.
void SeparateOutputs(Graph& graph, size_t state_count);

struct Repetition {
  plan::Region region;  // Its inputs are those of the partition.
  // For each of the graph's outputs, the region's output with its last value or with all its
  // values stacked, or nothing for a state that does not change.
  std::vector<std::optional<size_t>> results;
};

// `whole` is all of `graph`. Nothing when the host should run the iterations: if a node repeats
// kernels itself, or if tuned code for a node gains more than a round trip costs.
StatusOr<std::optional<Repetition>> ScheduleRepetition(const Graph& graph,
                                                       partition::Partition whole,
                                                       const plugin::Device& device,
                                                       size_t state_count, ShapeContext& shapes);

}  // namespace ferrite::exec
