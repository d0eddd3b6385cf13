#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "providers/gpu/capabilities.h"
#include "providers/gpu/probe.h"
#include "providers/gpu/provider.h"
#include "providers/vulkan/feature_set.h"
#include "providers/vulkan/spirv/emit.h"

namespace ferrite::vulkan {

// How one session uses a device.
struct Configuration {
  gpu::Capabilities capabilities;
  spirv::Options shaders;
  std::set<std::string> extensions;
  FeatureSet features;
  // Otherwise the device has only one size.
  bool chooses_subgroup_size = false;
  // Whether the host may reach tensors without staging, where the memory allows it.
  bool may_map_tensors = false;
  uint32_t max_allocations = 4096;
};

// A physical device, and what it offers.
class Adapter {
 public:
  // Fails, with the reason, for a device that cannot run the provider. Without a `queue_family`, it
  // takes the first that can compute.
  static StatusOr<std::unique_ptr<Adapter>> Examine(
      const InstanceFunctions& vk, VkPhysicalDevice device,
      std::optional<uint32_t> queue_family = std::nullopt);
  // From now on it offers only these.
  void Restrict(FeatureSet enabled, bool float_controls);

  // Takes the device's word that it has float64.
  Configuration Configure(const gpu::BackendOptions& options) const;

  VkPhysicalDevice handle() const { return handle_; }
  gpu::DeviceClass device_class() const;
  // The names of the device and its driver, and the driver's version.
  std::string Description() const;
  const VkPhysicalDeviceProperties& properties() const { return properties_; }
  const VkPhysicalDeviceMemoryProperties& memory() const { return memory_; }
  uint32_t queue_family() const { return queue_family_; }
  // 0 when the queue has no timestamps.
  uint32_t timestamp_bits() const { return timestamp_bits_; }
  gpu::CapabilityProbes& probes() const { return probes_; }

 private:
  Adapter() = default;

  bool Has(const char* extension) const { return extensions_.contains(extension); }
  bool FindQueue(const InstanceFunctions& vk, std::optional<uint32_t> family);
  void QueryProperties(const InstanceFunctions& vk);
  Status FindMatrixShape(const InstanceFunctions& vk);

  void UseLimits(Configuration& use) const;
  void UseFloatControls(Configuration& use) const;
  void UseTypes(Configuration& use) const;
  void UseSubgroups(Configuration& use) const;
  void UseMatrices(Configuration& use) const;
  bool HasNativeMatrices() const;

  VkPhysicalDevice handle_ = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties_ = {};
  VkPhysicalDeviceMemoryProperties memory_ = {};
  uint32_t queue_family_ = 0;
  uint32_t timestamp_bits_ = 0;
  std::set<std::string> extensions_;
  FeatureSet features_;
  std::optional<gpu::MatrixShape> matrix_;
  mutable gpu::CapabilityProbes probes_;
  // Zeros where the extension is missing.
  VkPhysicalDeviceMaintenance3Properties allocations_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceSubgroupProperties subgroups_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties subgroup_sizes_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceFloatControlsProperties floats_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia_cores_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd_cores_ = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceDriverProperties driver_ = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
};

}  // namespace ferrite::vulkan
