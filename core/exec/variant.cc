#include "core/exec/variant.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/exec/constant_evaluator.h"
#include "core/exec/executable.h"
#include "core/exec/repetition.h"
#include "core/passes/select_masked_updates.h"
#include "core/schedule/schedule.h"

namespace ferrite::exec {

class Variant::Compiler {
 public:
  explicit Compiler(Resources& resources) : resources_(resources) {}

  StatusOr<std::shared_ptr<const Variant>> Run(const Graph& source, std::span<const Value> samples,
                                               std::span<const passes::InputPolicy> policies,
                                               std::optional<size_t> loop_states) {
    const std::optional<Graph> selecting =
        resources_.options.optimise ? passes::SelectMaskedUpdates(source) : std::nullopt;
    FERRITE_ASSIGN(
        passes::Specialisation parts,
        passes::Specialise(selecting ? *selecting : source, samples, policies, OnHost, context_));
    for (const ValueId input : parts.graph.inputs) slots_[input] = NewSlot();
    variant_->entropy_count_ = parts.graph.inputs.size() - samples.size();
    variant_->resources_ = &resources_;
    if (loop_states) {
      // Each iteration must draw random numbers of its own.
      const bool is_random = variant_->entropy_count_ > 0;
      FERRITE_ASSIGN(const bool repeats, is_random ? false : AddRepetition(parts, *loop_states));
      variant_->declined_ = !repeats;
    } else {
      FERRITE_TRY(AddParts(parts));
    }
    parts.signature.Seal(shapes_);
    variant_->signature_ = std::move(parts.signature);
    variant_->symbol_names_ = shapes_.symbol_names();
    return std::move(variant_);
  }

 private:
  int NewSlot() { return static_cast<int>(variant_->slot_count_++); }

  // With `from_sizes`, a new value that has `dims` is made on the host.
  Slots SlotsOf(const Graph& graph, const std::vector<ValueId>& ids, bool from_sizes = false) {
    Slots slots;
    for (const ValueId id : ids) {
      const auto [entry, is_new] = slots_.try_emplace(id, -1);
      const int slot = slots.emplace_back(is_new && id.valid() ? NewSlot() : entry->second);
      if (!is_new || !id.valid()) continue;
      entry->second = slot;
      if (graph[id].is_constant()) {
        variant_->constants_.emplace_back(slot, graph[id].constant);
      } else if (from_sizes && graph[id].dims) {
        variant_->sizes_.push_back({slot, graph[id].type, *graph[id].dims});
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
      const auto& excluded = resources_.options.excluded;
      if (const auto found = excluded.find(device->provider_name()); found != excluded.end()) {
        candidates.back().excluded = found->second;
      }
    }
    return candidates;
  }

  StatusOr<std::vector<partition::Partition>> Partition(const Graph& graph) const {
    return partition::PartitionGraph(graph, Candidates(graph));
  }

  bool IsNative(const Graph& graph, const Node& node) const {
    const partition::Candidate first = Candidates(graph).front();
    const StatusOr<plugin::Claim> claim = first.claim(node);
    return claim.ok() && claim->answer == plugin::Claim::Answer::kNative &&
           !first.excluded.contains(node.op);
  }

  Status AddRegion(const Graph& graph, const partition::Partition& part, plan::Region region,
                   Slots outputs) {
    plugin::Device& device = *resources_.options.devices[part.device];
    FERRITE_ASSIGN(auto loaded, LoadedRegion::Load(std::move(region), part.inputs.size(),
                                                   shapes_.samples(), device, resources_));
    variant_->regions_.push_back(
        {std::move(loaded), SlotsOf(graph, part.inputs), std::move(outputs)});
    for (const partition::PlacedNode& placed : part.nodes) {
      variant_->placements_.push_back({graph[placed.id].name, graph[placed.id].op,
                                       device.provider_name(), placed.claim.reason});
    }
    return OkStatus();
  }

  Status AddParts(passes::Specialisation& parts) {
    Graph& graph = parts.graph;
    const std::vector<ValueId> exports = graph.outputs;
    std::vector<Report::Placement> on_host;
    FERRITE_TRY(AddLaterParts(parts, on_host));
    // The later parts name values as they were before the passes.
    const Slots wanted = SlotsOf(graph, exports);
    absl::erase_if(slots_,
                   [&](const auto& entry) { return entry.second >= std::ssize(graph.inputs); });

    FERRITE_TRY(Optimise(graph));
    FERRITE_ASSIGN(const auto partitions, Partition(graph));
    for (const partition::Partition& part : partitions) {
      const size_t max_bindings = resources_.options.devices[part.device]->info().max_bindings;
      FERRITE_ASSIGN(plan::Region region, schedule::Schedule(graph, part, shapes_, max_bindings));
      FERRITE_TRY(AddRegion(graph, part, std::move(region), SlotsOf(graph, part.outputs)));
    }
    const Slots made = SlotsOf(graph, graph.outputs);
    Slots renamed(variant_->slot_count_);
    std::iota(renamed.begin(), renamed.end(), 0);
    for (size_t k = 0; k < made.size(); ++k) renamed[wanted[k]] = made[k];
    const auto rename = [&](Slots& slots) {
      for (int& slot : slots) slot = slot < 0 ? slot : renamed[slot];
    };
    for (auto& stage : variant_->host_nodes_) rename(stage.inputs);
    rename(variant_->results_);
    variant_->placements_.insert(variant_->placements_.end(), on_host.begin(), on_host.end());
    return OkStatus();
  }

  Status AddLaterParts(passes::Specialisation& parts, std::vector<Report::Placement>& placements) {
    const Graph& graph = parts.graph;
    for (const auto& [node, policies] : parts.host_nodes) {
      FERRITE_ASSIGN(HostNode host, PrepareHostNode({graph, node, policies, resources_}));
      variant_->host_nodes_.push_back({std::move(host.run),
                                       SlotsOf(graph, node.inputs, /*from_sizes=*/true),
                                       SlotsOf(graph, node.outputs)});
      placements.push_back({node.name, node.op, "host", std::string(host.reason)});
    }
    variant_->results_ = SlotsOf(graph, parts.results, /*from_sizes=*/true);
    for (const ValueId id : parts.results) variant_->result_types_.push_back(graph[id].type);
    if (parts.rest == nullptr) return OkStatus();
    for (const Node& node : parts.rest->nodes) variant_->deferred_nodes_.push_back(node.name);
    variant_->rest_ =
        std::make_shared<Executable>(parts.rest, std::move(parts.rest_policies), resources_);
    return OkStatus();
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
      variant_->results_.push_back(output ? outputs[*output] : slots_[graph.outputs[k]]);
    }
    FERRITE_TRY(AddRegion(graph, whole, std::move(repetition->region), std::move(outputs)));
    return true;
  }

