#pragma once

#include <memory>

#include "providers/gpu/backend.h"

namespace ferrite::gpu {

// Whether a device that offers float64 computes it at full precision, which no API promises.
StatusOr<bool> ProbeFloat64(std::unique_ptr<Backend> backend);

}  // namespace ferrite::gpu
