#include "core/exec/engine.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "absl/container/inlined_vector.h"
#include "core/exec/archive.h"
#include "core/exec/executable.h"
#include "core/exec/imported.h"
#include "core/graph/open_constants.h"

namespace ferrite::exec {
namespace {

// Whatever the model does not fix is symbolic from the first compilation.
std::vector<passes::InputPolicy> DeclaredPolicies(const Model& model) {
  std::vector<passes::InputPolicy> policies;
  for (const Port& input : model.inputs) {
    const Port& port = input.kind == ValueKind::kOptional ? *input.element : input;
    auto& names = policies.emplace_back().axis_names;
    if (!port.shape) continue;
    for (const DeclaredDim& dim : *port.shape) {
      names.push_back(dim.size < 0 ? std::optional(dim.name) : std::nullopt);
    }
  }
  return policies;
}

// Leaves `value` as a result that the caller owns.
Status Release(Value& value, bool keep_on_device, bool always_copy) {
  if (const Sequence* sequence = value.sequence()) {
    Values items(sequence->items().begin(), sequence->items().end());
    // The list may be an input's, so its being the only holder proves nothing.
    for (Value& item : items) FERRITE_TRY(Release(item, keep_on_device, /*always_copy=*/true));
    value = Sequence(sequence->dtype(), std::move(items));
    return OkStatus();
  }
  const Tensor* tensor = value.tensor();
  if (tensor == nullptr) return OkStatus();
  const bool is_remote = tensor->storage()->device != nullptr;
  // An input, a constant or another output may hold this memory too.
  const bool is_own = !always_copy && tensor->storage().use_count() == 1 && tensor->is_dense();
  if (is_remote ? keep_on_device : is_own) return OkStatus();
  FERRITE_ASSIGN(value, is_remote ? OnHost(*tensor) : tensor->Clone());
  return OkStatus();
}

}  // namespace

StatusOr<Value> HostCopy(const Value& value, bool keep_on_device) {
  Value copy = value;
  FERRITE_TRY(Release(copy, keep_on_device, /*always_copy=*/true));
  return copy;
}

struct Engine::State {
  static constexpr size_t kMaxOpened = 8;
  using Opening = std::pair<std::vector<ValueId>, Arrangements>;

  State(const Model& model, EngineOptions options)
      : graph(model.graph),
        policies(DeclaredPolicies(model)),
        initializers(model.initializer_values),
        resources(std::move(options)),
        main(graph, policies, resources) {}

  // The graph in which `replaced` are inputs. The others stay constants, and so are still folded.
  std::shared_ptr<Executable> Opened(const std::vector<ValueId>& replaced,
                                     const Arrangements& arrangements) {
    const std::lock_guard lock(mutex);
    const Opening key = {replaced, arrangements};
    if (opened.size() == kMaxOpened && !opened.contains(key)) opened.clear();
    std::shared_ptr<Executable>& executable = opened[key];
    if (executable != nullptr) return executable;
    std::vector<passes::InputPolicy> stored = policies;
    for (const auto& [k, arrangement] : arrangements.inputs) {
      stored[k] = {};
      if (!arrangement.only_orders() || policies[k].axis_names.empty()) continue;
      for (const int axis : arrangement.order) {
        stored[k].axis_names.push_back(policies[k].axis_names[axis]);
      }
    }
    const size_t first_lengths = stored.size() + replaced.size();
    for (const SharedCache& cache : arrangements.caches) {
      auto& names = stored[cache.input].axis_names;
      names.resize(std::max<size_t>(names.size(), cache.axis + 1));
      const std::string past = std::exchange(names[cache.axis], std::nullopt).value_or("");
      stored.resize(std::max(stored.size(), first_lengths + cache.lengths + 1),
                    {{std::nullopt, past, ""}});
    }
    return executable =
               std::make_shared<Executable>(std::make_shared<const Graph>(Arranged(
                                                OpenConstants(*graph, replaced), arrangements)),
                                            std::move(stored), resources);
  }

