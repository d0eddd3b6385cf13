#pragma once

#include <atomic>

#include "api/boundary.h"
#include "core/session/watcher.h"

struct ferrite_cancel : ferrite::api::Counted {
  std::atomic<bool> triggered = false;
};

namespace ferrite::api {

// From the options of a session or of a run, which name these fields alike.
template <typename Options>
Watcher WatcherOf(const Options& given) {
  Watcher watcher;
  if (given.cancel != nullptr) watcher.cancelled = &given.cancel->triggered;
  if (given.progress != nullptr) {
    watcher.progress = [report = given.progress, user = given.progress_user](
                           const char* stage, double fraction) { report(user, stage, fraction); };
  }
  return watcher;
}

}  // namespace ferrite::api
