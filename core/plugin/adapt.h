#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"

namespace ferrite::plugin {

// Rewrites the kernels of `steps`, an abi::Program, to use only the features that `device` has.
// The result is empty when they already do.
StatusOr<std::vector<uint8_t>> Adapt(std::span<const uint8_t> steps,
                                     const ferrite_device_info& device, bool has_own_memory);

}  // namespace ferrite::plugin
