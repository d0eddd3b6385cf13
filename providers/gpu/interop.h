#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "providers/gpu/allocator.h"
#include "providers/gpu/application.h"
#include "providers/gpu/transfers.h"

namespace ferrite::gpu {

// Takes in the application's buffers, and orders runs with its work. Thread-safe, and only for a
// backend that has an Application.
class Interop {
 public:
  Interop(Backend& backend, Allocator& tensors, Transfers& transfers)
      : backend_(backend), tensors_(tensors), transfers_(transfers) {}

  StatusOr<std::unique_ptr<Buffer>> Import(const void* description, uint64_t bytes);

  // These leave no command queued or running that touches an imported buffer, and keep no copy of
  // one, since the application may change or destroy it as soon as they return.
  Status Copy(const Buffer& from, const Buffer& to, int64_t bytes);
  Status Upload(const Buffer& imported, int64_t offset, const void* source, int64_t bytes);
  Status Download(const Buffer& imported, int64_t offset, void* destination, int64_t bytes);

  Status BeginRun(const void* sync, absl::FunctionRef<bool()> cancelled);
  Status EndRun(const void* sync);

 private:
  Application& application() const { return *backend_.application(); }
  // Fails if the signal would not move its timeline forward.
  StatusOr<Ordering> ReadOrdering(const void* sync) const;
  // For these two, the caller holds copy_mutex_.
  Status CopyRange(const Buffer& from, int64_t from_offset, const Buffer& to, int64_t to_offset,
                   int64_t bytes);
  Status ReserveRelay(int64_t bytes);

  Backend& backend_;
  Allocator& tensors_;
  Transfers& transfers_;
  std::mutex signal_mutex_;

  std::mutex copy_mutex_;
  std::unique_ptr<Buffer> relay_;  // On the way between the host and an imported buffer.
  std::unique_ptr<CommandList> list_;

  std::mutex import_mutex_;
  // Hazards and states are followed for each Memory, so the tensors in one buffer must share one.
  // The size is part of the key because a handle may be used again.
  std::map<std::pair<const void*, int64_t>, std::weak_ptr<Memory>> imported_;
};

}  // namespace ferrite::gpu
