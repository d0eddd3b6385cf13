#include "api/tests/interop/vulkan_application.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <stdexcept>
#include <string_view>

#define EXPECT_VULKAN(call) EXPECT_GE(call, VK_SUCCESS)

namespace {

thread_local bool holds_queue = false;

VkBool32 OnMessage(VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
                   const VkDebugUtilsMessengerCallbackDataEXT* data, void*) {
  ADD_FAILURE() << data->pMessage;
  return VK_FALSE;
}

VkResult CheckedSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo* info, VkFence fence) {
  EXPECT_TRUE(holds_queue);
  return vkQueueSubmit(queue, count, info, fence);
}

void Forbidden() { ADD_FAILURE() << "the application's device was idled or destroyed"; }

PFN_vkVoidFunction FindOnDevice(VkDevice device, const char* text) {
  const std::string_view name = text;
  if (name == "vkQueueSubmit") return reinterpret_cast<PFN_vkVoidFunction>(CheckedSubmit);
  if (name.ends_with("WaitIdle") || name == "vkDestroyDevice") return Forbidden;
  return vkGetDeviceProcAddr(device, text);
}

PFN_vkVoidFunction FindOnInstance(VkInstance instance, const char* text) {
  const std::string_view name = text;
  if (name == "vkGetDeviceProcAddr") return reinterpret_cast<PFN_vkVoidFunction>(FindOnDevice);
  if (name == "vkDestroyInstance") return Forbidden;
  return vkGetInstanceProcAddr(instance, text);
}

// Orders the application's transfers with each other and the host, but not with Ferrite's kernels.
void TransferBarrier(VkCommandBuffer commands) {
  const VkMemoryBarrier barrier = {
      VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_TRANSFER_WRITE_BIT,
      VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                       VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier,
                       0, nullptr, 0, nullptr);
}

}  // namespace

VulkanApplication::VulkanApplication(Features features) {
  device.api_version = features == Features::kAll ? VK_API_VERSION_1_3 : VK_API_VERSION_1_1;
  device.get_instance_proc_addr = FindOnInstance;
  device.queue_user = &queue_mutex_;
  device.lock_queue = [](void* mutex) {
    static_cast<std::mutex*>(mutex)->lock();
    holds_queue = true;
  };
  device.unlock_queue = [](void* mutex) {
    holds_queue = false;
    static_cast<std::mutex*>(mutex)->unlock();
  };
  CreateInstance();
  CreateDevice(features);

  const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
  EXPECT_VULKAN(vkCreateCommandPool(device.device, &pool, nullptr, &pool_));
  const VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                          VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                           features != Features::kNone ? &type : nullptr};
  for (const Timeline timeline : {kReady, kDone}) {
    EXPECT_VULKAN(vkCreateSemaphore(device.device, &semaphore, nullptr, &timelines_[timeline]));
  }
  buffer.buffer_size = kBufferBytes;
  buffer.usage = FERRITE_VULKAN_BUFFER_USAGE;
  buffer.buffer = CreateBuffer(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, memory_);
  readback_ = CreateBuffer(
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, readback_memory_);
  EXPECT_VULKAN(vkMapMemory(device.device, readback_memory_, 0, VK_WHOLE_SIZE, 0, &mapped_));
}

// The layer reports any object of Ferrite's that is left.
VulkanApplication::~VulkanApplication() {
  EXPECT_VULKAN(vkDeviceWaitIdle(device.device));
  for (VkBuffer each : {buffer.buffer, readback_}) vkDestroyBuffer(device.device, each, nullptr);
  for (VkDeviceMemory each : {memory_, readback_memory_})
    vkFreeMemory(device.device, each, nullptr);
  for (VkSemaphore each : timelines_) vkDestroySemaphore(device.device, each, nullptr);
  vkDestroyCommandPool(device.device, pool_, nullptr);
  vkDestroyDevice(device.device, nullptr);
  reinterpret_cast<PFN_vkDestroyDebugUtilsMessengerEXT>(vkGetInstanceProcAddr(
      device.instance, "vkDestroyDebugUtilsMessengerEXT"))(device.instance, messenger_, nullptr);
  vkDestroyInstance(device.instance, nullptr);
}

void VulkanApplication::CreateInstance() {
  setenv("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true", 1);
  setenv("VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "true", 1);
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .apiVersion = device.api_version};
  const char* const layer = "VK_LAYER_KHRONOS_validation";
  const char* const extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
  const VkInstanceCreateInfo info = {
      VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, nullptr, 0, &application, 1, &layer, 1, &extension};
  if (vkCreateInstance(&info, nullptr, &device.instance) != VK_SUCCESS) {
    throw std::runtime_error("no Vulkan driver or validation layer; run this through ./x test");
  }
  const VkDebugUtilsMessengerCreateInfoEXT messenger = {
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = OnMessage};
  const auto listen = reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(
      vkGetInstanceProcAddr(device.instance, "vkCreateDebugUtilsMessengerEXT"));
  EXPECT_VULKAN(listen(device.instance, &messenger, nullptr, &messenger_));
  uint32_t count = 1;
  EXPECT_VULKAN(vkEnumeratePhysicalDevices(device.instance, &count, &device.physical_device));
}

