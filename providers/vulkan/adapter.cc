#include "providers/vulkan/adapter.h"

#include <algorithm>

namespace ferrite::vulkan {
namespace {

// Beyond these, a larger limit gains nothing.
constexpr uint32_t kMostBindings = 128;
constexpr uint32_t kLargestWorkgroup = 1024;
constexpr uint32_t kMostWorkgroupBytes = 1 << 20;
// An element's position in a binding, and a group's in a grid, must fit a 32-bit index.
constexpr uint32_t kLargestIndex = 0x7FFFFF00;
constexpr uint32_t kPreferredSubgroupSize = 32;

// A module may set one mode differently for each width only as far as the device allows.
void Reconcile(VkShaderFloatControlsIndependence independence, bool& half, bool& single,
               bool& twice) {
  if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL) return;
  half = twice = half && twice;
  if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE) {
    half = single = twice = half && single;
  }
}

}  // namespace

StatusOr<std::unique_ptr<Adapter>> Adapter::Examine(const InstanceFunctions& vk,
                                                    VkPhysicalDevice device,
                                                    std::optional<uint32_t> queue_family) {
  std::unique_ptr<Adapter> adapter(new Adapter);
  adapter->handle_ = device;
  vk.vkGetPhysicalDeviceProperties(device, &adapter->properties_);
  const char* name = adapter->properties_.deviceName;
  if (adapter->properties_.apiVersion < VK_API_VERSION_1_1) {
    return Unsupported(name, " has Vulkan 1.0, and 1.1 is needed");
  }
  if (!adapter->FindQueue(vk, queue_family)) {
    return queue_family ? Invalid(name, " has no queue family ", *queue_family, " that can compute")
                        : Unsupported(name, " has no compute queue");
  }
  FERRITE_ASSIGN(
      const std::vector<VkExtensionProperties> extensions,
      List<VkExtensionProperties>("list a device's extensions",
                                  vk.vkEnumerateDeviceExtensionProperties, device, nullptr));
  for (const VkExtensionProperties& each : extensions)
    adapter->extensions_.insert(each.extensionName);
  vk.vkGetPhysicalDeviceFeatures2(device, adapter->features_.Link(adapter->extensions_));
  vk.vkGetPhysicalDeviceMemoryProperties(device, &adapter->memory_);
  adapter->QueryProperties(vk);
  FERRITE_TRY(adapter->FindMatrixShape(vk));
  return adapter;
}

