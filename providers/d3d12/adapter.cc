#include "providers/d3d12/adapter.h"

#include <algorithm>

#include "providers/d3d12/compiler/cache.h"

namespace ferrite::d3d12 {
namespace {

// Of cs_5_0.
constexpr int kLargestWorkgroup = 1024;
constexpr int kMostWorkgroupBytes = 32768;
constexpr int kFewestViews = 8;
constexpr int kMostViews = 64;
constexpr int64_t kRawViewAlignment = 16;
// A view holds 2^27 words. Qualcomm's drivers manage less, so they keep the default.
constexpr int64_t kLargestView = int64_t{1} << 29;
constexpr uint32_t kQualcommVendors[] = {0x4D4F4351, 0x5143};
constexpr int64_t kLargestResource = (int64_t{1} << 31) - 65536;

template <typename Data>
bool Query(ID3D12Device& device, D3D12_FEATURE feature, Data& data) {
  return SUCCEEDED(device.CheckFeatureSupport(feature, &data, sizeof(data)));
}

}  // namespace

StatusOr<std::unique_ptr<Adapter>> Adapter::Examine(const System& system, SystemAdapter about) {
  SystemDevice made;
  FERRITE_TRY(ToStatus(system.CreateDevice(about, made), absl::StrCat("open ", about.name)));
  std::unique_ptr<Adapter> adapter(new Adapter);
  adapter->about_ = std::move(about);
  // What goes unanswered stays zero, which is the least.
  Query(*made.device, D3D12_FEATURE_D3D12_OPTIONS, adapter->features_);
  Query(*made.device, D3D12_FEATURE_ARCHITECTURE, adapter->architecture_);
  const D3D_FEATURE_LEVEL asked[] = {D3D_FEATURE_LEVEL_11_0, D3D_FEATURE_LEVEL_11_1};
  D3D12_FEATURE_DATA_FEATURE_LEVELS levels = {std::size(asked), asked};
  adapter->has_level_11_1_ = Query(*made.device, D3D12_FEATURE_FEATURE_LEVELS, levels) &&
                             levels.MaxSupportedFeatureLevel >= D3D_FEATURE_LEVEL_11_1;
  return adapter;
}

gpu::DeviceClass Adapter::device_class() const {
  if (about_.is_software) return gpu::DeviceClass::kSoftware;
  return shares_memory() ? gpu::DeviceClass::kIntegrated : gpu::DeviceClass::kDiscrete;
}

Configuration Adapter::Configure(const gpu::BackendOptions& options) const {
  Configuration use = {.optimise_shaders = options.optimise_shaders,
                       .shader_cache = options.shader_cache.value_or(hlsl::DefaultCacheFolder()),
                       .bundle = std::make_shared<hlsl::ShaderBundle>(options.blob),
                       .check = gpu::IsSwitchedOn("FERRITE_GPU_CHECK")};
  gpu::Capabilities& device = use.capabilities;
  device.device_class = options.device_class.value_or(device_class());
  device.max_bindings = kFewestViews;
  device.max_workgroup_size = kLargestWorkgroup;
  device.max_workgroup_bytes = kMostWorkgroupBytes - hlsl::kOwnWorkgroupBytes;
  device.binding_alignment = kRawViewAlignment;
  if (options.minimal) return use;

  if (has_level_11_1_ || features_.ResourceBindingTier >= D3D12_RESOURCE_BINDING_TIER_2) {
    device.max_bindings = kMostViews;
  }
  if (std::ranges::count(kQualcommVendors, about_.vendor) == 0) {
    device.max_binding_bytes = kLargestView;
  }
  device.max_allocation_bytes = kLargestResource;
  device.features.float64 = features_.DoublePrecisionFloatShaderOps != FALSE;
  use.maps_tensors = shares_memory() && architecture_.CacheCoherentUMA != FALSE;
  use.maps_parameters = shares_memory();
  return use;
}

}  // namespace ferrite::d3d12
