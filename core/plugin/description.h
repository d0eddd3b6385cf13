#pragma once

#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"

// What a provider says of its devices before one is opened. Each text ends with a zero byte.
namespace ferrite::plugin {

// A device that has not been opened yet.
struct Description {
  ferrite_provider table;  // It has been through AdoptTable.
  ferrite_device_info info;
  uint32_t index = 0;
  const void* application_handles = nullptr;  // If set, `index` means nothing.
};

StatusOr<std::vector<ferrite_device_info>> DescribeDevices(const ferrite_provider& table);
// Fails if the provider has no device of that number.
StatusOr<Description> DescribeDevice(const ferrite_provider& table, uint32_t index);
// Fails if the provider cannot run on the application's device that `handles` describe.
StatusOr<Description> DescribeApplicationDevice(const ferrite_provider& table, const void* handles);

}  // namespace ferrite::plugin
