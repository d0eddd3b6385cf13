#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "providers/vulkan/adapter.h"
#include "providers/vulkan/api.h"

namespace ferrite::vulkan {

// The process's connection to Vulkan. There is one, never destroyed, because the ABI lists devices
// without a handle and loading the drivers is slow. Thread-safe.
//
// With FERRITE_VULKAN_VALIDATE=1 it runs under the validation layer, with synchronisation checks.
class Instance {
 public:
  // A failure is not remembered.
  static StatusOr<Instance*> Get();
  // Only for one that failed to start.
  ~Instance();

  const InstanceFunctions& functions() const { return functions_; }
  // The usable devices, likely fastest first. There is at least one.
  const std::vector<std::unique_ptr<Adapter>>& adapters() const { return adapters_; }

  // Fails with what the validation layer has said since the last call, if anything.
  Status TakeValidationMessages();

 private:
  Instance() = default;

  Status Connect();
  Status FindAdapters();
  Status Listen();
  static VKAPI_ATTR VkBool32 VKAPI_CALL OnMessage(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                  VkDebugUtilsMessageTypeFlagsEXT types,
                                                  const VkDebugUtilsMessengerCallbackDataEXT* data,
                                                  void* self);

  VkInstance handle_ = VK_NULL_HANDLE;
  InstanceFunctions functions_;
  std::vector<std::unique_ptr<Adapter>> adapters_;
  bool validating_ = false;
  std::mutex mutex_;
  std::string messages_;
};

}  // namespace ferrite::vulkan
