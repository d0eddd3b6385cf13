#include "providers/vulkan/device.h"

#include <vector>

namespace ferrite::vulkan {

StatusOr<std::unique_ptr<Device>> Device::Open(Instance& instance, const Adapter& adapter,
                                               Configuration configuration) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = adapter.queue_family(),
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  std::vector<const char*> extensions;
  extensions.reserve(configuration.extensions.size());
  for (const std::string& name : configuration.extensions) extensions.push_back(name.c_str());
  // Nothing may be allocated between making the handle and giving it to its owner.
  std::unique_ptr<Device> device(new Device(adapter, configuration));
  const std::string action = absl::StrCat("open ", adapter.properties().deviceName);
  const VkDeviceCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = configuration.features.Link(configuration.extensions),
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
      .ppEnabledExtensionNames = extensions.data()};
  const InstanceFunctions& vk = instance.functions();
  FERRITE_TRY(
      ToStatus(vk.vkCreateDevice(adapter.handle(), &info, nullptr, &device->handle_), action));
  device->vk_ = DeviceFunctions(vk.vkGetDeviceProcAddr, device->handle_);
  device->instance_ = &instance;
  device->vk_.vkGetDeviceQueue(device->handle_, adapter.queue_family(), 0, &device->queue_);
  FERRITE_TRY(instance.TakeValidationMessages());
  return device;
}

std::unique_ptr<Device> Device::Borrow(std::shared_ptr<const Borrowed> borrowed,
                                       Configuration configuration) {
  std::unique_ptr<Device> device(new Device(*borrowed->adapter, std::move(configuration)));
  device->handle_ = borrowed->handles.device;
  device->vk_ = DeviceFunctions(borrowed->functions.vkGetDeviceProcAddr, device->handle_);
  device->queue_ = borrowed->handles.queue;
  device->borrowed_ = std::move(borrowed);
  return device;
}

Device::~Device() {
  if (instance_ != nullptr) vk_.vkDestroyDevice(handle_, nullptr);
}

Status Device::Check(VkResult result, std::string_view action) {
  // Calls on a lost device may seem to succeed.
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  FERRITE_TRY(ToStatus(lost_ ? VK_ERROR_DEVICE_LOST : result, action));
  return instance_ != nullptr ? instance_->TakeValidationMessages() : OkStatus();
}

VkResult Device::Submit(VkCommandBuffer commands, VkFence fence) {
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &commands};
  if (borrowed_ != nullptr && borrowed_->handles.lock_queue != nullptr) {
    const ferrite_vulkan_device& application = borrowed_->handles;
    application.lock_queue(application.queue_user);
    const VkResult result = vk_.vkQueueSubmit(queue_, 1, &info, fence);
    application.unlock_queue(application.queue_user);
    return result;
  }
  // Several sessions may have borrowed one queue.
  static std::mutex borrowed_queues;
  const std::lock_guard lock(borrowed_ != nullptr ? borrowed_queues : queue_mutex_);
  return vk_.vkQueueSubmit(queue_, 1, &info, fence);
}

}  // namespace ferrite::vulkan
