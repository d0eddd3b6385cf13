#include "providers/vulkan/instance.h"

#include <algorithm>

#include "providers/gpu/provider.h"

namespace ferrite::vulkan {
namespace {

constexpr size_t kMaxMessageBytes = 8192;

// VK_EXT_layer_settings, which is newer than some distributions' headers.
struct LayerSetting {
  const char* layer = "VK_LAYER_KHRONOS_validation";
  const char* name = nullptr;
  int32_t type = 0;  // VkBool32.
  uint32_t count = 1;
  const VkBool32* values = nullptr;
};

struct LayerSettings {
  VkStructureType sType = static_cast<VkStructureType>(1000496000);
  const void* pNext = nullptr;
  uint32_t count = 0;
  const LayerSetting* settings = nullptr;
};

int Rank(const std::unique_ptr<Adapter>& adapter) {
  return -static_cast<int>(adapter->device_class());
}

}  // namespace

StatusOr<Instance*> Instance::Get() {
  static std::mutex mutex;
  static Instance* shared = nullptr;
  const std::lock_guard lock(mutex);
  if (shared != nullptr) return shared;
  std::unique_ptr<Instance> instance(new Instance);
  FERRITE_TRY(instance->Connect());
  FERRITE_TRY(instance->FindAdapters());
  if (instance->validating_) FERRITE_TRY(instance->Listen());
  return shared = instance.release();
}

Instance::~Instance() {
  if (functions_.vkDestroyInstance != nullptr) functions_.vkDestroyInstance(handle_, nullptr);
}

Status Instance::Connect() {
  FERRITE_ASSIGN(const PFN_vkGetInstanceProcAddr find, OpenLoader());
  if (find(nullptr, "vkEnumerateInstanceVersion") == nullptr) {
    return absl::UnavailableError("the Vulkan loader has version 1.0, and 1.1 is needed");
  }
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .pEngineName = "Ferrite",
                                         .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};

  const VkBool32 on = VK_TRUE;
  const LayerSetting settings[] = {{.name = "validate_sync", .values = &on},
                                   {.name = "syncval_shader_accesses_heuristic", .values = &on}};
  const LayerSettings all_settings = {.count = std::size(settings), .settings = settings};
  // Layers that predate the settings take this instead.
  const auto synchronisation = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features = {.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                            .pNext = &all_settings,
                                            .enabledValidationFeatureCount = 1,
                                            .pEnabledValidationFeatures = &synchronisation};
  const char* const extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                    VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  validating_ = gpu::IsSwitchedOn("FERRITE_VULKAN_VALIDATE");
  if (validating_) {
    info.pNext = &features;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &settings[0].layer;
    info.enabledExtensionCount = std::size(extensions);
    info.ppEnabledExtensionNames = extensions;
  }
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  FERRITE_TRY(ToStatus(create(&info, nullptr, &handle_), "start Vulkan"));
  functions_ = InstanceFunctions(find, handle_);
  return OkStatus();
}

Status Instance::FindAdapters() {
  // The loader reports drivers without devices as a failure.
  const StatusOr<std::vector<VkPhysicalDevice>> devices =
      List<VkPhysicalDevice>("list devices", functions_.vkEnumeratePhysicalDevices, handle_);
  std::string refusals = devices.ok() ? "" : absl::StrCat("; ", devices.status().message());
  for (VkPhysicalDevice device : devices.value_or(std::vector<VkPhysicalDevice>())) {
    StatusOr<std::unique_ptr<Adapter>> adapter = Adapter::Examine(functions_, device);
    if (adapter.ok()) {
      adapters_.push_back(*std::move(adapter));
    } else {
      absl::StrAppend(&refusals, "; ", adapter.status().message());
    }
  }
  std::ranges::stable_sort(adapters_, {}, Rank);
  if (!adapters_.empty()) return OkStatus();
  return absl::UnavailableError(absl::StrCat("there is no usable Vulkan device", refusals));
}

Status Instance::Listen() {
  messages_.reserve(kMaxMessageBytes);
  const VkDebugUtilsMessengerCreateInfoEXT info = {
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = OnMessage,
      .pUserData = this};
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  return ToStatus(functions_.vkCreateDebugUtilsMessengerEXT(handle_, &info, nullptr, &messenger),
                  "listen to the validation layer");
}

// Stays within the reserved bytes, because no exception may pass through the driver.
VkBool32 Instance::OnMessage(VkDebugUtilsMessageSeverityFlagBitsEXT,
                             VkDebugUtilsMessageTypeFlagsEXT,
                             const VkDebugUtilsMessengerCallbackDataEXT* data, void* self) {
  Instance& instance = *static_cast<Instance*>(self);
  const std::lock_guard lock(instance.mutex_);
  for (const std::string_view part : {"\n", data->pMessage})
    instance.messages_ += part.substr(0, kMaxMessageBytes - instance.messages_.size());
  return VK_FALSE;
}

Status Instance::TakeValidationMessages() {
  if (!validating_) return OkStatus();
  const std::lock_guard lock(mutex_);
  if (messages_.empty()) return OkStatus();
  Status status = Internal("Vulkan's validation layer reported:", messages_);
  messages_.clear();
  return status;
}

}  // namespace ferrite::vulkan
