#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "providers/gpu/backend.h"

// Small kernels that find out what no API reports truthfully.
namespace ferrite::gpu {

// Whether a device that offers float64 builds pipelines with it, and computes at full precision.
StatusOr<bool> ProbeFloat64(std::unique_ptr<Backend> backend);

// Whether the driver leaves float32 arithmetic as written: neither reassociated nor fused.
StatusOr<bool> ProbeFloatOrder(std::unique_ptr<Backend> backend);

// Whether the driver runs a long loop to its end. If not, the device `cuts_long_loops`. Fails for a
// driver that stops one in a way that GuardLoops does not notice.
StatusOr<bool> ProbeLongLoops(std::unique_ptr<Backend> backend);

// One device's answer to one probe. Thread-safe.
class Verdict {
 public:
  using Probe = StatusOr<bool> (*)(std::unique_ptr<Backend>);
  using Opener = std::function<StatusOr<std::unique_ptr<Backend>>()>;

  // Runs the probe, unless it has answered before.
  StatusOr<bool> Get(Probe probe, const Opener& open);

 private:
  std::mutex mutex_;
  std::optional<bool> answer_;
};

// One device's answers to the probes that every graphics API needs. Thread-safe.
class CapabilityProbes {
 public:
  // Corrects what `device` claims. `real_class` is its class whatever a session's options say.
  Status Correct(Capabilities& device, DeviceClass real_class, const Verdict::Opener& open);

 private:
  Verdict float64_;
  Verdict long_loops_;
};

}  // namespace ferrite::gpu