  const std::shared_ptr<const Graph> graph;
  const std::vector<passes::InputPolicy> policies;
  const std::vector<ValueId> initializers;
  Resources resources;
  Executable main;
  std::mutex mutex;
  std::map<Opening, std::shared_ptr<Executable>> opened;
};

Engine::Engine(const Model& model, EngineOptions options)
    : state_(std::make_unique<State>(model, std::move(options))) {}

Engine::~Engine() = default;

StatusOr<Report> Engine::Prepare(std::span<const Value> inputs, ProgressMeter meter) {
  std::vector<int64_t> symbols;
  FERRITE_ASSIGN(const auto variant, state_->main.VariantFor(inputs, symbols, meter));
  Report report = variant->Describe(symbols);
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Tensor* tensor = inputs[k].tensor();
    report.inputs.push_back(tensor != nullptr
                                ? variant->CrossingAt(static_cast<int>(k), tensor->type(), symbols)
                                : Report::Crossing());
  }
  report.outputs.resize(state_->graph->outputs.size());
  return report;
}

StatusOr<Values> Engine::Run(Values inputs, const RunControl& control,
                             const std::vector<bool>& keep_on_device,
                             const Arrangements& arrangements, std::span<const Tensor> bound) {
  std::vector<ValueId> replaced;
  // A run with shared caches replaces nothing.
  for (size_t k = state_->policies.size(); k < inputs.size() && arrangements.caches.empty(); ++k) {
    if (inputs[k].defined()) replaced.push_back(state_->initializers[k - state_->policies.size()]);
  }
  std::erase_if(inputs, [](const Value& input) { return !input.defined(); });
  const std::shared_ptr<Executable> opened =
      replaced.empty() && arrangements.empty() ? nullptr : state_->Opened(replaced, arrangements);
  // These live on, so that an output which is one of the inputs is seen to be shared.
  absl::InlinedVector<std::shared_ptr<Storage>, 8> borrowed;
  for (const Value& input : inputs) {
    if (const Tensor* tensor = input.tensor()) borrowed.push_back(tensor->storage());
  }
  const std::vector<Tensor> targets = DirectTargets(bound, inputs);
  FERRITE_ASSIGN(Values outputs,
                 (opened ? *opened : state_->main).Run(std::move(inputs), control, targets));
  // These come first, since filling an output may write over an input that is among them.
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (k < bound.size() && IsImported(bound[k])) continue;
    const bool keep = k < keep_on_device.size() && keep_on_device[k];
    if (keep) FERRITE_TRY(Detach(outputs[k], state_->resources));
    FERRITE_TRY(Release(outputs[k], keep, /*always_copy=*/false));
  }
  FERRITE_TRY(FillImported(bound, outputs, state_->resources));
  return outputs;
}

Status Engine::Restore(plan::Plan& plan) {
  FERRITE_ASSIGN(SavedVariants saved, ReadVariants(plan.compiled.variants, plan.tables));
  state_->main.Restore(std::move(saved));
  return OkStatus();
}

Status Engine::Save(plan::Plan plan, const std::function<Status(plan::Plan)>& write) {
  const std::lock_guard compiling(state_->resources.compile_mutex);
  plan.compiled.variants = WriteVariants(state_->main.Save(), plan.tables);
  for (const auto& device : state_->resources.options.devices) {
    FERRITE_ASSIGN(plan.compiled.blobs.emplace_back(), device->SaveBlob());
  }
  return write(std::move(plan));
}

StatusOr<Tensor> Engine::Upload(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return tensor.Clone();
  const Resources& resources = state_->resources;
  FERRITE_ASSIGN(Tensor moved, resources.OnDevice(*resources.options.devices.front(), tensor));
  if (moved.storage() == tensor.storage() && moved.storage()->device == nullptr)
    return moved.Clone();
  return IsImported(moved) ? CopyImported(moved, resources) : moved;
}

void Engine::Trim() {
  state_->main.Trim();
  const std::lock_guard lock(state_->mutex);
  for (const auto& [opening, executable] : state_->opened) {
    if (executable != nullptr) executable->Trim();
  }
  state_->resources.pool->Trim();
}

uint64_t Engine::compilation_count() const { return state_->resources.compilations; }

}  // namespace ferrite::exec
