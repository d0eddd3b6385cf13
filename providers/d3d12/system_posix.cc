// vkd3d, whose adapters are Vulkan's devices.

#include "providers/d3d12/system.h"

#define VK_NO_PROTOTYPES
#include <vkd3d_utils.h>

#include <chrono>
#include <limits>
#include <span>
#include <thread>

#include "core/base/shared_library.h"

namespace ferrite::d3d12 {
namespace {

using OwnedInstance = std::unique_ptr<vkd3d_instance, decltype(&vkd3d_instance_decref)>;

class Vkd3d final : public System {
 public:
  Vkd3d(PFN_vkGetInstanceProcAddr find, OwnedInstance instance)
      : find_(find), instance_(std::move(instance)) {}

  std::vector<SystemAdapter> ListAdapters() const override {
    VkInstance vulkan = vkd3d_instance_get_vk_instance(instance_.get());
    const auto list = reinterpret_cast<PFN_vkEnumeratePhysicalDevices>(
        find_(vulkan, "vkEnumeratePhysicalDevices"));
    uint32_t count = 0;
    if (list(vulkan, &count, nullptr) < 0) return {};
    std::vector<VkPhysicalDevice> devices(count);
    if (list(vulkan, &count, devices.data()) < 0) return {};
    std::vector<SystemAdapter> adapters;
    for (VkPhysicalDevice device : std::span(devices).first(count)) {
      adapters.push_back(Describe(vulkan, device));
    }
    return adapters;
  }

  HRESULT CreateDevice(const SystemAdapter& adapter, SystemDevice& made) const override {
    const vkd3d_device_create_info info = {
        .type = VKD3D_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .minimum_feature_level = D3D_FEATURE_LEVEL_11_0,
        .instance = instance_.get(),
        .vk_physical_device = reinterpret_cast<VkPhysicalDevice>(adapter.id)};
    return vkd3d_create_device(&info, IID_ID3D12Device, Out(made.device));
  }

  std::optional<SystemAdapter> FindAdapter(SystemDevice& made) const override {
    ID3D12Device* device = made.device.get();
    return Describe(vkd3d_instance_get_vk_instance(vkd3d_instance_from_device(device)),
                    vkd3d_get_vk_physical_device(device));
  }

  HRESULT Serialise(const D3D12_ROOT_SIGNATURE_DESC& signature, ID3DBlob** made) const override {
    return vkd3d_serialize_root_signature(&signature, D3D_ROOT_SIGNATURE_VERSION_1_0, made,
                                          nullptr);
  }

  int64_t SpareBytes(const SystemDevice&, bool) const override {
    return std::numeric_limits<int64_t>::max();
  }

  HRESULT Wait(ID3D12Fence& fence, uint64_t value) const override {
    const std::unique_ptr<void, void (*)(HANDLE)> event(vkd3d_create_event(), vkd3d_destroy_event);
    if (event == nullptr) return E_OUTOFMEMORY;
    const HRESULT result = fence.SetEventOnCompletion(value, event.get());
    if (SUCCEEDED(result)) vkd3d_wait_event(event.get(), VKD3D_INFINITE);
    return result;
  }

  // vkd3d's events have no timeout.
  HRESULT WaitOrStop(ID3D12Fence& fence, uint64_t value,
                     absl::FunctionRef<bool()> stop) const override {
    while (fence.GetCompletedValue() < value && !stop())
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    return S_OK;
  }

 private:
  SystemAdapter Describe(VkInstance vulkan, VkPhysicalDevice device) const {
    const auto describe = reinterpret_cast<PFN_vkGetPhysicalDeviceProperties>(
        find_(vulkan, "vkGetPhysicalDeviceProperties"));
    VkPhysicalDeviceProperties about;
    describe(device, &about);
    return {.name = absl::StrCat(about.deviceName, ", through vkd3d"),
            .vendor = about.vendorID,
            .model = about.deviceID,
            .driver_version = about.driverVersion,
            .is_software = about.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
            .id = reinterpret_cast<uintptr_t>(device)};
  }

  PFN_vkGetInstanceProcAddr find_;
  OwnedInstance instance_;
};

}  // namespace

StatusOr<std::unique_ptr<System>> System::Connect() {
  const Status no_driver = absl::UnavailableError(
      "there is no Direct3D 12 adapter: vkd3d needs a Vulkan driver, and found none");
  const StatusOr<SharedLibrary> loader = SharedLibrary::OpenSystem("libvulkan.so.1");
  if (!loader.ok()) return no_driver;
  const vkd3d_instance_create_info info = {
      .type = VKD3D_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
      .pfn_signal_event = vkd3d_signal_event,
      .wchar_size = sizeof(WCHAR),
      .pfn_vkGetInstanceProcAddr =
          loader->Find<PFN_vkGetInstanceProcAddr>("vkGetInstanceProcAddr")};
  vkd3d_instance* instance = nullptr;
  if (FAILED(vkd3d_create_instance(&info, &instance))) return no_driver;
  return std::make_unique<Vkd3d>(info.pfn_vkGetInstanceProcAddr,
                                 OwnedInstance(instance, vkd3d_instance_decref));
}

}  // namespace ferrite::d3d12
