#include "core/exec/compiled_graph.h"

#include <algorithm>
#include <numeric>

#include "core/base/hash.h"
#include "core/exec/constant_evaluator.h"
#include "core/exec/host/host_node.h"
#include "core/exec/repetition.h"
#include "core/partition/islands.h"
#include "core/passes/select_masked_updates.h"
#include "core/schedule/schedule.h"

namespace ferrite::exec {
namespace {

class GraphCompiler {
 public:
  GraphCompiler(Resources& resources, ProgressMeter meter) : resources_(resources), meter_(meter) {}

  StatusOr<CompiledGraph> Run(const Graph& source, std::span<const Value> samples,
                              std::span<const passes::InputPolicy> policies,
                              std::optional<size_t> loop_states) {
    const std::optional<Graph> selecting =
        resources_.options.optimise ? passes::SelectMaskedUpdates(source) : std::nullopt;
    FERRITE_ASSIGN(
        passes::Specialisation parts,
        passes::Specialise(selecting ? *selecting : source, samples, policies, OnHost, context_));
    for (const ValueId input : parts.graph.inputs) slots_[input] = NewSlot();
    compiled_.entropy_count = parts.graph.inputs.size() - samples.size();
    if (loop_states) {
      // Each iteration must draw random numbers of its own.
      const bool is_random = compiled_.entropy_count > 0;
      FERRITE_ASSIGN(const bool repeats, is_random ? false : AddRepetition(parts, *loop_states));
      compiled_.declined = !repeats;
    } else {
      FERRITE_TRY(AddParts(parts));
    }
    parts.signature.Seal(shapes_);
    compiled_.signature = std::move(parts.signature);
    compiled_.symbol_names = shapes_.symbol_names();
    return std::move(compiled_);
  }

 private:
  int NewSlot() { return static_cast<int>(compiled_.slot_count++); }

  // With `from_sizes`, a new value that has `dims` is made on the host.
  Slots SlotsOf(const Graph& graph, const std::vector<ValueId>& ids, bool from_sizes = false) {
    Slots slots;
    for (const ValueId id : ids) {
      const auto [entry, is_new] = slots_.try_emplace(id, -1);
      const int slot = slots.emplace_back(is_new && id.valid() ? NewSlot() : entry->second);
      if (!is_new || !id.valid()) continue;
      entry->second = slot;
      if (graph[id].is_constant()) {
        compiled_.constants.emplace_back(slot, graph[id].constant);
      } else if (from_sizes && graph[id].dims) {
        compiled_.sizes.push_back({slot, graph[id].type, *graph[id].dims});
      }
    }
    return slots;
  }

  Status Optimise(Graph& graph) {
    return resources_.options.optimise ? passes::Optimise(graph, context_)
                                       : passes::RemoveDeadNodes(graph, context_);
  }

  std::vector<partition::Candidate> Candidates(const Graph& graph) const {
    std::vector<partition::Candidate> candidates;
    for (const auto& device : resources_.options.devices) {
      candidates.push_back(partition::CandidateFor(*device, graph, shapes_.samples()));
      const auto& wishes = resources_.options.wishes;
      if (const auto found = wishes.find(device->provider_name()); found != wishes.end()) {
        candidates.back().wishes = found->second;
      }
    }
    return candidates;
  }

  StatusOr<std::vector<partition::Partition>> Partition(const Graph& graph) const {
    const std::vector<partition::Candidate> candidates = Candidates(graph);
    FERRITE_ASSIGN(auto placements, partition::PlaceNodes(graph, candidates));
    if (resources_.options.weigh_copies) {
      FERRITE_TRY(partition::MoveCostlyIslands(graph, candidates, shapes_.samples(), placements));
    }
    return partition::GroupNodes(graph, std::move(placements));
  }

  bool IsNative(const Graph& graph, const Node& node) const {
    const auto placement = partition::PlaceNode(node, Candidates(graph));
    return placement.ok() && placement->device == 0 &&
           placement->claim.answer == plugin::Claim::Answer::kNative;
  }

  void AddPlacement(const Node& node, std::string provider, std::string reason) {
    std::vector<int> reads;
    HashSet<int> seen;
    for (const ValueId id : node.inputs) {
      const auto found = placement_of_.find(id);
      if (found != placement_of_.end() && seen.insert(found->second).second) {
        reads.push_back(found->second);
      }
    }
    for (const ValueId id : node.outputs) {
      if (id.valid()) placement_of_[id] = static_cast<int>(compiled_.placements.size());
    }
    compiled_.placements.push_back(
        {node.name, node.op, std::move(provider), std::move(reason), std::move(reads)});
  }

  void AddRegion(const Graph& graph, const partition::Partition& part, const plan::Region& region,
                 Slots outputs) {
    Slots inputs = SlotsOf(graph, part.inputs);
    auto& orders = compiled_.preferred_orders;
    for (const auto& [k, order] : region.preferred_inputs) orders.emplace(inputs[k], order);
    for (const auto& [k, order] : region.preferred_outputs) orders.emplace(outputs[k], order);
    compiled_.device_stages.push_back({part.device,
                                       plan::WriteRegion(region, inputs.size(), shapes_.samples()),
                                       std::move(inputs), std::move(outputs)});
    for (const partition::PlacedNode& placed : part.nodes) {
      AddPlacement(graph[placed.id], resources_.options.devices[part.device]->provider_name(),
                   placed.claim.reason);
    }
  }

