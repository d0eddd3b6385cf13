// The Vulkan provider's devices. providers/gpu has the rest of the ABI.

#include <cstdio>
#include <string>

#include "api/abi/ferrite_provider.h"
#include "providers/gpu/provider.h"
#include "providers/sdk/errors.h"
#include "providers/vulkan/backend.h"
#include "providers/vulkan/instance.h"

namespace ferrite::vulkan {
namespace {

std::string FingerprintOf(const Adapter& adapter) {
  const VkPhysicalDeviceProperties& device = adapter.properties();
  return absl::StrCat("vulkan-1-", absl::Hex(device.vendorID), "-", absl::Hex(device.deviceID), "-",
                      absl::Hex(device.driverVersion));
}

ferrite_provider_error* CountDevices(uint32_t* count) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(const Instance* instance, Instance::Get());
    *count = static_cast<uint32_t>(instance->adapters().size());
    return OkStatus();
  });
}

ferrite_provider_error* DescribeDevice(uint32_t index, ferrite_device_info* info) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(const Adapter* adapter, FindAdapter(index));
    std::snprintf(info->name, sizeof(info->name), "%s", adapter->Description().c_str());
    std::snprintf(info->fingerprint, sizeof(info->fingerprint), "%s",
                  FingerprintOf(*adapter).c_str());
    gpu::Describe(adapter->Configure({}).capabilities, *info);
    return OkStatus();
  });
}

ferrite_provider_error* Open(const ferrite_open_info* info, ferrite_device** device) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(const Adapter* adapter, FindAdapter(info->device_index));
    FERRITE_ASSIGN(Configuration configuration,
                   Configure(*adapter, gpu::ReadOptions(*info->services)));
    FERRITE_ASSIGN(std::unique_ptr<gpu::Backend> backend,
                   OpenBackend(*adapter, std::move(configuration)));
    *device = gpu::NewDevice(std::move(backend), *info->services, FingerprintOf(*adapter).c_str());
    return OkStatus();
  });
}

}  // namespace
}  // namespace ferrite::vulkan

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  using namespace ferrite;
  static const ferrite_provider table =
      gpu::CompleteTable({.name = "vulkan",
                          .count_devices = vulkan::CountDevices,
                          .describe_device = vulkan::DescribeDevice,
                          .open = vulkan::Open});
  return sdk::Connect(host) ? &table : nullptr;
}
