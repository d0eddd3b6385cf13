#include "providers/vulkan/borrowed.h"

#include <algorithm>
#include <span>

#include "providers/gpu/application.h"

namespace ferrite::vulkan {
namespace {

Status CheckHandles(const ferrite_vulkan_device& given) {
  const std::pair<const char*, bool> required[] = {
      {"get_instance_proc_addr", given.get_instance_proc_addr != nullptr},
      {"instance", given.instance != nullptr},
      {"physical_device", given.physical_device != nullptr},
      {"device", given.device != nullptr},
      {"queue", given.queue != nullptr}};
  for (const auto& [name, present] : required) {
    if (!present) return Invalid("ferrite_vulkan_device: '", name, "' is null");
  }
  if ((given.lock_queue == nullptr) != (given.unlock_queue == nullptr)) {
    return Invalid("ferrite_vulkan_device: give both 'lock_queue' and 'unlock_queue', or neither");
  }
  if (given.api_version >= VK_API_VERSION_1_1) return OkStatus();
  return Invalid(
      "ferrite_vulkan_device: 'api_version' must be the instance's, and at least Vulkan 1.1");
}

bool HasFloatControls(const VkDeviceCreateInfo& info, uint32_t version) {
  const std::span extensions(info.ppEnabledExtensionNames, info.enabledExtensionCount);
  return version >= VK_API_VERSION_1_2 ||
         std::ranges::count(extensions,
                            std::string_view(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) != 0;
}

// The names of what `whole` uses and `part` does not.
std::vector<std::string> Difference(Configuration whole, FeatureSet part, bool float_controls) {
  std::vector<std::string> names;
  const std::vector<FeatureSet::Flag> had = part.Flags();
  const std::vector<FeatureSet::Flag> used = whole.features.Flags();
  for (size_t k = 0; k < used.size(); ++k) {
    if (*used[k].value != VK_FALSE && *had[k].value == VK_FALSE) names.emplace_back(used[k].name);
  }
  if (!float_controls && whole.extensions.contains(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) {
    names.emplace_back(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
  }
  return names;
}

}  // namespace

StatusOr<std::shared_ptr<const Borrowed>> Borrowed::Read(const void* handles) {
  const auto borrowed = std::make_shared<Borrowed>();
  ferrite_vulkan_device& given = borrowed->handles;
  FERRITE_ASSIGN(given,
                 gpu::ReadDescription<ferrite_vulkan_device>(handles, FERRITE_VULKAN_DEVICE));
  FERRITE_TRY(CheckHandles(given));
  const VkDeviceCreateInfo info = given.create_info != nullptr
                                      ? *std::exchange(given.create_info, nullptr)
                                      : VkDeviceCreateInfo{};
  const FeatureSet enabled = FeatureSet::EnabledBy(info);
  if (enabled.memory_model.vulkanMemoryModel > enabled.memory_model.vulkanMemoryModelDeviceScope) {
    return Unsupported(
        "the application's device enables vulkanMemoryModel, and so must also enable "
        "vulkanMemoryModelDeviceScope, for Ferrite's atomics");
  }
  borrowed->has_timelines = enabled.timelines.timelineSemaphore != VK_FALSE;

  borrowed->functions = InstanceFunctions(given.get_instance_proc_addr, given.instance);
  if (borrowed->functions.vkGetPhysicalDeviceFeatures2 == nullptr) {
    return Invalid("ferrite_vulkan_device: 'get_instance_proc_addr' finds no Vulkan 1.1 functions");
  }
  FERRITE_ASSIGN(borrowed->adapter,
                 Adapter::Examine(borrowed->functions, given.physical_device, given.queue_family));
  Adapter& adapter = *borrowed->adapter;
  const bool float_controls =
      HasFloatControls(info, std::min(given.api_version, adapter.properties().apiVersion));
  borrowed->wanted = Difference(adapter.Configure({}), enabled, float_controls);
  borrowed->withheld =
      Difference(adapter.Configure({.matrices = gpu::BackendOptions::Matrices::kWhereOffered}),
                 enabled, float_controls);
  adapter.Restrict(enabled, float_controls);
  return borrowed;
}

}  // namespace ferrite::vulkan
