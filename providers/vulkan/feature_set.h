#pragma once

#include <set>
#include <string>
#include <vector>

#include "providers/vulkan/api.h"

namespace ferrite::vulkan {

// The optional features that the provider has a use for.
struct FeatureSet {
  struct Flag {
    const char* name;  // As in Vulkan's structures.
    VkBool32* value;
  };

  // Those that a device made with `info` has, in whichever structures it names them.
  static FeatureSet EnabledBy(const VkDeviceCreateInfo& info);

  // Chains the structures that `extensions` bring, and returns the first.
  VkPhysicalDeviceFeatures2* Link(const std::set<std::string>& extensions);
  // Those that shape kernels, always in the same order.
  std::vector<Flag> Flags();

  VkPhysicalDeviceFeatures2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDevice16BitStorageFeatures storage16 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDevice8BitStorageFeatures storage8 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features narrow = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceShaderAtomicInt64Features atomics = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_INT64_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceVulkanMemoryModelFeatures memory_model = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES};
  MatrixFeatures matrices;
  // Only for the application's semaphores, and never linked.
  VkPhysicalDeviceTimelineSemaphoreFeatures timelines = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES};
};

}  // namespace ferrite::vulkan
