#include "core/exec/loaded_region.h"

#include <algorithm>

#include "absl/strings/str_replace.h"

namespace ferrite::exec {

// What one run changes. The sizes stay valid for as long as the symbols repeat.
struct LoadedRegion::RunState {
  std::unique_ptr<plugin::Context> context;
  bool sized = false;
  std::vector<int64_t> symbols;  // Followed by the arena's offsets.
  std::vector<int64_t> sizes;
  std::vector<std::vector<int64_t>> output_shapes;
  size_t arena_bytes = 0;
  std::shared_ptr<Storage> small_arena;
  std::vector<void*> buffers;
};

namespace {

// Up to here, an arena is kept from run to run, which spares a small model two visits to the pool.
constexpr size_t kSmallArenaBytes = 4096;

void* Handle(const Tensor& tensor) {
  return tensor.storage()->device == nullptr ? tensor.data() : tensor.storage()->data;
}

}  // namespace

LoadedRegion::LoadedRegion(std::shared_ptr<const plan::WrittenRegion> region,
                           plugin::Device& device, const Resources& resources)
    : region_(std::move(region)), device_(device), resources_(resources) {}

LoadedRegion::~LoadedRegion() = default;

StatusOr<std::unique_ptr<LoadedRegion>> LoadedRegion::Load(
    std::shared_ptr<const plan::WrittenRegion> region, plugin::Device& device, Resources& resources,
    ProgressMeter meter) {
  FERRITE_TRY(meter.Reach(0));
  const std::vector<plan::Weight>& weights = region->weights;
  std::unique_ptr<LoadedRegion> loaded(new LoadedRegion(std::move(region), device, resources));
  FERRITE_ASSIGN(loaded->program_, device.Compile(loaded->region_->program));
  loaded->weights_.resize(weights.size());
  const ProgressMeter packing = meter.Part("preparing weights", 0.3, 1);
  size_t done = 0;
  // Packing may let go of the plain elements, so those who need them come first.
  for (const bool packed : {false, true}) {
    for (size_t k = 0; k < weights.size(); ++k) {
      if (weights[k].packing.has_value() != packed) continue;
      FERRITE_TRY(packing.Reach(done++, weights.size()));
      FERRITE_ASSIGN(loaded->weights_[k], resources.weights.Load(device, weights[k]));
    }
  }
  return loaded;
}

Status LoadedRegion::Run(std::span<const int64_t> symbols, std::span<Value> frame,
                         std::span<const int> inputs, std::span<const int> outputs,
                         const RunControl& control, std::span<const Tensor> homes) const {
  FERRITE_ASSIGN(std::unique_ptr<RunState> state, BorrowState());
  Resize(*state, symbols);
  std::shared_ptr<Storage> arena = std::move(state->small_arena);
  if (arena == nullptr || arena->size < state->arena_bytes) {
    arena.reset();
    FERRITE_ASSIGN(arena, resources_.pool->Acquire(device_, state->arena_bytes));
  }
  state->buffers[plan::WrittenRegion::kArena] = arena->data;
  std::vector<Tensor> held;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Tensor* input = frame[inputs[k]].tensor();
    if (!IsReadyFor(device_, *input)) {
      FERRITE_ASSIGN(held.emplace_back(), resources_.OnDevice(device_, *input));
      input = &held.back();
    }
    state->buffers[plan::WrittenRegion::kFirstInput + k] = Handle(*input);
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    const DType dtype = region_->outputs[k].dtype;
    const std::vector<int64_t>& shape = state->output_shapes[k];
    Tensor output = outputs[k] >= 0 && !homes.empty() ? homes[outputs[k]] : Tensor();
    if (!output.defined() || !IsReadyFor(device_, output) || output.dtype() != dtype ||
        output.shape() != shape) {
      FERRITE_ASSIGN(output, resources_.NewTensor(device_, dtype, shape));
    }
    state->buffers[region_->first_output() + k] = Handle(output);
    if (outputs[k] >= 0) {
      frame[outputs[k]] = std::move(output);
    } else {
      held.push_back(std::move(output));
    }
  }
  // A context whose run failed is dropped, so no failure can reach the next run.
  FERRITE_TRY(Submit(*state, control));
  if (arena->size <= kSmallArenaBytes) state->small_arena = std::move(arena);
  const std::lock_guard lock(mutex_);
  idle_states_.push_back(std::move(state));
  return OkStatus();
}

void LoadedRegion::Trim() const {
  const std::lock_guard lock(mutex_);
  idle_states_.clear();
}

StatusOr<std::unique_ptr<LoadedRegion::RunState>> LoadedRegion::BorrowState() const {
  if (const std::lock_guard lock(mutex_); !idle_states_.empty()) {
    std::unique_ptr<RunState> state = std::move(idle_states_.back());
    idle_states_.pop_back();
    return state;
  }
  auto state = std::make_unique<RunState>();
  FERRITE_ASSIGN(state->context, program_->NewContext());
  state->output_shapes.resize(region_->outputs.size());
  state->buffers.resize(region_->first_weight());
  for (const LoadedWeight& weight : weights_) state->buffers.push_back(weight.handle);
  return state;
}

void LoadedRegion::Resize(RunState& state, std::span<const int64_t> symbols) const {
  if (state.sized && std::equal(symbols.begin(), symbols.end(), state.symbols.begin())) return;
  state.sized = true;
  state.symbols.assign(symbols.begin(), symbols.end());
  state.arena_bytes = static_cast<size_t>(region_->arena.Place(state.symbols));
  state.sizes = Evaluate(region_->sizes, state.symbols);
  for (size_t k = 0; k < region_->outputs.size(); ++k) {
    state.output_shapes[k] = Evaluate(region_->outputs[k].shape, state.symbols);
  }
}

Status LoadedRegion::Submit(RunState& state, const RunControl& control) const {
  const auto cancelled = [](void* closure) -> int32_t {
    const std::function<bool()>& poll = static_cast<const RunControl*>(closure)->cancelled;
    return poll && poll() ? 1 : 0;
  };
  const ferrite_submission submission = {sizeof(ferrite_submission),
                                         state.sizes.data(),
                                         state.buffers.data(),
                                         cancelled,
                                         const_cast<RunControl*>(&control),
                                         control.profile != nullptr ? 1 : 0};
  FERRITE_ASSIGN(const ferrite_fault fault, state.context->Run(submission));
  if (fault.step >= 0) {
    if (static_cast<size_t>(fault.step) >= region_->steps.size()) {
      return Internal("provider '", device_.provider_name(), "' blamed a step that does not exist");
    }
    return FaultError(region_->steps[fault.step], {fault.check, fault.value}, state.symbols);
  }
  if (control.profile == nullptr) return OkStatus();
  const std::vector<uint64_t> times = state.context->StepNanoseconds(region_->steps.size());
  for (size_t k = 0; k < times.size(); ++k) {
    control.profile->push_back({region_->steps[k].name, device_.provider_name(), times[k]});
  }
  return OkStatus();
}

Status FaultError(const plan::StepLabel& step, const kernel::Fault& fault,
                  std::span<const int64_t> symbols) {
  if (static_cast<size_t>(fault.check) >= step.checks.size()) {
    return Internal("step ", step.name, " reported a check that it does not have");
  }
  const plan::Check& check = step.checks[fault.check];
  return Invalid(check.where,
                 absl::StrReplaceAll(check.message,
                                     {{"{value}", absl::StrCat(fault.value)},
                                      {"{limit}", absl::StrCat(check.limit.Evaluate(symbols))}}));
}

}  // namespace ferrite::exec