  Status AddParts(passes::Specialisation& parts) {
    Graph& graph = parts.graph;
    const std::vector<ValueId> exports = graph.outputs;
    AddLaterParts(parts);
    // The later parts name values as they were before the passes.
    const Slots wanted = SlotsOf(graph, exports);
    std::erase_if(slots_,
                  [&](const auto& entry) { return entry.second >= std::ssize(graph.inputs); });

    FERRITE_TRY(meter_.Reach(0.2));
    FERRITE_TRY(Optimise(graph));
    FERRITE_TRY(meter_.Reach(0.5));
    FERRITE_ASSIGN(const auto partitions, Partition(graph));
    for (const partition::Partition& part : partitions) {
      FERRITE_TRY(meter_.Reach(0.6));
      const size_t max_bindings = resources_.options.devices[part.device]->info().max_bindings;
      FERRITE_ASSIGN(const plan::Region region,
                     schedule::Schedule(graph, part, shapes_, max_bindings));
      AddRegion(graph, part, region, SlotsOf(graph, part.outputs));
    }
    const Slots made = SlotsOf(graph, graph.outputs);
    Slots renamed(compiled_.slot_count);
    std::iota(renamed.begin(), renamed.end(), 0);
    for (size_t k = 0; k < made.size(); ++k) renamed[wanted[k]] = made[k];
    const auto rename = [&](Slots& slots) {
      for (int& slot : slots) slot = slot < 0 ? slot : renamed[slot];
    };
    for (auto& stage : compiled_.host_stages) rename(stage.inputs);
    rename(compiled_.results);
    for (size_t k = 0; k < exports.size(); ++k) {
      const auto found = placement_of_.find(graph.outputs[k]);
      if (found != placement_of_.end()) placement_of_.emplace(exports[k], int{found->second});
    }
    for (const passes::HostNode& host : parts.host_nodes) {
      AddPlacement(host.node, "host", std::string(ReasonForHost(host.node)));
    }
    return OkStatus();
  }

  void AddLaterParts(passes::Specialisation& parts) {
    const Graph& graph = parts.graph;
    for (const auto& [node, policies] : parts.host_nodes) {
      compiled_.host_stages.push_back({Isolate(graph, node), policies,
                                       SlotsOf(graph, node.inputs, /*from_sizes=*/true),
                                       SlotsOf(graph, node.outputs)});
    }
    compiled_.results = SlotsOf(graph, parts.results, /*from_sizes=*/true);
    for (const ValueId id : parts.results) compiled_.result_types.push_back(graph[id].type);
    compiled_.rest = parts.rest;
    compiled_.rest_policies = std::move(parts.rest_policies);
  }

  // False when the host must run the iterations.
  StatusOr<bool> AddRepetition(passes::Specialisation& parts, size_t state_count) {
    Graph& graph = parts.graph;
    if (!KeepsItsTypes(parts, state_count, shapes_)) return false;
    FERRITE_TRY(Optimise(graph));
    SeparateOutputs(graph, state_count);
    FERRITE_ASSIGN(const auto partitions, Partition(graph));
    if (partitions.size() != 1) return false;
    const partition::Partition& whole = partitions.front();
    FERRITE_ASSIGN(std::optional<Repetition> repetition,
                   ScheduleRepetition(graph, whole, *resources_.options.devices[whole.device],
                                      state_count, shapes_));
    if (!repetition) return false;
    Slots outputs(repetition->region.outputs.size());
    std::ranges::generate(outputs, [&] { return NewSlot(); });
    for (size_t k = 0; k < graph.outputs.size(); ++k) {
      const std::optional<size_t> output = repetition->results[k];
      compiled_.results.push_back(output ? outputs[*output] : slots_[graph.outputs[k]]);
    }
    AddRegion(graph, whole, repetition->region, std::move(outputs));
    return true;
  }

  Resources& resources_;
  ProgressMeter meter_;
  ShapeContext shapes_;
  passes::PassContext context_ = {
      shapes_,
      [this](const Graph& graph, const Node& node) -> StatusOr<std::vector<Tensor>> {
        FERRITE_TRY(meter_.Reach(0));
        return EvaluateConstants(graph, node, resources_);
      },
      [this](const Graph& graph, const Node& node) { return IsNative(graph, node); },
      resources_.options.numerics};
  CompiledGraph compiled_;
  HashMap<ValueId, int> slots_;
  HashMap<ValueId, int> placement_of_;
};

}  // namespace

StatusOr<CompiledGraph> CompileGraph(const Graph& source, std::span<const Value> samples,
                                     std::span<const passes::InputPolicy> policies,
                                     Resources& resources, std::optional<size_t> loop_states,
                                     ProgressMeter meter) {
  ++resources.compilations;
  return GraphCompiler(resources, meter).Run(source, samples, policies, loop_states);
}

}  // namespace ferrite::exec
