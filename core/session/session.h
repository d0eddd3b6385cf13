#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/exec/engine.h"
#include "core/graph/model.h"
#include "core/session/environment.h"
#include "core/session/options.h"
#include "core/session/ports.h"
#include "core/session/thread_team.h"

namespace ferrite {

struct RunOptions {
  const std::atomic<bool>* cancelled = nullptr;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  // When set, receives each step that ran, in order.
  std::vector<exec::StepTime>* profile = nullptr;
  // The outputs, by their positions in the graph, that stay on the device that made them.
  std::vector<bool> keep_on_device;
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
  using Metadata = std::vector<std::pair<std::string, std::string>>;

  // Compiles at once when every input's shape is fixed, and otherwise in the first run.
  static StatusOr<std::unique_ptr<Session>> Create(
      const std::shared_ptr<const Environment>& environment, Model model,
      const SessionOptions& options);

  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }
  // Those that a run may replace.
  const Ports& initializers() const { return initializers_; }
  const Metadata& metadata() const { return metadata_; }
  Counters counters() const;

  // `inputs` has a value for each input, and then perhaps for each of `initializers()`. Only those
  // and optionals may be undefined. Tensors are on a device, or on the host with any strides. The
  // results are in the graph's order, and are as Engine::Run gives them.
  StatusOr<Values> Run(Values inputs, const RunOptions& options);
  // `tensor` in the memory of the session's first device.
  StatusOr<Tensor> Upload(const Tensor& tensor) { return engine_.Upload(tensor); }

  // Compiles for one shape of each input, and tells how that will run. A sequence or a map needs no
  // shape, and an optional is taken to be present.
  StatusOr<exec::Report> Prepare(std::span<const std::vector<int64_t>> shapes);
  // Fails unless every input's shape is fixed.
  StatusOr<std::vector<std::vector<int64_t>>> FixedShapes() const;

 private:
  Session(const Model& model, std::shared_ptr<ThreadTeam> team, const exec::EngineOptions& options);

  Ports inputs_;
  Ports outputs_;
  Ports initializers_;
  Metadata metadata_;
  std::shared_ptr<ThreadTeam> team_;
  std::vector<std::shared_ptr<plugin::Device>> devices_;
  exec::Engine engine_;
};

}  // namespace ferrite
