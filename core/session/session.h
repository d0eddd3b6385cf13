#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/exec/engine.h"
#include "core/graph/model.h"
#include "core/session/devices.h"
#include "core/session/environment.h"
#include "core/session/options.h"
#include "core/session/plan_cache.h"
#include "core/session/ports.h"
#include "core/session/thread_team.h"
#include "core/session/watcher.h"

namespace ferrite {

struct RunOptions {
  Watcher watcher;
  // When set, receives each step that ran, in order.
  std::vector<exec::StepTime>* profile = nullptr;
  // The outputs, by their positions in the graph, that stay on the device that made them.
  std::vector<bool> keep_on_device;
  // The inputs that are given as stored tensors, and the outputs that are wanted so.
  Arrangements arrangements;
  // Empty, or for each output the tensor that it is bound to, if any. The result is that very
  // tensor if it is an imported one of the right type and shape, or a cache that has been appended
  // to in place.
  std::vector<Tensor> bound;
};

struct Counters {
  uint64_t graph_compilations = 0;
  uint64_t device_compilations = 0;  // Pieces of machine code or pipelines.
  uint64_t uploaded_bytes = 0;
  uint64_t downloaded_bytes = 0;
  // Sums of each ferrite_device_counters.
  uint64_t device_allocations = 0;
  uint64_t device_recordings = 0;
  uint64_t device_submissions = 0;
  uint64_t device_waits = 0;
};

// A model with its devices and threads. Every function may be called from any thread.
class Session {
 public:
  // These two compile at once when every input's shape is fixed, and otherwise in the first run.
  static StatusOr<std::unique_ptr<Session>> Open(
      const std::shared_ptr<const Environment>& environment, const Source& source,
      const SessionOptions& options, const Watcher& watcher = {});
  static StatusOr<std::unique_ptr<Session>> Create(
      const std::shared_ptr<const Environment>& environment, Model model,
      const SessionOptions& options);
  ~Session();

  // Writes a plan with all that has been compiled so far.
  Status Save(const std::string& path);

  // Frees the memory that is kept for later runs.
  void Trim() { engine_.Trim(); }

  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }
  // Those that a run may replace.
  const Ports& initializers() const { return initializers_; }
  const Model& model() const { return model_; }
  Counters counters() const;

  // `inputs` has a value for each input, and then perhaps for each of `initializers()`. Only those
  // and optionals may be undefined. Tensors are on a device, or on the host with any strides. The
  // results are in the graph's order, and are as Engine::Run gives them.
  StatusOr<Values> Run(Values inputs, const RunOptions& options);
  // `tensor` in the memory of the session's first device.
  StatusOr<Tensor> Upload(const Tensor& tensor) { return engine_.Upload(tensor); }

  // These two are for a session on the application's device, whose provider defines `buffer` and
  // `sync`. The second waits, calls `run` unless that failed, and always signals.
  StatusOr<Tensor> Import(const void* buffer, DType dtype, std::vector<int64_t> shape);
  StatusOr<Values> RunOrdered(const void* sync, const Watcher& watcher,
                              absl::FunctionRef<StatusOr<Values>()> run);

  // Compiles for one shape of each input, and tells how that will run. A sequence or a map needs no
  // shape, and an optional is taken to be present.
  StatusOr<exec::Report> Prepare(std::span<const std::vector<int64_t>> shapes,
                                 ProgressMeter meter = {});
  // Fails unless every input's shape is fixed.
  StatusOr<std::vector<std::vector<int64_t>>> FixedShapes() const;

 private:
  // `sized` is `model` with the sizes that the options fix.
  Session(Model model, const Model& sized, std::string fingerprint,
          std::shared_ptr<ThreadTeam> team, const exec::EngineOptions& options);

  // The plan's compiled part is used unless its fingerprint is empty.
  static StatusOr<std::unique_ptr<Session>> Start(
      const std::shared_ptr<const Environment>& environment, plan::Plan plan,
      std::span<const plugin::Description> choices, std::string fingerprint,
      const SessionOptions& options, ProgressMeter meter);
  Status SaveWith(const std::function<Status(plan::Plan)>& write);
  // Writes the cache's entry, if something has been compiled since it was last written.
  void UpdateCache();
  Status Admit(Values& inputs, const Arrangements& arrangements) const;
  Status CheckImported(const Values& inputs, std::span<const Tensor> bound) const;
  std::span<const Tensor> SharableOutputs(const Values& inputs, const RunOptions& options) const;

  const Model model_;
  const std::string fingerprint_;
  Ports inputs_;
  Ports outputs_;
  Ports initializers_;
  std::shared_ptr<ThreadTeam> team_;
  std::vector<std::shared_ptr<plugin::Device>> devices_;
  const bool has_fixed_caches_;
  exec::Engine engine_;
  std::optional<CacheEntry> cache_;
  std::atomic<uint64_t> cached_compilations_ = 0;
  std::atomic<bool> has_run_ = false;
};

}  // namespace ferrite