void VulkanApplication::CreateDevice(Features features) {
  static constexpr float kPriority = 1;
  static constexpr const char* kTimelineExtension = VK_KHR_TIMELINE_SEMAPHORE_EXTENSION_NAME;
  queue_info_.queueCount = device_info_.queueCreateInfoCount = 1;
  queue_info_.pQueuePriorities = &kPriority;
  device_info_.pQueueCreateInfos = &queue_info_;
  if (features == Features::kTimelines) {
    device_info_.pNext = &timeline_feature_;
    device_info_.enabledExtensionCount = 1;
    device_info_.ppEnabledExtensionNames = &kTimelineExtension;
  } else if (features == Features::kAll) {
    device_info_.pNext = &core_;
    core_.pNext = &eleven_;
    eleven_.pNext = &twelve_;
    twelve_.pNext = &thirteen_;
    vkGetPhysicalDeviceFeatures2(device.physical_device, &core_);
  }
  device.create_info = features != Features::kNone ? &device_info_ : nullptr;
  EXPECT_VULKAN(vkCreateDevice(device.physical_device, &device_info_, nullptr, &device.device));
  vkGetDeviceQueue(device.device, 0, 0, &device.queue);
}

VkBuffer VulkanApplication::CreateBuffer(VkMemoryPropertyFlags properties, VkDeviceMemory& memory) {
  const VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr, 0, kBufferBytes,
                                   FERRITE_VULKAN_BUFFER_USAGE};
  VkBuffer made = VK_NULL_HANDLE;
  EXPECT_VULKAN(vkCreateBuffer(device.device, &info, nullptr, &made));
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device.device, made, &needs);
  VkPhysicalDeviceMemoryProperties all;
  vkGetPhysicalDeviceMemoryProperties(device.physical_device, &all);
  VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size};
  for (uint32_t& type = allocation.memoryTypeIndex; type + 1 < all.memoryTypeCount; ++type) {
    const bool suits = (all.memoryTypes[type].propertyFlags & properties) == properties;
    if (suits && (needs.memoryTypeBits >> type & 1) != 0) break;
  }
  EXPECT_VULKAN(vkAllocateMemory(device.device, &allocation, nullptr, &memory));
  EXPECT_VULKAN(vkBindBufferMemory(device.device, made, memory, 0));
  return made;
}

const void* VulkanApplication::Buffer(size_t offset) {
  buffer.offset = offset;
  return &buffer;
}

const void* VulkanApplication::Sync(Point wait, Point signal) {
  sync = {sizeof(sync), FERRITE_VULKAN_SYNC,         timelines_[wait.timeline],
          wait.value,   timelines_[signal.timeline], signal.value};
  return &sync;
}

VkCommandBuffer VulkanApplication::Begin() {
  const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                            pool_, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  EXPECT_VULKAN(vkAllocateCommandBuffers(device.device, &info, &commands));
  const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  EXPECT_VULKAN(vkBeginCommandBuffer(commands, &begin));
  return commands;
}

void VulkanApplication::Submit(VkCommandBuffer commands, Point done) {
  TransferBarrier(commands);
  EXPECT_VULKAN(vkEndCommandBuffer(commands));
  const VkTimelineSemaphoreSubmitInfo values = {
      VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr, 0, nullptr, 1, &done.value};
  const bool signals = done.timeline != kNone;
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = signals ? &values : nullptr,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &commands,
                             .signalSemaphoreCount = signals ? 1U : 0U,
                             .pSignalSemaphores = &timelines_[done.timeline]};
  const std::lock_guard lock(queue_mutex_);
  EXPECT_VULKAN(vkQueueSubmit(device.queue, 1, &info, VK_NULL_HANDLE));
}

void VulkanApplication::Write(size_t offset, const std::vector<float>& values, Point done) {
  VkCommandBuffer commands = Begin();
  vkCmdUpdateBuffer(commands, buffer.buffer, offset, values.size() * sizeof(float), values.data());
  Submit(commands, done);
}

std::vector<float> VulkanApplication::Read(size_t offset, size_t count) {
  VkCommandBuffer commands = Begin();
  const VkBufferCopy region = {offset, 0, count * sizeof(float)};
  vkCmdCopyBuffer(commands, buffer.buffer, readback_, 1, &region);
  Submit(commands, {});
  const std::lock_guard lock(queue_mutex_);
  EXPECT_VULKAN(vkQueueWaitIdle(device.queue));
  const auto* first = static_cast<const float*>(mapped_);
  return {first, first + count};
}

uint64_t VulkanApplication::ValueOf(Timeline timeline) {
  const char* name = device.api_version >= VK_API_VERSION_1_2 ? "vkGetSemaphoreCounterValue"
                                                              : "vkGetSemaphoreCounterValueKHR";
  const auto read =
      reinterpret_cast<PFN_vkGetSemaphoreCounterValue>(vkGetDeviceProcAddr(device.device, name));
  uint64_t value = 0;
  EXPECT_VULKAN(read(device.device, timelines_[timeline], &value));
  return value;
}
