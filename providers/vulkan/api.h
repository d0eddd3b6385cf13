#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>
#include <utility>
#include <vector>

#include "core/base/status.h"

// The part of Vulkan that the provider uses. Nothing links to the loader.
namespace ferrite::vulkan {

#define FERRITE_VULKAN_INSTANCE_FUNCTIONS(X) \
  X(vkCreateDebugUtilsMessengerEXT)          \
  X(vkCreateDevice)                          \
  X(vkDestroyInstance)                       \
  X(vkEnumerateDeviceExtensionProperties)    \
  X(vkEnumeratePhysicalDevices)              \
  X(vkGetDeviceProcAddr)                     \
  X(vkGetPhysicalDeviceFeatures2)            \
  X(vkGetPhysicalDeviceMemoryProperties)     \
  X(vkGetPhysicalDeviceProperties)           \
  X(vkGetPhysicalDeviceProperties2)          \
  X(vkGetPhysicalDeviceQueueFamilyProperties)

#define FERRITE_VULKAN_DEVICE_FUNCTIONS(X) \
  X(vkAllocateCommandBuffers)              \
  X(vkAllocateDescriptorSets)              \
  X(vkAllocateMemory)                      \
  X(vkBeginCommandBuffer)                  \
  X(vkBindBufferMemory)                    \
  X(vkCmdBindDescriptorSets)               \
  X(vkCmdBindPipeline)                     \
  X(vkCmdCopyBuffer)                       \
  X(vkCmdDispatch)                         \
  X(vkCmdFillBuffer)                       \
  X(vkCmdPipelineBarrier)                  \
  X(vkCmdResetQueryPool)                   \
  X(vkCmdWriteTimestamp)                   \
  X(vkCreateBuffer)                        \
  X(vkCreateCommandPool)                   \
  X(vkCreateComputePipelines)              \
  X(vkCreateDescriptorPool)                \
  X(vkCreateDescriptorSetLayout)           \
  X(vkCreateFence)                         \
  X(vkCreatePipelineLayout)                \
  X(vkCreateQueryPool)                     \
  X(vkCreateShaderModule)                  \
  X(vkDestroyBuffer)                       \
  X(vkDestroyCommandPool)                  \
  X(vkDestroyDescriptorPool)               \
  X(vkDestroyDescriptorSetLayout)          \
  X(vkDestroyDevice)                       \
  X(vkDestroyFence)                        \
  X(vkDestroyPipeline)                     \
  X(vkDestroyPipelineLayout)               \
  X(vkDestroyQueryPool)                    \
  X(vkDestroyShaderModule)                 \
  X(vkEndCommandBuffer)                    \
  X(vkFlushMappedMemoryRanges)             \
  X(vkFreeMemory)                          \
  X(vkGetBufferMemoryRequirements)         \
  X(vkGetDeviceQueue)                      \
  X(vkGetQueryPoolResults)                 \
  X(vkInvalidateMappedMemoryRanges)        \
  X(vkMapMemory)                           \
  X(vkQueueSubmit)                         \
  X(vkResetCommandPool)                    \
  X(vkResetDescriptorPool)                 \
  X(vkResetFences)                         \
  X(vkUpdateDescriptorSets)                \
  X(vkWaitForFences)

// VK_KHR_cooperative_matrix, which is newer than some distributions' headers.
inline constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

struct MatrixFeatures {
  VkStructureType sType = static_cast<VkStructureType>(1000506000);
  void* pNext = nullptr;
  VkBool32 supported = VK_FALSE;
  VkBool32 robust_buffer_access = VK_FALSE;
};

struct MatrixProperties {
  static constexpr int32_t kFloat16 = 0;
  static constexpr int32_t kFloat32 = 1;
  static constexpr int32_t kSubgroupScope = 3;

  VkStructureType sType = static_cast<VkStructureType>(1000506001);
  void* pNext = nullptr;
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t depth = 0;
  int32_t a_type = 0;
  int32_t b_type = 0;
  int32_t c_type = 0;
  int32_t result_type = 0;
  VkBool32 saturates = VK_FALSE;
  int32_t scope = 0;
};

#define FERRITE_VULKAN_MEMBER(name) PFN_##name name = nullptr;

struct InstanceFunctions {
  InstanceFunctions() = default;
  InstanceFunctions(PFN_vkGetInstanceProcAddr find, VkInstance owner);

  FERRITE_VULKAN_INSTANCE_FUNCTIONS(FERRITE_VULKAN_MEMBER)
  VkResult(VKAPI_PTR* list_matrices)(VkPhysicalDevice, uint32_t*, MatrixProperties*) = nullptr;
};

struct DeviceFunctions {
  DeviceFunctions() = default;
  DeviceFunctions(PFN_vkGetDeviceProcAddr find, VkDevice owner);

  FERRITE_VULKAN_DEVICE_FUNCTIONS(FERRITE_VULKAN_MEMBER)
};

// Opens the system's loader for good, since drivers leave threads and exit handlers behind.
StatusOr<PFN_vkGetInstanceProcAddr> OpenLoader();

// `action` completes "cannot ...".
Status ToStatus(VkResult result, std::string_view action);

// Puts `item` first in the chain of structures after `head`.
template <typename Head, typename Item>
void Chain(Head& head, Item& item) {
  item.pNext = std::exchange(head.pNext, &item);
}

// Calls a function that fills an array, once for the count and once for the items.
template <typename Item, typename Function, typename... Arguments>
StatusOr<std::vector<Item>> List(std::string_view action, Function function,
                                 Arguments... arguments) {
  uint32_t count = 0;
  FERRITE_TRY(ToStatus(function(arguments..., &count, nullptr), action));
  std::vector<Item> items(count);
  if (count > 0) FERRITE_TRY(ToStatus(function(arguments..., &count, items.data()), action));
  items.resize(count);
  return items;
}

}  // namespace ferrite::vulkan
