#include "providers/vulkan/api.h"

#include "core/base/shared_library.h"

namespace ferrite::vulkan {

#define FERRITE_VULKAN_FIND(name) name = reinterpret_cast<PFN_##name>(find(owner, #name));

InstanceFunctions::InstanceFunctions(PFN_vkGetInstanceProcAddr find, VkInstance owner) {
  FERRITE_VULKAN_INSTANCE_FUNCTIONS(FERRITE_VULKAN_FIND)
  list_matrices = reinterpret_cast<decltype(list_matrices)>(
      find(owner, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
}

DeviceFunctions::DeviceFunctions(PFN_vkGetDeviceProcAddr find, VkDevice owner) {
  FERRITE_VULKAN_DEVICE_FUNCTIONS(FERRITE_VULKAN_FIND);
}

StatusOr<PFN_vkGetInstanceProcAddr> OpenLoader() {
#ifdef _WIN32
  const StatusOr<SharedLibrary> library = SharedLibrary::OpenSystem("vulkan-1.dll");
#else
  const StatusOr<SharedLibrary> library = SharedLibrary::OpenSystem("libvulkan.so.1");
#endif
  if (!library.ok()) {
    return absl::UnavailableError(
        absl::StrCat("no Vulkan driver is installed: ", library.status().message()));
  }
  const auto entry = library->Find<PFN_vkGetInstanceProcAddr>("vkGetInstanceProcAddr");
  if (entry != nullptr) return entry;
  return absl::UnavailableError("no Vulkan driver is installed: the loader has no entry point");
}

Status ToStatus(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return OkStatus();
  const auto because = [&](absl::StatusCode code, std::string_view cause) {
    return Status(code, absl::StrCat("cannot ", action, ": ", cause));
  };
  using Code = absl::StatusCode;
  switch (result) {
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return because(Code::kResourceExhausted, "out of device memory");
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_MEMORY_MAP_FAILED:
      return because(Code::kResourceExhausted, "the Vulkan driver is out of host memory");
    case VK_ERROR_TOO_MANY_OBJECTS:
      return because(Code::kResourceExhausted, "the Vulkan driver allows no more objects");
    case VK_ERROR_DEVICE_LOST:
      return because(Code::kUnavailable, "the Vulkan device was lost; create a new session");
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return because(Code::kUnavailable, "no Vulkan driver is installed");
    case VK_ERROR_INITIALIZATION_FAILED:
      return because(Code::kUnavailable, "the Vulkan driver failed to initialise");
    case VK_ERROR_LAYER_NOT_PRESENT:
      return because(Code::kUnavailable, "Vulkan's validation layer is not installed");
    default:
      return because(Code::kInternal, absl::StrCat("the Vulkan driver gave error ", result));
  }
}

}  // namespace ferrite::vulkan
