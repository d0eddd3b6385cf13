#pragma once

#include <memory>
#include <string>

#include "providers/d3d12/compiler/bundle.h"
#include "providers/d3d12/hlsl/emit.h"
#include "providers/d3d12/system.h"
#include "providers/gpu/probe.h"
#include "providers/gpu/provider.h"

namespace ferrite::d3d12 {

// What one session uses of an adapter.
struct Configuration {
  gpu::Capabilities capabilities;
  bool maps_tensors = false;
  bool maps_parameters = false;
  hlsl::Options shaders;
  bool optimise_shaders = true;
  std::string shader_cache;
  std::shared_ptr<hlsl::ShaderBundle> bundle;
  bool check = false;  // Whether each recording must pass CheckScript.
};

// What an adapter offers. It holds no device, because Windows replaces a removed one only after
// its last release.
class Adapter {
 public:
  static StatusOr<std::unique_ptr<Adapter>> Examine(const System& system, SystemAdapter about);

  const SystemAdapter& about() const { return about_; }
  gpu::DeviceClass device_class() const;
  bool shares_memory() const { return architecture_.UMA != FALSE; }
  // Takes the adapter at its word, which the probes may then correct.
  Configuration Configure(const gpu::BackendOptions& options) const;

  gpu::CapabilityProbes& probes() const { return probes_; }
  gpu::Verdict& float_order_verdict() const { return float_order_verdict_; }
  // A process probes once, but every plan must hold these.
  hlsl::ShaderBundle& probe_shaders() const { return probe_shaders_; }

 private:
  Adapter() = default;

  SystemAdapter about_;
  D3D12_FEATURE_DATA_D3D12_OPTIONS features_ = {};
  D3D12_FEATURE_DATA_ARCHITECTURE architecture_ = {};
  bool has_level_11_1_ = false;
  mutable gpu::CapabilityProbes probes_;
  mutable gpu::Verdict float_order_verdict_;
  mutable hlsl::ShaderBundle probe_shaders_;
};

}  // namespace ferrite::d3d12
