#pragma once

#include <memory>

#include "providers/d3d12/device.h"

namespace ferrite::d3d12 {

// The adapter's configuration, corrected by the probes. Each runs once in a process.
StatusOr<Configuration> Configure(const Adapter& adapter, const gpu::BackendOptions& options);

std::unique_ptr<gpu::Backend> MakeBackend(std::unique_ptr<Device> device);
StatusOr<std::unique_ptr<gpu::Backend>> OpenBackend(const Adapter& adapter,
                                                    Configuration configuration);

}  // namespace ferrite::d3d12
