#pragma once

#include <memory>

#include "providers/gpu/backend.h"
#include "providers/vulkan/device.h"

namespace ferrite::vulkan {

StatusOr<std::unique_ptr<gpu::CommandList>> CreateCommandList(Device& device);

}  // namespace ferrite::vulkan
