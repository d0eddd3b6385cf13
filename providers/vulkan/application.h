#pragma once

#include "providers/gpu/application.h"
#include "providers/vulkan/device.h"

namespace ferrite::vulkan {

// The buffers and timeline semaphores of a borrowed device.
class Application final : public gpu::Application {
 public:
  explicit Application(Device& device);

  StatusOr<gpu::ImportedBuffer> Import(const void* buffer) override;
  StatusOr<gpu::Ordering> ReadOrdering(const void* sync) override;
  StatusOr<uint64_t> CurrentValue(void* timeline) override;
  Status Await(const gpu::TimelinePoint& point, absl::FunctionRef<bool()> stop) override;
  Status Signal(const gpu::TimelinePoint& point) override;

 private:
  Device& device_;
  PFN_vkGetSemaphoreCounterValue read_ = nullptr;
  PFN_vkWaitSemaphores wait_ = nullptr;
  PFN_vkSignalSemaphore signal_ = nullptr;
};

}  // namespace ferrite::vulkan
