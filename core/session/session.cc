#include "core/session/session.h"

#include <algorithm>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "core/base/path.h"
#include "core/exec/imported.h"
#include "core/session/extra_outputs.h"
#include "core/session/shared_caches.h"

namespace ferrite {
namespace {

// Raise this when the compiled part changes its layout or its meaning within one version.
constexpr int kCompiledRevision = 3;

// What a compiled part is valid for.
std::string FingerprintOf(std::span<const plugin::Description> choices,
                          const SessionOptions& options) {
  std::string text = absl::StrCat("ferrite ", FERRITE_VERSION, " ", kCompiledRevision, "\n");
  for (const plugin::Description& choice : choices) {
    absl::StrAppend(&text, choice.table.name, " ", choice.info.fingerprint, "\n");
  }
  return text + options.CompilingText();
}

// A provider knows only that it was told to stop, and not that the deadline had passed.
Status WithCause(const Status& failure, const Watcher& watcher) {
  if (absl::IsCancelled(failure)) FERRITE_TRY(watcher.Interruption("run"));
  return failure;
}

// Checks the shapes that Arranged has added after the results, and drops them.
Status CheckArrangedShapes(const Ports& outputs, const Arrangements& arrangements,
                           Values& results) {
  size_t next = outputs.all().size();
  for (const auto& [k, arrangement] : arrangements.outputs) {
    const std::vector<int64_t> shape = results[next++].tensor()->ToInts();
    if (arrangement.only_orders() || shape == arrangement.LogicalShape({})) continue;
    return Invalid("output '", outputs.all()[k].name, "': the result has the shape [",
                   absl::StrJoin(shape, ","), "], but the bound tensor has [",
                   absl::StrJoin(arrangement.LogicalShape({}), ","), "]");
  }
  results.resize(outputs.all().size());
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<Session>> Session::Open(
    const std::shared_ptr<const Environment>& environment, const Source& source,
    const SessionOptions& options, const Watcher& watcher) {
  constexpr double kReadingShare = 0.5;
  const ProgressMeter::Listener listener = watcher.Listen("load");
  const ProgressMeter meter(&listener);
  const ProgressMeter reading = meter.Part("reading the model", 0, kReadingShare);
  FERRITE_TRY(reading.Reach(0));
  FERRITE_ASSIGN(const bool is_plan, source.IsPlan());
  FERRITE_ASSIGN(const std::vector<plugin::Description> choices,
                 ChooseDevices(*environment, options));
  const std::string fingerprint = FingerprintOf(choices, options);
  std::optional<CacheEntry> cache;
  std::optional<plan::Plan> plan;
  if (!options.cache_dir.empty() && !(is_plan && (options.trust_plan || options.verify_plan))) {
    FERRITE_ASSIGN(cache, CacheEntry::For(source, fingerprint, options, environment));
    plan = cache->Read(source, options);
  }
  const bool trusted = plan || options.trust_plan;
  if (!plan) {
    FERRITE_ASSIGN(plan, source.Read(options, reading));
    if (cache && !cache->IsStillFor(source)) cache.reset();
  }
  if (is_plan && trusted && plan->compiled.fingerprint != fingerprint) {
    environment->Log(Severity::kInfo,
                     "the plan was made for other devices, options or versions, and is rebuilt");
  }
  if (!trusted || plan->compiled.fingerprint != fingerprint) plan->compiled = {};
  FERRITE_ASSIGN(std::unique_ptr<Session> session,
                 Start(environment, *std::move(plan), choices, fingerprint, options,
                       meter.Part("starting", kReadingShare, 0.99)));
  session->cache_ = std::move(cache);
  session->UpdateCache();
  FERRITE_TRY(meter.Part("ready", 1, 1).Reach(1));
  return session;
}

StatusOr<std::unique_ptr<Session>> Session::Create(
    const std::shared_ptr<const Environment>& environment, Model model,
    const SessionOptions& options) {
  FERRITE_ASSIGN(const std::vector<plugin::Description> choices,
                 ChooseDevices(*environment, options));
  return Start(environment, {std::move(model)}, choices, FingerprintOf(choices, options), options,
               {});
}

StatusOr<std::unique_ptr<Session>> Session::Start(
    const std::shared_ptr<const Environment>& environment, plan::Plan plan,
    std::span<const plugin::Description> choices, std::string fingerprint,
    const SessionOptions& options, ProgressMeter meter) {
  FERRITE_TRY(meter.Reach(0));
  FERRITE_TRY(exec::CheckCustomOperators(*plan.model.graph, options.custom_operators));
  FERRITE_TRY(AddExtraOutputs(options, plan.model));
  Model sized = plan.model;
  FERRITE_TRY(FixSizes(options, sized));
  auto team = std::make_shared<ThreadTeam>(options.threads > 0 ? options.threads
                                                               : ThreadTeam::DefaultSize());
  exec::EngineOptions engine;
  FERRITE_ASSIGN(engine.wishes, ResolveWishes(options, choices, *sized.graph));
  FERRITE_ASSIGN(engine.devices,
                 OpenDevices(environment, options, choices, plan.compiled.blobs, team));
  engine.weigh_copies = options.weigh_copies;
  engine.optimise = options.optimise;
  engine.numerics = options.numerics;
  engine.custom_operators = options.custom_operators;
  engine.seed = options.seed ? *options.seed : std::random_device()();
  engine.memory_budget = options.Budget();

  std::unique_ptr<Session> session(
      new Session(std::move(plan.model), sized, std::move(fingerprint), std::move(team), engine));
  if (!plan.compiled.fingerprint.empty()) FERRITE_TRY(session->engine_.Restore(plan));
  if (const auto shapes = session->FixedShapes(); shapes.ok()) {
    FERRITE_TRY(session->Prepare(*shapes, meter).status());
  }
  return session;
}

Session::Session(Model model, const Model& sized, std::string fingerprint,
                 std::shared_ptr<ThreadTeam> team, const exec::EngineOptions& options)
    : model_(std::move(model)),
      fingerprint_(std::move(fingerprint)),
      inputs_("input", sized.inputs),
      outputs_("output", sized.outputs),
      initializers_("initializer", sized.initializers),
      team_(std::move(team)),
      devices_(options.devices),
      has_fixed_caches_(std::ranges::count(model_.graph->nodes, "com.microsoft.GroupQueryAttention",
                                           &Node::op) != 0),
      engine_(sized, options) {}

Session::~Session() { UpdateCache(); }

Status Session::Save(const std::string& path) {
  return SaveWith(
      [&](plan::Plan plan) { return plan::WritePlan(std::move(plan), PathFromUtf8(path)); });
}

Status Session::SaveWith(const std::function<Status(plan::Plan)>& write) {
  return engine_.Save({model_, plan::Tables::Of(model_), {fingerprint_}}, write);
}

void Session::UpdateCache() {
  const uint64_t compilations = engine_.compilation_count();
  if (!cache_ || cached_compilations_.exchange(compilations) == compilations) return;
  try {
    cache_->Warn(SaveWith([&](plan::Plan plan) { return cache_->Write(std::move(plan)); }));
  } catch (const std::exception&) {
    // Only a lack of memory throws, and the session works without its entry.
  }
}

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

Status Session::Admit(Values& inputs, const Arrangements& arrangements) const {
  const size_t count = inputs_.all().size();
  inputs.resize(std::max(inputs.size(), count));
  // A past with gaps would be copied.
  for (const SharedCache& cache : arrangements.caches) {
    const Tensor& past = *inputs[cache.input].tensor();
    inputs[cache.input] = exec::ShapeOnly(past.dtype(), past.shape());
  }
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (k >= count && !inputs[k].defined()) continue;
    const Port& port = k < count ? inputs_.all()[k] : initializers_.all()[k - count];
    const auto arranged = arrangements.inputs.find(k);
    if (arranged == arrangements.inputs.end()) {
      FERRITE_TRY(AdmitInput(port, inputs[k]));
      continue;
    }
    const Tensor stored = *inputs[k].tensor();
    Value logical = exec::ShapeOnly(stored.dtype(), arranged->second.LogicalShape(stored.shape()));
    FERRITE_TRY(AdmitInput(port, logical));
    FERRITE_ASSIGN(inputs[k], stored.Dense());
  }
  return OkStatus();
}

Status Session::CheckImported(const Values& inputs, std::span<const Tensor> bound) const {
  const auto is_foreign = [&](const Tensor* tensor) {
    return tensor != nullptr && exec::IsImported(*tensor) &&
           tensor->storage()->device != devices_.front().get();
  };
  constexpr char kForeign[] = "' was imported by another session; import its buffer into this one";
  for (size_t k = 0; k < inputs_.all().size(); ++k) {
    if (is_foreign(inputs[k].tensor()))
      return Invalid("the tensor for input '", inputs_.all()[k].name, kForeign);
  }
  for (size_t k = 0; k < bound.size(); ++k) {
    if (!exec::IsImported(bound[k])) continue;
    const std::string& name = outputs_.all()[k].name;
    if (is_foreign(&bound[k])) return Invalid("the tensor for output '", name, kForeign);
    for (size_t earlier = 0; earlier < k; ++earlier) {
      if (!exec::ShareImportedBytes(bound[earlier], bound[k])) continue;
      return Invalid("outputs '", outputs_.all()[earlier].name, "' and '", name,
                     "' are bound to the same bytes of a buffer");
    }
  }
  return OkStatus();
}

std::span<const Tensor> Session::SharableOutputs(const Values& inputs,
                                                 const RunOptions& options) const {
  const auto is_remote = [](const auto& device) { return device->memory_space() != nullptr; };
  if (!options.arrangements.empty() || inputs.size() > inputs_.all().size() ||
      std::ranges::any_of(devices_, is_remote)) {
    return {};
  }
  return options.bound;
}

StatusOr<Values> Session::Run(Values inputs, const RunOptions& options) {
  const SharedCaches caches(inputs, SharableOutputs(inputs, options), has_fixed_caches_);
  Arrangements arrangements = options.arrangements;
  arrangements.caches = caches.all();
  FERRITE_TRY(Admit(inputs, arrangements));
  FERRITE_TRY(CheckImported(inputs, options.bound));
  caches.Substitute(inputs);
  const Watcher& watcher = options.watcher;
  FERRITE_TRY(watcher.Interruption("run"));

  exec::RunControl control = {.profile = options.profile};
  ProgressMeter::Listener listener;
  if (watcher.can_interrupt() || watcher.progress) {
    listener = watcher.Listen("run");
    control.compiling = ProgressMeter(&listener);
    control.cancelled = [&watcher] { return !watcher.Interruption("run").ok(); };
  }
  StatusOr<Values> results = [&] {
    const ThreadTeam::Shift shift(*team_);
    return engine_.Run(std::move(inputs), control, options.keep_on_device, arrangements,
                       options.bound);
  }();
  if (!results.ok()) return WithCause(results.status(), watcher);
  FERRITE_TRY(CheckArrangedShapes(outputs_, options.arrangements, *results));
  caches.Redeem(options.bound, *results);
  // An application may never release its session. Later variants are less worth a run's time.
  if (cache_ && !has_run_.exchange(true)) UpdateCache();
  return results;
}

StatusOr<Tensor> Session::Import(const void* buffer, DType dtype, std::vector<int64_t> shape) {
  if (dtype == DType::kString) return Invalid("strings cannot lie in a device's buffer");
  FERRITE_ASSIGN(const size_t bytes, CheckedByteSize(dtype, shape));
  FERRITE_ASSIGN(std::shared_ptr<Storage> storage, devices_.front()->Import(buffer, bytes));
  return Tensor(dtype, std::move(shape), std::move(storage));
}

StatusOr<Values> Session::RunOrdered(const void* sync, const Watcher& watcher,
                                     absl::FunctionRef<StatusOr<Values>()> run) {
  const plugin::Device& device = *devices_.front();
  absl::Cleanup on_exception = [&] { device.EndRun(sync).IgnoreError(); };
  const Status began = device.BeginRun(sync, [&] { return !watcher.Interruption("run").ok(); });
  StatusOr<Values> results = began.ok() ? run() : WithCause(began, watcher);
  std::move(on_exception).Cancel();
  const Status ended = device.EndRun(sync);
  if (results.ok() && !ended.ok()) return ended;
  return results;
}

StatusOr<exec::Report> Session::Prepare(std::span<const std::vector<int64_t>> shapes,
                                        ProgressMeter meter) {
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
  return engine_.Prepare(samples, meter);
}

StatusOr<std::vector<std::vector<int64_t>>> Session::FixedShapes() const {
  std::vector<std::vector<int64_t>> shapes;
  for (const Port& port : inputs_.all()) {
    FERRITE_ASSIGN(shapes.emplace_back(), FixedShape(port));
  }
  return shapes;
}

}  // namespace ferrite
