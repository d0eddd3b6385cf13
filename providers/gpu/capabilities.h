#pragma once

#include <cstdint>
#include <optional>

#include "core/kernel/legalise.h"

namespace ferrite::gpu {

// Selects a row of the tables of tile sizes.
enum class DeviceClass : uint8_t { kSoftware, kIntegrated, kDiscrete };

// The shape of a float16 matrix product, summed in float32, that a subgroup does in hardware.
using kernel::MatrixShape;

// What kernels may rely on. The defaults are the least that any supported device has.
struct Capabilities {
  DeviceClass device_class = DeviceClass::kIntegrated;
  kernel::Features features;
  int max_bindings = 4;
  int max_workgroup_size = 128;
  int max_workgroup_bytes = 16384;
  int64_t max_groups = 65535;  // On each axis.
  int64_t max_binding_bytes = int64_t{1} << 27;
  int64_t max_allocation_bytes = int64_t{1} << 30;
  int64_t binding_alignment = 256;
  // Whether the driver ends all loops of an invocation once they have run some number of times.
  bool cuts_long_loops = false;
  // Subgroups are full and of exactly this size, and have arithmetic. 0 when that is not certain.
  int subgroup_size = 0;
  std::optional<MatrixShape> matrix;
  int compute_units = 0;  // Each runs workgroups by itself. 0 when the device does not say.
};

}  // namespace ferrite::gpu
