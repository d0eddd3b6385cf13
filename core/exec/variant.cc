#include "core/exec/variant.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/exec/executable.h"
#include "core/passes/segments.h"

namespace ferrite::exec {
namespace {

// Each stage of a graph holds a copy of all the nodes that still wait, and owns the next stage. So
// after this many copies, or 64 stages, the rest is cut into segments.
constexpr size_t kMaxStageCost = 1 << 17;
constexpr size_t kLeastStageCost = kMaxStageCost / 64;

}  // namespace

StatusOr<std::shared_ptr<const Variant>> Variant::Load(SavedVariant saved, Resources& resources,
                                                       size_t stage_cost, ProgressMeter meter) {
  const CompiledGraph& compiled = *saved.compiled;
  const std::shared_ptr<Variant> variant(new Variant(saved.compiled, resources));
  for (const auto& [slot, constant] : compiled.constants) {
    variant->constants_.push_back(Pinned(constant));
  }
  for (const CompiledGraph::DeviceStage& stage : compiled.device_stages) {
    plugin::Device& device = *resources.options.devices[stage.device];
    const ProgressMeter piece =
        meter.Piece(variant->regions_.size(), compiled.device_stages.size());
    FERRITE_ASSIGN(variant->regions_.emplace_back(),
                   LoadedRegion::Load(stage.region, device, resources, piece));
  }
  for (const CompiledGraph::HostStage& stage : compiled.host_stages) {
    FERRITE_ASSIGN(variant->host_functions_.emplace_back(),
                   PrepareHostNode({stage.alone, stage.alone.nodes.front(), stage.policies,
                                    resources, variant->nested_}));
  }
  HashMap<int, size_t> firsts;
  for (const int slot : compiled.results) {
    variant->first_results_.push_back(
        firsts.try_emplace(slot, variant->first_results_.size()).first->second);
  }
  if (compiled.rest != nullptr) {
    std::shared_ptr<const Graph> rest = compiled.rest;
    stage_cost += std::max(rest->nodes.size(), kLeastStageCost);
    if (stage_cost > kMaxStageCost && rest->nodes.size() > passes::kSegmentNodes) {
      rest = std::make_shared<const Graph>(passes::InSegments(*rest));
    }
    variant->rest_ = variant->nested_.emplace_back(std::make_shared<Executable>(
        std::move(rest), compiled.rest_policies, resources, std::nullopt, stage_cost));
  }
  for (size_t k = 0; k < std::min(saved.nested.size(), variant->nested_.size()); ++k) {
    variant->nested_[k]->Restore(std::move(saved.nested[k]));
  }
  return variant;
}

SavedVariant Variant::Save() const {
  SavedVariant saved = {compiled_};
  for (const auto& executable : nested_) saved.nested.push_back(executable->Save());
  return saved;
}

void Variant::Trim() const {
  for (const auto& region : regions_) region->Trim();
  for (const auto& executable : nested_) executable->Trim();
}

StatusOr<Values> Variant::Run(std::span<const int64_t> symbols, Values inputs,
                              const RunControl& control, std::span<const Tensor> targets) const {
  const CompiledGraph& compiled = *compiled_;
  Values frame = std::move(inputs);
  for (size_t k = 0; k < compiled.entropy_count; ++k) frame.emplace_back(resources_.DrawEntropy());
  frame.resize(compiled.slot_count);
  for (size_t k = 0; k < constants_.size(); ++k) frame[compiled.constants[k].first] = constants_[k];
  for (const auto& [slot, type, elements] : compiled.sizes) {
    frame[slot] =
        Tensor::FromInts(type.dtype, Evaluate(type.shape, symbols), Evaluate(elements, symbols));
  }
  std::vector<Tensor> homes;
  for (size_t k = 0; rest_ == nullptr && k < targets.size(); ++k) {
    homes.resize(frame.size());
    if (compiled.results[k] >= 0 && targets[k].defined()) homes[compiled.results[k]] = targets[k];
  }
  for (size_t k = 0; k < regions_.size(); ++k) {
    const CompiledGraph::DeviceStage& stage = compiled.device_stages[k];
    FERRITE_TRY(regions_[k]->Run(symbols, frame, stage.inputs, stage.outputs, control, homes));
  }
  for (size_t k = 0; k < host_functions_.size(); ++k) {
    const CompiledGraph::HostStage& stage = compiled.host_stages[k];
    Values operands;
    for (const int slot : stage.inputs) operands.push_back(slot < 0 ? Value() : frame[slot]);
    FERRITE_ASSIGN(auto outputs, host_functions_[k](std::move(operands), control));
    for (size_t n = 0; n < stage.outputs.size(); ++n) {
      if (stage.outputs[n] >= 0) frame[stage.outputs[n]] = std::move(outputs[n]);
    }
  }
  Values results(compiled.results.size());
  for (size_t k = 0; k < results.size(); ++k) {
    const int slot = compiled.results[k];
    if (slot < 0) continue;
    results[k] =
        first_results_[k] == k ? std::move(frame[slot]) : Value(results[first_results_[k]]);
  }
  return results;
}

Report Variant::Describe(std::span<const int64_t> symbols) const {
  const CompiledGraph& compiled = *compiled_;
  Report report{.placements = compiled.placements};
  HashSet<const Storage*> counted;
  for (const std::unique_ptr<LoadedRegion>& loaded : regions_) {
    const plan::WrittenRegion& region = loaded->region();
    const size_t first = report.steps.size();
    for (const plan::StepLabel& step : region.steps) {
      report.steps.push_back({step.name, step.kind, loaded->device().provider_name(),
                              absl::StrCat(Name(step.result.dtype),
                                           ToString(step.result.shape, compiled.symbol_names)),
                              step.nodes});
    }
    std::vector<size_t> changes(region.steps.size() + 1);
    for (const plan::ArenaPlan::Block& block : region.arena.blocks) {
      const auto bytes = static_cast<size_t>(block.bytes.Evaluate(symbols));
      changes[block.first_step] += bytes;
      changes[block.last_step + 1] -= bytes;
    }
    for (size_t step = 0, live = 0; step < region.steps.size(); ++step) {
      report.steps[first + step].live_bytes = live += changes[step];
    }
    std::vector<int64_t> placed(symbols.begin(), symbols.end());
    report.arena_bytes =
        std::max(report.arena_bytes, static_cast<size_t>(region.arena.Place(placed)));
    for (const LoadedWeight& weight : loaded->weights()) {
      if (counted.insert(weight.storage.get()).second) report.weight_bytes += weight.storage->size;
    }
  }
  if (compiled.rest != nullptr) {
    for (const Node& node : compiled.rest->nodes) report.deferred_nodes.push_back(node.name);
    return report;
  }
  for (size_t k = 0; k < compiled.results.size(); ++k) {
    report.outputs.push_back(CrossingAt(compiled.results[k], compiled.result_types[k], symbols));
  }
  return report;
}

Report::Crossing Variant::CrossingAt(int slot, const TensorType& type,
                                     std::span<const int64_t> symbols) const {
  const auto& orders = compiled_->preferred_orders;
  const auto found = orders.find(slot);
  return {type.dtype, Evaluate(type.shape, symbols),
          found != orders.end() ? found->second : RowMajorOrder(type.rank())};
}

}  // namespace ferrite::exec
