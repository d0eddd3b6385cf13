#include "core/session/session.h"

#include <random>

#include "core/session/devices.h"

namespace ferrite {
namespace {

// Succeeds while the run may go on.
Status Interruption(const RunOptions& options) {
  if (options.cancelled != nullptr && options.cancelled->load(std::memory_order_relaxed)) {
    return absl::CancelledError("the run was cancelled");
  }
  if (options.deadline && std::chrono::steady_clock::now() >= *options.deadline) {
    return absl::DeadlineExceededError("the run passed its deadline");
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<Session>> Session::Create(
    const std::shared_ptr<const Environment>& environment, Model model,
    const SessionOptions& options) {
  FERRITE_TRY(FixSizes(options, model));
  auto team = std::make_shared<ThreadTeam>(options.threads > 0 ? options.threads
                                                               : ThreadTeam::DefaultSize());
  exec::EngineOptions engine;
  FERRITE_ASSIGN(engine.devices, OpenDevices(environment, options, team));
  FERRITE_TRY(CheckExclusions(options, engine.devices));
  engine.excluded = options.excluded;
  engine.optimise = options.optimise;
  engine.seed = options.seed ? *options.seed : std::random_device()();
  engine.memory_budget = options.memory_budget.value_or(DefaultMemoryBudget());

  std::unique_ptr<Session> session(new Session(model, std::move(team), engine));
  // The engine alone decides how long the weights live in the form that the file gave them.
  model = {};
  if (const auto shapes = session->FixedShapes(); shapes.ok()) {
    FERRITE_TRY(session->Prepare(*shapes).status());
  }
  return session;
}

Session::Session(const Model& model, std::shared_ptr<ThreadTeam> team,
                 const exec::EngineOptions& options)
    : inputs_("input", model.inputs),
      outputs_("output", model.outputs),
      initializers_("initializer", model.initializers),
      metadata_(model.metadata),
      team_(std::move(team)),
      devices_(options.devices),
      engine_(model, options) {}

Counters Session::counters() const {
  Counters counters = {.graph_compilations = engine_.compilation_count()};
  for (const auto& device : devices_) {
    counters.device_compilations += device->compiled_count();
    counters.uploaded_bytes += device->uploaded_bytes();
    counters.downloaded_bytes += device->downloaded_bytes();
    const ferrite_device_counters own = device->counters();
    counters.device_allocations += own.allocations;
    counters.device_recordings += own.recordings;
    counters.device_submissions += own.submissions;
    counters.device_waits += own.waits;
  }
  return counters;
}

StatusOr<Values> Session::Run(Values inputs, const RunOptions& options) {
  const size_t count = inputs_.all().size();
  inputs.resize(std::max(inputs.size(), count));
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (k >= count && !inputs[k].defined()) continue;
    const Port& port = k < count ? inputs_.all()[k] : initializers_.all()[k - count];
    FERRITE_TRY(AdmitInput(port, inputs[k]));
  }
  FERRITE_TRY(Interruption(options));

  exec::RunControl control = {.profile = options.profile};
  if (options.cancelled != nullptr || options.deadline) {
    control.cancelled = [&options] { return !Interruption(options).ok(); };
  }
  const ThreadTeam::Shift shift(*team_);
  StatusOr<Values> results = engine_.Run(std::move(inputs), control, options.keep_on_device);
  if (absl::IsCancelled(results.status())) FERRITE_TRY(Interruption(options));
  return results;
}

StatusOr<exec::Report> Session::Prepare(std::span<const std::vector<int64_t>> shapes) {
  if (shapes.size() != inputs_.all().size()) {
    return Invalid("the model has ", inputs_.all().size(), " inputs, and ", shapes.size(),
                   " shapes were given");
  }
  Values samples;
  for (size_t k = 0; k < shapes.size(); ++k) {
    const Port& port = Present(inputs_.all()[k]);
    if (port.kind != ValueKind::kTensor) {
      samples.push_back(EmptyContainer(port));
      continue;
    }
    FERRITE_TRY(CheckShape(inputs_.all()[k], shapes[k]));
    FERRITE_TRY(Within(absl::StrCat("input '", inputs_.all()[k].name, "'"),
                       CheckedByteSize(port.dtype, shapes[k]).status()));
    samples.emplace_back(exec::ShapeOnly(port.dtype, shapes[k]));
  }
  const ThreadTeam::Shift shift(*team_);
  return engine_.Prepare(samples);
}

StatusOr<std::vector<std::vector<int64_t>>> Session::FixedShapes() const {
  std::vector<std::vector<int64_t>> shapes;
  for (const Port& port : inputs_.all()) {
    FERRITE_ASSIGN(shapes.emplace_back(), FixedShape(port));
  }
  return shapes;
}

}  // namespace ferrite
