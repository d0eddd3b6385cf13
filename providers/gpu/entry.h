#pragma once

#include <memory>
#include <string>
#include <vector>

#include "providers/gpu/provider.h"
#include "providers/sdk/errors.h"

// Makes a provider of a graphics API's list of devices and its way to open one.
namespace ferrite::gpu {

struct Offer {
  std::string name;
  uint32_t vendor = 0;
  uint32_t model = 0;
  uint64_t driver_version = 0;
  Capabilities capabilities;  // With the default options.
  // For the application's device: the features that it has left off, and which of those would help.
  std::vector<std::string> withheld;
  std::vector<std::string> wanted;
};

struct Api {
  const char* name;
  // Gives the same devices each time, once it has succeeded.
  StatusOr<std::vector<Offer>> (*list)();
  StatusOr<std::unique_ptr<Backend>> (*open)(size_t index, const BackendOptions& options);
  // The same for the application's device, which the API's public header says how to describe.
  StatusOr<Offer> (*describe_borrowed)(const void* handles);
  StatusOr<std::unique_ptr<Backend>> (*borrow)(const void* handles, const BackendOptions& options);
};

ferrite_provider_error* CountDevices(const Api& api, uint32_t* count);
ferrite_provider_error* DescribeDevice(const Api& api, uint32_t index, ferrite_device_info* info);
ferrite_provider_error* DescribeBorrowed(const Api& api, const void* handles,
                                         ferrite_device_info* info);
ferrite_provider_error* OpenDevice(const Api& api, const ferrite_open_info* info,
                                   ferrite_device** device);

// The whole of a plugin's entry point.
template <const Api& kApi>
const ferrite_provider* Enter(const ferrite_host* host) {
  static const ferrite_provider table = CompleteTable(
      {.name = kApi.name,
       .count_devices = [](auto... arguments) { return CountDevices(kApi, arguments...); },
       .describe_device = [](auto... arguments) { return DescribeDevice(kApi, arguments...); },
       .open = [](auto... arguments) { return OpenDevice(kApi, arguments...); },
       .describe_application_device =
           [](auto... arguments) { return DescribeBorrowed(kApi, arguments...); }});
  return sdk::Connect(host) ? &table : nullptr;
}

}  // namespace ferrite::gpu
