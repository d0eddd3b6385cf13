#include "core/session/watcher.h"

#include <cmath>

namespace ferrite {

Status Watcher::Interruption(const char* work) const {
  if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed)) {
    return absl::CancelledError(absl::StrCat("the ", work, " was cancelled"));
  }
  if (deadline && std::chrono::steady_clock::now() >= *deadline) {
    return absl::DeadlineExceededError(absl::StrCat("the ", work, " passed its deadline"));
  }
  return OkStatus();
}

ProgressMeter::Listener Watcher::Listen(const char* work) const {
  return [this, work, told = -1.0](const char* stage, double fraction) mutable {
    const double rounded = std::floor((fraction * 100) + 1e-6) / 100;
    if (progress && rounded > told) {
      progress(stage, rounded);
      told = rounded < 1 ? rounded : -1;  // A run may go on to compile another part.
    }
    return Interruption(work);
  };
}

}  // namespace ferrite
