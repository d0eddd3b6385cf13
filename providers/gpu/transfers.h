#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "providers/gpu/allocator.h"
#include "providers/gpu/recorder.h"

namespace ferrite::gpu {

// Copies between the host and a device's buffers: directly where the two share memory, and
// otherwise through staging memory. Thread-safe.
class Transfers {
 public:
  Transfers(Backend& backend, Allocator& readbacks) : backend_(backend), readbacks_(readbacks) {}

  // `source` is free on return, but the copy may only be queued. Call Flush before submitting
  // commands that read it.
  Status Upload(const Buffer& buffer, int64_t offset, const void* source, int64_t bytes);
  // Also asks ReadAhead to fetch these bytes after the next run that writes them.
  Status Download(const Buffer& buffer, int64_t offset, void* destination, int64_t bytes);
  // Submits the queued uploads without waiting. After a failure they are still queued.
  Status Flush();

 private:
  // The host fills one stage while the device empties the other.
  struct Stage {
    std::shared_ptr<Memory> memory;
    // A buffer may be released while a copy is queued.
    std::vector<std::shared_ptr<Memory>> touched;
    Recorder recorder;
    int64_t used = 0;
    bool submitted = false;
    std::unique_ptr<CommandList> list;  // Last, so that it is waited for before memory is freed.
  };

  // The current stage, once the device has finished with it.
  StatusOr<Stage*> OpenStage();
  Status SubmitStage();

  Backend& backend_;
  Allocator& readbacks_;
  std::mutex mutex_;
  std::shared_ptr<Memory> readback_;
  std::array<Stage, 2> stages_;
  size_t current_ = 0;
};

}  // namespace ferrite::gpu
