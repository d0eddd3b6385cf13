#include "gpu.h"

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) require(condition, #condition)
#define CHECK(call) require((call) >= VK_SUCCESS, #call)

static void require(int condition, const char* text) {
  if (condition) return;
  fprintf(stderr, "Vulkan failed: %s\n", text);
  exit(1);
}

static uint32_t find_compute_family(VkPhysicalDevice device) {
  VkQueueFamilyProperties families[16];
  uint32_t count = 16;
  vkGetPhysicalDeviceQueueFamilyProperties(device, &count, families);
  uint32_t family = 0;
  while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) ++family;
  REQUIRE(family < count);
  return family;
}

void gpu_open(gpu* g) {
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .apiVersion = GPU_API_VERSION};
  const VkInstanceCreateInfo instance = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                         .pApplicationInfo = &application};
  CHECK(vkCreateInstance(&instance, NULL, &g->instance));
  uint32_t device_count = 1;
  CHECK(vkEnumeratePhysicalDevices(g->instance, &device_count, &g->physical_device));
  REQUIRE(device_count == 1);

  static const float priority = 1;
  g->queue_info =
      (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                .queueFamilyIndex = find_compute_family(g->physical_device),
                                .queueCount = 1,
                                .pQueuePriorities = &priority};
  g->features = (VkPhysicalDeviceVulkan12Features){
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .timelineSemaphore = VK_TRUE};
  g->device_info = (VkDeviceCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                        .pNext = &g->features,
                                        .queueCreateInfoCount = 1,
                                        .pQueueCreateInfos = &g->queue_info};
  CHECK(vkCreateDevice(g->physical_device, &g->device_info, NULL, &g->device));
  vkGetDeviceQueue(g->device, g->queue_info.queueFamilyIndex, 0, &g->queue);

  const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .queueFamilyIndex = g->queue_info.queueFamilyIndex};
  CHECK(vkCreateCommandPool(g->device, &pool, NULL, &g->pool));
  const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                           .pNext = &type};
  CHECK(vkCreateSemaphore(g->device, &semaphore, NULL, &g->timeline));
}

void gpu_close(gpu* g) {
  CHECK(vkDeviceWaitIdle(g->device));
  vkDestroySemaphore(g->device, g->timeline, NULL);
  vkDestroyCommandPool(g->device, g->pool, NULL);
  vkDestroyDevice(g->device, NULL);
  vkDestroyInstance(g->instance, NULL);
}

gpu_buffer gpu_create_buffer(const gpu* g, VkDeviceSize size, VkBufferUsageFlags usage,
                             VkMemoryPropertyFlags properties) {
  gpu_buffer buffer = {0};
  const VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = usage};
  CHECK(vkCreateBuffer(g->device, &info, NULL, &buffer.handle));
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(g->device, buffer.handle, &needs);
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(g->physical_device, &memory);
  uint32_t type = 0;
  for (; type < memory.memoryTypeCount; ++type) {
    const VkMemoryPropertyFlags has = memory.memoryTypes[type].propertyFlags;
    if ((needs.memoryTypeBits >> type & 1) && (has & properties) == properties) break;
  }
  REQUIRE(type < memory.memoryTypeCount);
  const VkMemoryAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                           .allocationSize = needs.size,
                                           .memoryTypeIndex = type};
  CHECK(vkAllocateMemory(g->device, &allocation, NULL, &buffer.memory));
  CHECK(vkBindBufferMemory(g->device, buffer.handle, buffer.memory, 0));
  if (properties & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) {
    CHECK(vkMapMemory(g->device, buffer.memory, 0, VK_WHOLE_SIZE, 0, &buffer.mapped));
  }
  return buffer;
}

void gpu_destroy_buffer(const gpu* g, gpu_buffer buffer) {
  vkDestroyBuffer(g->device, buffer.handle, NULL);
  vkFreeMemory(g->device, buffer.memory, NULL);
}

VkCommandBuffer gpu_begin(const gpu* g) {
  const VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = g->pool,
                                            .commandBufferCount = 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  CHECK(vkAllocateCommandBuffers(g->device, &info, &commands));
  const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  CHECK(vkBeginCommandBuffer(commands, &begin));
  return commands;
}

void gpu_barrier(VkCommandBuffer commands) {
  const VkMemoryBarrier barrier = {
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
      .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
      .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                       VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier,
                       0, NULL, 0, NULL);
}

void gpu_submit(const gpu* g, VkCommandBuffer commands, uint64_t after) {
  CHECK(vkEndCommandBuffer(commands));
  const uint64_t done = after + 1;
  const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkTimelineSemaphoreSubmitInfo values = {
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .waitSemaphoreValueCount = 1,
      .pWaitSemaphoreValues = &after,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &done};
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &values,
                             .waitSemaphoreCount = 1,
                             .pWaitSemaphores = &g->timeline,
                             .pWaitDstStageMask = &stage,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &commands,
                             .signalSemaphoreCount = 1,
                             .pSignalSemaphores = &g->timeline};
  CHECK(vkQueueSubmit(g->queue, 1, &info, VK_NULL_HANDLE));
}

void gpu_wait(const gpu* g, uint64_t value) {
  const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                    .semaphoreCount = 1,
                                    .pSemaphores = &g->timeline,
                                    .pValues = &value};
  CHECK(vkWaitSemaphores(g->device, &info, UINT64_MAX));
}
