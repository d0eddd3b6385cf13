#pragma once

#include <vulkan/vulkan.h>

#include <mutex>

#include "api/ferrite_vulkan.h"
#include "api/tests/interop/application.h"

// Runs under the validation layer. A message from that fails the test, and so does Ferrite's idling
// or destroying the device, or submitting without the queue's lock.
class VulkanApplication final : public Application {
 public:
  enum class Features : uint8_t { kNone, kTimelines, kAll };

  explicit VulkanApplication(Features features);
  ~VulkanApplication() override;

  const char* provider() const override { return "vulkan"; }
  const void* Device() override { return &device; }
  const void* Buffer(size_t offset) override;
  const void* Sync(Point wait, Point signal) override;
  void Write(size_t offset, const std::vector<float>& values, Point done) override;
  std::vector<float> Read(size_t offset, size_t count) override;
  uint64_t ValueOf(Timeline timeline) override;

  ferrite_vulkan_device device = {sizeof(device), FERRITE_VULKAN_DEVICE};
  ferrite_vulkan_buffer buffer = {sizeof(buffer), FERRITE_VULKAN_BUFFER};
  ferrite_vulkan_sync sync = {sizeof(sync), FERRITE_VULKAN_SYNC};

 private:
  void CreateInstance();
  void CreateDevice(Features features);
  VkBuffer CreateBuffer(VkMemoryPropertyFlags properties, VkDeviceMemory& memory);
  VkCommandBuffer Begin();
  void Submit(VkCommandBuffer commands, Point done);

  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  VkPhysicalDeviceFeatures2 core_ = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features eleven_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features twelve_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features thirteen_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceTimelineSemaphoreFeatures timeline_feature_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES, nullptr, VK_TRUE};
  VkDeviceQueueCreateInfo queue_info_ = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO};
  VkDeviceCreateInfo device_info_ = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO};
  std::mutex queue_mutex_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkSemaphore timelines_[kNone + 1] = {};
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
  VkBuffer readback_ = VK_NULL_HANDLE;
  VkDeviceMemory readback_memory_ = VK_NULL_HANDLE;
  void* mapped_ = nullptr;
};
