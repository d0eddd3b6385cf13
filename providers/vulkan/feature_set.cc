#include "providers/vulkan/feature_set.h"

#include <tuple>

namespace ferrite::vulkan {
namespace {

// The structure of that type in the chain of `info`, or null.
template <typename Item>
const Item* FindLinked(const VkDeviceCreateInfo& info, VkStructureType type) {
  const auto* item = static_cast<const VkBaseInStructure*>(info.pNext);
  while (item != nullptr && item->sType != type) item = item->pNext;
  return reinterpret_cast<const Item*>(item);
}

}  // namespace

FeatureSet FeatureSet::EnabledBy(const VkDeviceCreateInfo& info) {
  FeatureSet on;
  const auto read = [&]<typename Item>(Item& item) {
    if (const Item* given = FindLinked<Item>(info, item.sType)) item = *given;
    item.pNext = nullptr;
  };
  std::apply([&](auto&... items) { (read(items), ...); },
             std::tie(on.core, on.storage16, on.storage8, on.narrow, on.atomics, on.subgroups,
                      on.memory_model, on.matrices, on.timelines));
  if (info.pEnabledFeatures != nullptr) on.core.features = *info.pEnabledFeatures;

  if (const auto* all = FindLinked<VkPhysicalDeviceVulkan11Features>(
          info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES)) {
    on.storage16.storageBuffer16BitAccess = all->storageBuffer16BitAccess;
  }
  if (const auto* all = FindLinked<VkPhysicalDeviceVulkan12Features>(
          info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)) {
    on.storage8.storageBuffer8BitAccess = all->storageBuffer8BitAccess;
    on.narrow.shaderFloat16 = all->shaderFloat16;
    on.atomics.shaderBufferInt64Atomics = all->shaderBufferInt64Atomics;
    on.memory_model.vulkanMemoryModel = all->vulkanMemoryModel;
    on.memory_model.vulkanMemoryModelDeviceScope = all->vulkanMemoryModelDeviceScope;
    on.timelines.timelineSemaphore = all->timelineSemaphore;
  }
  if (const auto* all = FindLinked<VkPhysicalDeviceVulkan13Features>(
          info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES)) {
    on.subgroups.subgroupSizeControl = all->subgroupSizeControl;
    on.subgroups.computeFullSubgroups = all->computeFullSubgroups;
  }
  return on;
}

VkPhysicalDeviceFeatures2* FeatureSet::Link(const std::set<std::string>& extensions) {
  core.pNext = nullptr;
  Chain(core, storage16);
  const auto add = [&](const char* extension, auto& features) {
    if (extensions.contains(extension)) Chain(core, features);
  };
  add(VK_KHR_8BIT_STORAGE_EXTENSION_NAME, storage8);
  add(VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, narrow);
  add(VK_KHR_SHADER_ATOMIC_INT64_EXTENSION_NAME, atomics);
  add(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, subgroups);
  add(VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, memory_model);
  add(kMatrixExtension, matrices);
  return &core;
}

std::vector<FeatureSet::Flag> FeatureSet::Flags() {
  return {{"shaderInt64", &core.features.shaderInt64},
          {"shaderFloat64", &core.features.shaderFloat64},
          {"storageBuffer16BitAccess", &storage16.storageBuffer16BitAccess},
          {"storageBuffer8BitAccess", &storage8.storageBuffer8BitAccess},
          {"shaderBufferInt64Atomics", &atomics.shaderBufferInt64Atomics},
          {"subgroupSizeControl", &subgroups.subgroupSizeControl},
          {"computeFullSubgroups", &subgroups.computeFullSubgroups},
          {"shaderFloat16", &narrow.shaderFloat16},
          {"vulkanMemoryModel", &memory_model.vulkanMemoryModel},
          {"vulkanMemoryModelDeviceScope", &memory_model.vulkanMemoryModelDeviceScope},
          {"cooperativeMatrix", &matrices.supported}};
}

}  // namespace ferrite::vulkan
