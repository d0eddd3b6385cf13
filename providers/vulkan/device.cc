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
  const VkDeviceCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = configuration.features.Link(configuration.extensions),
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
      .ppEnabledExtensionNames = extensions.data()};
  VkDevice handle = VK_NULL_HANDLE;
  FERRITE_TRY(
      ToStatus(instance.functions().vkCreateDevice(adapter.handle(), &info, nullptr, &handle),
               absl::StrCat("open ", adapter.properties().deviceName)));
  std::unique_ptr<Device> device(new Device(instance, adapter, std::move(configuration), handle));
  FERRITE_TRY(instance.TakeValidationMessages());
  return device;
}

Device::Device(Instance& instance, const Adapter& adapter, Configuration configuration,
               VkDevice handle)
    : instance_(instance),
      adapter_(adapter),
      configuration_(std::move(configuration)),
      handle_(handle),
      vk_(instance.functions().vkGetDeviceProcAddr, handle) {
  vk_.vkGetDeviceQueue(handle_, adapter.queue_family(), 0, &queue_);
}

Device::~Device() { vk_.vkDestroyDevice(handle_, nullptr); }

Status Device::Check(VkResult result, std::string_view action) {
  // Calls on a lost device may seem to succeed.
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  FERRITE_TRY(ToStatus(lost_ ? VK_ERROR_DEVICE_LOST : result, action));
  return instance_.TakeValidationMessages();
}

VkResult Device::Submit(VkCommandBuffer commands, VkFence fence) {
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &commands};
  const std::lock_guard lock(queue_mutex_);
  return vk_.vkQueueSubmit(queue_, 1, &info, fence);
}

}  // namespace ferrite::vulkan
