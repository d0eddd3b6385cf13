#pragma once

#include <memory>
#include <string>

#include "providers/vulkan/adapter.h"
// The header above leaves out Vulkan's prototypes.
#include "api/ferrite_vulkan.h"

namespace ferrite::vulkan {

// The application's device and queue, checked.
struct Borrowed {
  // `handles` should be a ferrite_vulkan_device.
  static StatusOr<std::shared_ptr<const Borrowed>> Read(const void* handles);

  ferrite_vulkan_device handles;  // Without the create_info.
  InstanceFunctions functions;
  std::unique_ptr<Adapter> adapter;  // Offers only what the application has enabled.
  bool has_timelines = false;
  // What the provider would enable on a device of its own, and the application has not.
  std::vector<std::string> wanted;
  // The same with every option on, which tells apart devices that compile differently.
  std::vector<std::string> withheld;
};

}  // namespace ferrite::vulkan
