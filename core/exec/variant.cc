#include "core/exec/variant.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/exec/constant_evaluator.h"
#include "core/exec/control_flow.h"
#include "core/exec/executable.h"
#include "core/schedule/schedule.h"

namespace ferrite::exec {

class Variant::Compiler {
 public:
  explicit Compiler(Resources& resources) : resources_(resources) {}

  StatusOr<std::shared_ptr<const Variant>> Run(const Graph& source, std::span<const Tensor> samples,
                                               std::span<const passes::InputPolicy> policies) {
    passes::PassContext context{shapes_, [&](const Graph& graph, const Node& node) {
                                  return EvaluateConstants(graph, node, resources_);
                                }};
    FERRITE_ASSIGN(passes::Specialisation parts,
                   passes::Specialise(source, samples, policies, OnHost, context));
    Graph& graph = parts.graph;
    FERRITE_TRY(resources_.options.optimise ? passes::Optimise(graph, context)
                                            : passes::RemoveDeadNodes(graph, context));
    for (const ValueId input : graph.inputs) slots_[input] = NewSlot();
    variant_->entropy_count_ = graph.inputs.size() - samples.size();
    variant_->resources_ = &resources_;
    FERRITE_TRY(AddRegions(graph));
    FERRITE_TRY(AddLaterParts(parts));

    parts.signature.Seal(shapes_);
    variant_->signature_ = std::move(parts.signature);
    variant_->symbol_names_ = shapes_.symbol_names();
    return std::move(variant_);
  }

 private:
  int NewSlot() { return static_cast<int>(variant_->slot_count_++); }

  Slots SlotsOf(const Graph& graph, const std::vector<ValueId>& ids) {
    Slots slots;
    for (const ValueId id : ids) {
      const auto [entry, is_new] = slots_.try_emplace(id);
      if (is_new) entry->second = NewSlot();
      if (is_new && graph[id].is_constant()) {
        variant_->constants_.emplace_back(entry->second, graph[id].constant);
      }
      slots.push_back(entry->second);
    }
    return slots;
  }

  Status AddRegions(const Graph& graph) {
    const auto& devices = resources_.options.devices;
    std::vector<partition::Candidate> candidates;
    candidates.reserve(devices.size());
    for (const auto& device : devices) {
      candidates.push_back(partition::CandidateFor(*device, graph, shapes_.samples()));
      const auto& excluded = resources_.options.excluded;
      if (const auto found = excluded.find(device->provider_name()); found != excluded.end()) {
        candidates.back().excluded = found->second;
      }
    }
    FERRITE_ASSIGN(const auto partitions, partition::PartitionGraph(graph, candidates));
    for (const partition::Partition& part : partitions) {
      plugin::Device& device = *devices[part.device];
      FERRITE_ASSIGN(plan::Region region,
                     schedule::Schedule(graph, part, shapes_, device.info().max_bindings));
      FERRITE_ASSIGN(auto loaded, LoadedRegion::Load(std::move(region), part.inputs.size(),
                                                     shapes_.samples(), device, resources_));
      variant_->regions_.push_back(
          {std::move(loaded), SlotsOf(graph, part.inputs), SlotsOf(graph, part.outputs)});
      for (const partition::PlacedNode& placed : part.nodes) {
        variant_->placements_.push_back({graph[placed.id].name, graph[placed.id].op,
                                         device.provider_name(), placed.claim.reason});
      }
    }
    return OkStatus();
  }

  // These name values as they were before the passes.
  Status AddLaterParts(passes::Specialisation& parts) {
    const Graph& graph = parts.graph;
    absl::flat_hash_map<ValueId, std::pair<int, TensorType>> exported = {{ValueId(), {-1, {}}}};
    const Slots outputs = SlotsOf(graph, graph.outputs);
    for (size_t k = 0; k < outputs.size(); ++k) {
      exported[parts.exports[k]] = {outputs[k], graph[graph.outputs[k]].type};
    }
    const auto slots_of = [&](const std::vector<ValueId>& ids) {
      Slots slots;
      for (const ValueId id : ids) {
        if (!exported.contains(id)) exported[id].first = NewSlot();
        slots.push_back(exported[id].first);
      }
      return slots;
    };
    for (const Node& node : parts.controls) {
      FERRITE_ASSIGN(auto control, ControlNode::Create(node, resources_));
      variant_->controls_.push_back(
          {std::move(control), slots_of(node.inputs), slots_of(node.outputs)});
      variant_->placements_.push_back(
          {node.name, node.op, "host",
           "control flow; its graphs are compiled when they first run"});
    }
    variant_->results_ = slots_of(parts.results);
    for (const ValueId id : parts.results) variant_->result_types_.push_back(exported[id].second);
    if (parts.rest == nullptr) return OkStatus();
    for (const Node& node : parts.rest->nodes) variant_->deferred_nodes_.push_back(node.name);
    variant_->rest_ =
        std::make_shared<Executable>(parts.rest, std::move(parts.rest_policies), resources_);
    return OkStatus();
  }

  Resources& resources_;
  ShapeContext shapes_;
  std::shared_ptr<Variant> variant_ = std::make_shared<Variant>();
  absl::flat_hash_map<ValueId, int> slots_;
};

Variant::Variant() = default;
Variant::~Variant() = default;

StatusOr<std::shared_ptr<const Variant>> Variant::Compile(
    const Graph& source, std::span<const Tensor> samples,
    std::span<const passes::InputPolicy> policies, Resources& resources) {
  ++resources.compilations;
  return Compiler(resources).Run(source, samples, policies);
}

StatusOr<std::vector<Tensor>> Variant::Run(std::span<const int64_t> symbols,
                                           std::vector<Tensor> inputs,
                                           const RunControl& control) const {
  std::vector<Tensor> frame = std::move(inputs);
  for (size_t k = 0; k < entropy_count_; ++k) frame.push_back(resources_->DrawEntropy());
  frame.resize(slot_count_);
  for (const auto& [slot, constant] : constants_) frame[slot] = constant;
  const auto gather = [&](const Slots& slots) {
    std::vector<Tensor> tensors;
    tensors.reserve(slots.size());
    for (const int slot : slots) tensors.push_back(slot < 0 ? Tensor() : frame[slot]);
    return tensors;
  };
  const auto scatter = [&](const Slots& slots, std::vector<Tensor>& tensors) {
    for (size_t k = 0; k < slots.size(); ++k) {
      if (slots[k] >= 0) frame[slots[k]] = std::move(tensors[k]);
    }
  };
  for (const auto& stage : regions_) {
    FERRITE_ASSIGN(auto outputs, stage.work->Run(symbols, gather(stage.inputs), control));
    scatter(stage.outputs, outputs);
  }
  for (const auto& stage : controls_) {
    FERRITE_ASSIGN(auto outputs, stage.work->Run(gather(stage.inputs), control));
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
