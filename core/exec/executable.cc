#include "core/exec/executable.h"

#include <algorithm>
#include <new>

#include "absl/cleanup/cleanup.h"

namespace ferrite::exec {
namespace {

constexpr size_t kMaxVariants = 32;
// Each combination of sizes that are 1 is a variant, so after this many the next are general.
constexpr size_t kSpecialisedVariants = 8;

// Lets go of the plain elements that a compilation has had restored.
void SettleWeights(const Graph& graph) noexcept try {
  for (const ValueInfo& value : graph.values) {
    if (value.is_constant() && value.constant.storage()->weight != nullptr) {
      value.constant.storage()->weight->Settle();
    }
  }
  ForEachSubgraph(graph, [](const auto& inner) { SettleWeights(*inner); });
} catch (const std::bad_alloc&) {
  // The rest are held twice until the next compilation.
}

}  // namespace

Executable::Executable(std::shared_ptr<const Graph> source,
                       std::vector<passes::InputPolicy> policies, Resources& resources,
                       std::optional<size_t> loop_states, size_t stage_cost)
    : source_(std::move(source)),
      loop_states_(loop_states),
      stage_cost_(stage_cost),
      resources_(resources),
      policies_(std::move(policies)) {
  policies_.resize(source_->inputs.size());
  last_shapes_.resize(source_->inputs.size());
}

StatusOr<std::shared_ptr<const Variant>> Executable::VariantFor(std::span<const Value> inputs,
                                                                std::vector<int64_t>& symbols,
                                                                ProgressMeter meter) {
  if (inputs.size() != source_->inputs.size()) {
    return Invalid("a graph with ", source_->inputs.size(), " inputs was given ", inputs.size());
  }
  FERRITE_ASSIGN(std::shared_ptr<const Variant> variant, Find(inputs, symbols));
  if (variant != nullptr) return variant;

  const std::lock_guard compiling(resources_.compile_mutex);
  FERRITE_ASSIGN(variant, Find(inputs, symbols));
  if (variant != nullptr) return variant;
  const absl::Cleanup settle = [&] { SettleWeights(*source_); };
  constexpr double kGraphShare = 0.3;
  FERRITE_ASSIGN(SavedVariant saved,
                 TakeOrCompile(inputs, symbols, meter.Part("compiling", 0, kGraphShare)));
  FERRITE_ASSIGN(variant, Variant::Load(std::move(saved), resources_, stage_cost_,
                                        meter.Part("compiling", kGraphShare, 0.99)));

  FERRITE_TRY(meter.Part("compiling", 1, 1).Reach(1));

  const std::lock_guard lock(cache_mutex_);
  if (variants_.size() == kMaxVariants) variants_.pop_back();
  variants_.insert(variants_.begin(), variant);
  return variant;
}

StatusOr<SavedVariant> Executable::TakeOrCompile(std::span<const Value> inputs,
                                                 std::vector<int64_t>& symbols,
                                                 ProgressMeter meter) {
  FERRITE_TRY(meter.Reach(0));
  for (auto saved = saved_.begin(); saved != saved_.end(); ++saved) {
    FERRITE_ASSIGN(const bool matches, saved->compiled->signature.Match(inputs, OnHost, symbols));
    if (!matches) continue;
    SavedVariant taken = std::move(*saved);
    saved_.erase(saved);
    return taken;
  }
  WidenPolicies(inputs);
  FERRITE_ASSIGN(CompiledGraph compiled,
                 CompileGraph(*source_, inputs, policies_, resources_, loop_states_, meter));
  FERRITE_ASSIGN(const bool matches, compiled.signature.Match(inputs, OnHost, symbols));
  if (!matches) return Internal("a guard fails for the sizes that it was made from");
  return SavedVariant{std::make_shared<const CompiledGraph>(std::move(compiled))};
}

// This and Save hold no lock while they descend. Graphs nest more deeply than the 64 locks that
// ThreadSanitizer can follow, also in an application that is built with it.
void Executable::Trim() {
  const auto at = [&](size_t k) {
    const std::lock_guard lock(cache_mutex_);
    return k < variants_.size() ? variants_[k] : nullptr;
  };
  // Only a variant that a run takes meanwhile can be missed.
  for (size_t k = 0; const auto variant = at(k); ++k) variant->Trim();
}

SavedVariants Executable::Save() {
  std::unique_lock lock(cache_mutex_);
  const auto variants = variants_;
  lock.unlock();
  SavedVariants saved;
  for (const auto& variant : variants) saved.push_back(variant->Save());
  saved.insert(saved.end(), saved_.begin(), saved_.end());
  saved.resize(std::min(saved.size(), kMaxVariants));
  return saved;
}

StatusOr<std::shared_ptr<const Variant>> Executable::Find(std::span<const Value> inputs,
                                                          std::vector<int64_t>& symbols) {
  const std::lock_guard lock(cache_mutex_);
  for (auto variant = variants_.begin(); variant != variants_.end(); ++variant) {
    FERRITE_ASSIGN(const bool matches,
                   (*variant)->compiled().signature.Match(inputs, OnHost, symbols));
    if (!matches) continue;
    std::rotate(variants_.begin(), variant, variant + 1);
    return variants_.front();
  }
  return nullptr;
}

void Executable::WidenPolicies(std::span<const Value> inputs) {
  const bool general = ++compilations_ > kSpecialisedVariants;
  for (size_t k = 0; k < inputs.size(); ++k) {
    policies_[k].covers_one = general;
    if (inputs[k].tensor() == nullptr) continue;
    const std::vector<int64_t>& shape = inputs[k].tensor()->shape();
    auto& names = policies_[k].axis_names;
    names.resize(std::max(names.size(), shape.size()));
    for (size_t axis = 0; axis < std::min(shape.size(), last_shapes_[k].size()); ++axis) {
      if (!names[axis] && shape[axis] != last_shapes_[k][axis]) names[axis] = "";
    }
    // A general variant does not trust the names either.
    for (std::optional<std::string>& name : names) {
      if (general && name) name->clear();
    }
    last_shapes_[k] = shape;
  }
}

StatusOr<Values> Executable::Run(Values inputs, const RunControl& control,
                                 std::span<const Tensor> targets) {
  std::vector<int64_t> symbols;
  std::shared_ptr<Executable> held;  // A variant may leave the cache while its rest runs.
  for (Executable* part = this; part != nullptr; part = held.get()) {
    FERRITE_ASSIGN(const auto variant, part->VariantFor(inputs, symbols, control.compiling));
    FERRITE_ASSIGN(inputs, variant->Run(symbols, std::move(inputs), control, targets));
    held = variant->rest();
  }
  return inputs;
}

}  // namespace ferrite::exec