  Resources& resources_;
  ShapeContext shapes_;
  passes::PassContext context_ = {
      shapes_,
      [this](const Graph& graph, const Node& node) {
        return EvaluateConstants(graph, node, resources_);
      },
      [this](const Graph& graph, const Node& node) { return IsNative(graph, node); }};
  std::shared_ptr<Variant> variant_ = std::make_shared<Variant>();
  absl::flat_hash_map<ValueId, int> slots_;
};

Variant::Variant() = default;
Variant::~Variant() = default;

StatusOr<std::shared_ptr<const Variant>> Variant::Compile(
    const Graph& source, std::span<const Value> samples,
    std::span<const passes::InputPolicy> policies, Resources& resources,
    std::optional<size_t> loop_states) {
  ++resources.compilations;
  return Compiler(resources).Run(source, samples, policies, loop_states);
}

StatusOr<Values> Variant::Run(std::span<const int64_t> symbols, Values inputs,
                              const RunControl& control) const {
  Values frame = std::move(inputs);
  for (size_t k = 0; k < entropy_count_; ++k) frame.emplace_back(resources_->DrawEntropy());
  frame.resize(slot_count_);
  for (const auto& [slot, constant] : constants_) frame[slot] = constant;
  for (const auto& [slot, type, elements] : sizes_) {
    frame[slot] =
        Tensor::FromInts(type.dtype, Evaluate(type.shape, symbols), Evaluate(elements, symbols));
  }
  const auto gather = [&](const Slots& slots) {
    Values values;
    values.reserve(slots.size());
    for (const int slot : slots) values.push_back(slot < 0 ? Value() : frame[slot]);
    return values;
  };
  const auto scatter = [&](const Slots& slots, auto& values) {
    for (size_t k = 0; k < slots.size(); ++k) {
      if (slots[k] >= 0) frame[slots[k]] = std::move(values[k]);
    }
  };
  for (const auto& stage : regions_) {
    std::vector<Tensor> tensors;
    tensors.reserve(stage.inputs.size());
    for (const int slot : stage.inputs) tensors.push_back(*frame[slot].tensor());
    FERRITE_ASSIGN(auto outputs, stage.work->Run(symbols, std::move(tensors), control));
    scatter(stage.outputs, outputs);
  }
  for (const auto& stage : host_nodes_) {
    FERRITE_ASSIGN(auto outputs, stage.work(gather(stage.inputs), control));
    scatter(stage.outputs, outputs);
  }
  return gather(results_);
}

Report Variant::Describe(std::span<const int64_t> symbols) const {
  static constexpr const char* kStepKinds[] = {"kernel", "native", "repeat"};
  Report report{.placements = placements_, .deferred_nodes = deferred_nodes_};
  absl::flat_hash_set<const Storage*> counted;
  for (const auto& stage : regions_) {
    const plan::Region& region = stage.work->region();
    for (const plan::Step& step : region.steps) {
      report.steps.push_back(
          {step.name, kStepKinds[step.work.index()], stage.work->device().provider_name(),
           absl::StrCat(Name(step.result.dtype), ToString(step.result.shape, symbol_names_)),
           step.nodes});
    }
    std::vector<int64_t> placed(symbols.begin(), symbols.end());
    report.arena_bytes =
        std::max(report.arena_bytes, static_cast<size_t>(region.arena.Place(placed)));
    for (const LoadedWeight& weight : stage.work->weights()) {
      if (counted.insert(weight.storage.get()).second) report.weight_bytes += weight.storage->size;
    }
  }
  return report;
}

}  // namespace ferrite::exec