void Adapter::Restrict(FeatureSet enabled, bool float_controls) {
  const std::vector<FeatureSet::Flag> allowed = enabled.Flags();
  const std::vector<FeatureSet::Flag> offered = features_.Flags();
  for (size_t k = 0; k < offered.size(); ++k) *offered[k].value &= *allowed[k].value;
  if (!float_controls) extensions_.erase(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
}

bool Adapter::FindQueue(const InstanceFunctions& vk, std::optional<uint32_t> family) {
  uint32_t count = 0;
  vk.vkGetPhysicalDeviceQueueFamilyProperties(handle_, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk.vkGetPhysicalDeviceQueueFamilyProperties(handle_, &count, families.data());
  for (; queue_family_ < count; ++queue_family_) {
    if (family.value_or(queue_family_) != queue_family_) continue;
    timestamp_bits_ = families[queue_family_].timestampValidBits;
    if ((families[queue_family_].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) return true;
  }
  return false;
}

void Adapter::QueryProperties(const InstanceFunctions& vk) {
  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  Chain(all, allocations_);
  Chain(all, subgroups_);
  if (Has(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) Chain(all, subgroup_sizes_);
  if (Has(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) Chain(all, floats_);
  if (Has(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) Chain(all, driver_);
  if (Has(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) Chain(all, nvidia_cores_);
  if (Has(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) Chain(all, amd_cores_);
  vk.vkGetPhysicalDeviceProperties2(handle_, &all);
}

// The first shape listed is the driver's favourite.
Status Adapter::FindMatrixShape(const InstanceFunctions& vk) {
  if (features_.matrices.supported == VK_FALSE || vk.list_matrices == nullptr) return OkStatus();
  FERRITE_ASSIGN(const std::vector<MatrixProperties> offers,
                 List<MatrixProperties>("list a device's matrices", vk.list_matrices, handle_));
  const auto found = std::ranges::find_if(offers, [](const MatrixProperties& offer) {
    using Offer = MatrixProperties;
    return offer.a_type == Offer::kFloat16 && offer.b_type == Offer::kFloat16 &&
           offer.c_type == Offer::kFloat32 && offer.result_type == Offer::kFloat32 &&
           offer.saturates == VK_FALSE && offer.scope == Offer::kSubgroupScope;
  });
  if (found != offers.end()) {
    matrix_ = {static_cast<int>(found->rows), static_cast<int>(found->columns),
               static_cast<int>(found->depth)};
  }
  return OkStatus();
}

gpu::DeviceClass Adapter::device_class() const {
  if (properties_.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) return gpu::DeviceClass::kSoftware;
  return properties_.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
             ? gpu::DeviceClass::kDiscrete
             : gpu::DeviceClass::kIntegrated;
}

std::string Adapter::Description() const {
  if (!Has(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) return properties_.deviceName;
  return absl::StrCat(properties_.deviceName, ", driver ", driver_.driverName, " ",
                      driver_.driverInfo);
}

Configuration Adapter::Configure(const gpu::BackendOptions& options) const {
  Configuration use;
  use.capabilities.device_class = options.device_class.value_or(device_class());
  if (options.minimal) return use;
  use.may_map_tensors = device_class() != gpu::DeviceClass::kDiscrete;
  UseLimits(use);
  UseFloatControls(use);
  UseTypes(use);
  UseSubgroups(use);
  using Matrices = gpu::BackendOptions::Matrices;
  if (options.matrices == Matrices::kWhereOffered ||
      (options.matrices == Matrices::kWhereNative && HasNativeMatrices())) {
    UseMatrices(use);
  }
  return use;
}

void Adapter::UseLimits(Configuration& use) const {
  const VkPhysicalDeviceLimits& limits = properties_.limits;
  gpu::Capabilities& device = use.capabilities;
  device.max_bindings = static_cast<int>(
      std::min({limits.maxPerStageDescriptorStorageBuffers, limits.maxDescriptorSetStorageBuffers,
                limits.maxPerStageResources - 1, kMostBindings}));
  device.max_workgroup_size =
      static_cast<int>(std::min({limits.maxComputeWorkGroupInvocations,
                                 limits.maxComputeWorkGroupSize[0], kLargestWorkgroup}));
  device.max_workgroup_bytes =
      static_cast<int>(std::min(limits.maxComputeSharedMemorySize, kMostWorkgroupBytes));
  device.max_groups = std::min(std::ranges::min(limits.maxComputeWorkGroupCount), kLargestIndex);
  device.max_binding_bytes = std::min(limits.maxStorageBufferRange, kLargestIndex);
  // No buffer need be larger than 4 GiB without VK_KHR_maintenance4.
  device.max_allocation_bytes =
      static_cast<int64_t>(std::min<uint64_t>(allocations_.maxMemoryAllocationSize, UINT32_MAX) /
                           gpu::kAlignment * gpu::kAlignment);
  device.binding_alignment = static_cast<int64_t>(limits.minStorageBufferOffsetAlignment);
  device.compute_units =
      static_cast<int>(std::max(nvidia_cores_.shaderSMCount, amd_cores_.activeComputeUnitCount));
  use.max_allocations = limits.maxMemoryAllocationCount;
}

void Adapter::UseFloatControls(Configuration& use) const {
  if (!Has(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) return;
  use.extensions.insert(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
  const auto controls = [](VkBool32 specials, VkBool32 denormals, VkBool32 even) {
    return spirv::FloatControls{specials != VK_FALSE, denormals != VK_FALSE, even != VK_FALSE};
  };
  spirv::FloatControls& half = use.shaders.float16;
  spirv::FloatControls& single = use.shaders.float32;
  spirv::FloatControls& twice = use.shaders.float64;
  half = controls(floats_.shaderSignedZeroInfNanPreserveFloat16,
                  floats_.shaderDenormPreserveFloat16, floats_.shaderRoundingModeRTEFloat16);
  single = controls(floats_.shaderSignedZeroInfNanPreserveFloat32,
                    floats_.shaderDenormPreserveFloat32, floats_.shaderRoundingModeRTEFloat32);
  twice = controls(floats_.shaderSignedZeroInfNanPreserveFloat64,
                   floats_.shaderDenormPreserveFloat64, floats_.shaderRoundingModeRTEFloat64);
  Reconcile(floats_.denormBehaviorIndependence, half.preserve_denormals, single.preserve_denormals,
            twice.preserve_denormals);
  Reconcile(floats_.roundingModeIndependence, half.round_to_even, single.round_to_even,
            twice.round_to_even);
}

void Adapter::UseTypes(Configuration& use) const {
  const auto take = [&](VkBool32 offered, VkBool32& enabled, const char* extension = nullptr) {
    enabled = offered;
    if (offered != VK_FALSE && extension != nullptr) use.extensions.insert(extension);
    return offered != VK_FALSE;
  };
  FeatureSet& on = use.features;
  kernel::Features& has = use.capabilities.features;
  has.int64 = take(features_.core.features.shaderInt64, on.core.features.shaderInt64);
  has.float64 =
      has.int64 && take(features_.core.features.shaderFloat64, on.core.features.shaderFloat64);
  has.int64_atomics = has.int64 && take(features_.atomics.shaderBufferInt64Atomics,
                                        on.atomics.shaderBufferInt64Atomics,
                                        VK_KHR_SHADER_ATOMIC_INT64_EXTENSION_NAME);
  has.storage8 = take(features_.storage8.storageBuffer8BitAccess,
                      on.storage8.storageBuffer8BitAccess, VK_KHR_8BIT_STORAGE_EXTENSION_NAME);
  has.storage16 =
      take(features_.storage16.storageBuffer16BitAccess, on.storage16.storageBuffer16BitAccess);
  has.storage_float16 = has.storage16 && use.shaders.float16.round_to_even;
  // No API reports this. lavapipe divides with the processor's own instruction.
  has.exact_division = driver_.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
}

void Adapter::UseSubgroups(Configuration& use) const {
  constexpr VkSubgroupFeatureFlags kNeeded =
      VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
  const bool can_choose =
      features_.subgroups.subgroupSizeControl != VK_FALSE &&
      (subgroup_sizes_.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  if (features_.subgroups.computeFullSubgroups == VK_FALSE ||
      (subgroups_.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0 ||
      (subgroups_.supportedOperations & kNeeded) != kNeeded ||
      (!can_choose && subgroup_sizes_.minSubgroupSize != subgroup_sizes_.maxSubgroupSize)) {
    return;
  }
  use.extensions.insert(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  use.features.subgroups = features_.subgroups;
  use.chooses_subgroup_size = can_choose;
  const uint32_t size = std::clamp(kPreferredSubgroupSize, subgroup_sizes_.minSubgroupSize,
                                   subgroup_sizes_.maxSubgroupSize);
  gpu::Capabilities& device = use.capabilities;
  device.subgroup_size = static_cast<int>(size);
  if (can_choose) {
    device.max_workgroup_size = static_cast<int>(std::min<uint64_t>(
        device.max_workgroup_size, uint64_t{size} * subgroup_sizes_.maxComputeWorkgroupSubgroups));
  }
}

void Adapter::UseMatrices(Configuration& use) const {
  if (!matrix_ || use.capabilities.subgroup_size == 0 ||
      features_.narrow.shaderFloat16 == VK_FALSE ||
      features_.memory_model.vulkanMemoryModel == VK_FALSE ||
      features_.memory_model.vulkanMemoryModelDeviceScope == VK_FALSE) {
    return;
  }
  use.extensions.insert({kMatrixExtension, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME,
                         VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME});
  use.features.matrices.supported = VK_TRUE;
  use.features.narrow.shaderFloat16 = VK_TRUE;
  use.features.memory_model.vulkanMemoryModel = VK_TRUE;
  use.features.memory_model.vulkanMemoryModelDeviceScope = VK_TRUE;
  use.capabilities.matrix = matrix_;
}

// Other drivers also offer matrices on devices where they emulate them, more slowly than our tiles.
bool Adapter::HasNativeMatrices() const {
  return driver_.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY ||
         driver_.driverID == VK_DRIVER_ID_MESA_RADV;
}

}  // namespace ferrite::vulkan
