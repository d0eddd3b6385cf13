#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>

#include "core/base/progress.h"
#include "core/base/status.h"

namespace ferrite {

// How the application follows a load or a run, and stops it.
struct Watcher {
  const std::atomic<bool>* cancelled = nullptr;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::function<void(const char* stage, double fraction)> progress;

  bool can_interrupt() const { return cancelled != nullptr || deadline; }
  // Succeeds while the work may go on. `work` is "load" or "run".
  Status Interruption(const char* work) const;
  // Passes progress on in steps of a hundredth, and fails once interrupted. This outlives it.
  ProgressMeter::Listener Listen(const char* work) const;
};

}  // namespace ferrite
