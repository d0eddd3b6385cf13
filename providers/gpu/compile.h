#pragma once

#include <memory>

#include "api/abi/ferrite_provider.h"
#include "providers/gpu/program.h"

namespace ferrite::gpu {

// Turns an abi::Program into dispatches, and builds the pipelines for its typical sizes.
StatusOr<std::unique_ptr<Program>> Compile(Device& device, ferrite_bytes steps);

}  // namespace ferrite::gpu
