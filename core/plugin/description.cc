#include "core/plugin/description.h"

#include "core/plugin/host.h"

namespace ferrite::plugin {
namespace {

template <typename Describe, typename Which>
StatusOr<ferrite_device_info> AskForInfo(const ferrite_provider& table, Describe describe,
                                         Which which) {
  ferrite_device_info info = {sizeof(info)};
  FERRITE_TRY(TakeError(table, describe(which, &info)));
  info.name[sizeof(info.name) - 1] = '\0';
  info.fingerprint[sizeof(info.fingerprint) - 1] = '\0';
  return info;
}

StatusOr<uint32_t> CountDevices(const ferrite_provider& table) {
  constexpr uint32_t kMostDevices = 1024;
  uint32_t count = 0;
  FERRITE_TRY(TakeError(table, table.count_devices(&count)));
  if (count <= kMostDevices) return count;
  return Internal("provider '", table.name, "' says that it has ", count, " devices");
}

}  // namespace

StatusOr<std::vector<ferrite_device_info>> DescribeDevices(const ferrite_provider& table) {
  FERRITE_ASSIGN(const uint32_t count, CountDevices(table));
  std::vector<ferrite_device_info> devices;
  for (uint32_t index = 0; index < count; ++index) {
    FERRITE_ASSIGN(devices.emplace_back(), AskForInfo(table, table.describe_device, index));
  }
  return devices;
}

StatusOr<Description> DescribeDevice(const ferrite_provider& table, uint32_t index) {
  FERRITE_ASSIGN(const uint32_t count, CountDevices(table));
  if (index >= count) {
    return NotFound("provider '", table.name, "' has no device ", index, "; it has ", count,
                    ", numbered from 0");
  }
  FERRITE_ASSIGN(const ferrite_device_info info, AskForInfo(table, table.describe_device, index));
  return Description{table, info, index};
}

StatusOr<Description> DescribeApplicationDevice(const ferrite_provider& table,
                                                const void* handles) {
  if (!table.describe_application_device || !table.import_buffer || !table.buffers_overlap ||
      !table.copy_buffer || !table.begin_run || !table.end_run) {
    return Unsupported("provider '", table.name,
                       "' cannot run on the application's device; the first 'provider' option "
                       "must name one that can, such as vulkan or d3d12");
  }
  FERRITE_ASSIGN(const ferrite_device_info info,
                 AskForInfo(table, table.describe_application_device, handles));
  return Description{table, info, 0, handles};
}

}  // namespace ferrite::plugin
