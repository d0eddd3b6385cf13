#pragma once

#include <atomic>
#include <memory>

#include "providers/gpu/backend.h"
#include "providers/vulkan/device.h"

namespace ferrite::vulkan {

// An allocation, with one buffer over all of it.
class Memory final : public gpu::Memory {
 public:
  // `live` counts the device's allocations.
  static StatusOr<std::shared_ptr<gpu::Memory>> Allocate(Device& device,
                                                         std::atomic<uint32_t>& live,
                                                         gpu::MemoryKind kind, int64_t bytes);
  // The application's buffer, which this neither owns nor maps.
  static std::shared_ptr<gpu::Memory> Wrap(Device& device, VkBuffer buffer, int64_t bytes);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() override {
    if (live_ != nullptr) --*live_;
  }

  VkBuffer buffer() const { return buffer_.get(); }
  int64_t size() const override { return size_; }
  std::byte* mapped() const override { return static_cast<std::byte*>(mapped_); }
  Status Flush(int64_t offset, int64_t bytes) override;
  Status Invalidate(int64_t offset, int64_t bytes) override;

 private:
  Memory(Device& device, std::atomic<uint32_t>* live, int64_t size)
      : device_(device), live_(live), size_(size) {
    if (live_ != nullptr) ++*live_;
  }

  VkMappedMemoryRange Atoms(int64_t offset, int64_t bytes) const;

  Device& device_;
  std::atomic<uint32_t>* live_;
  int64_t size_;
  Owned<VkDeviceMemory> allocation_;
  Owned<VkBuffer> buffer_;
  void* mapped_ = nullptr;
};

}  // namespace ferrite::vulkan
