#pragma once

#include <memory>

#include "providers/d3d12/device.h"

namespace ferrite::d3d12 {

StatusOr<std::unique_ptr<gpu::CommandList>> CreateCommandList(Device& device);

}  // namespace ferrite::d3d12
