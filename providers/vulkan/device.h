#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>

#include "providers/vulkan/adapter.h"
#include "providers/vulkan/borrowed.h"
#include "providers/vulkan/instance.h"

namespace ferrite::vulkan {

// Owns an object of a device.
template <typename Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Handle get() const { return handle_.get(); }
  void Reset(VkDevice device, Handle handle, Destroy destroy) {
    handle_ = {handle, {device, destroy}};
  }

 private:
  struct Deleter {
    void operator()(Handle handle) const { destroy(device, handle, nullptr); }
    VkDevice device;
    Destroy destroy;
  };

  std::unique_ptr<std::remove_pointer_t<Handle>, Deleter> handle_;
};

// A logical device and its one queue. Thread-safe.
class Device {
 public:
  static StatusOr<std::unique_ptr<Device>> Open(Instance& instance, const Adapter& adapter,
                                                Configuration configuration);
  static std::unique_ptr<Device> Borrow(std::shared_ptr<const Borrowed> borrowed,
                                        Configuration configuration);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  VkDevice handle() const { return handle_; }
  const DeviceFunctions& vk() const { return vk_; }
  const Adapter& adapter() const { return adapter_; }
  const Configuration& configuration() const { return configuration_; }
  // Null unless the device is the application's.
  const Borrowed* borrowed() const { return borrowed_.get(); }

  // Also fails on a validation message, and for good once the device has been lost.
  Status Check(VkResult result, std::string_view action);

  template <typename Make, typename Info, typename Handle>
  Status Create(Make make, const Info& info, typename Owned<Handle>::Destroy destroy,
                Owned<Handle>& result, std::string_view action) {
    Handle handle = VK_NULL_HANDLE;
    const VkResult outcome = make(handle_, &info, nullptr, &handle);
    if (outcome == VK_SUCCESS) result.Reset(handle_, handle, destroy);
    return Check(outcome, action);
  }

  VkResult Submit(VkCommandBuffer commands, VkFence fence);

 private:
  Device(const Adapter& adapter, Configuration configuration)
      : adapter_(adapter), configuration_(std::move(configuration)) {}

  // One of these two is set once there is a handle: the first if the handle is our own.
  Instance* instance_ = nullptr;
  std::shared_ptr<const Borrowed> borrowed_;
  const Adapter& adapter_;
  const Configuration configuration_;
  VkDevice handle_ = VK_NULL_HANDLE;
  DeviceFunctions vk_;
  std::atomic<bool> lost_ = false;
  std::mutex queue_mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;
};

}  // namespace ferrite::vulkan
