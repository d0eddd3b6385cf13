#pragma once

#include <memory>

#include "providers/gpu/backend.h"
#include "providers/gpu/provider.h"
#include "providers/vulkan/borrowed.h"

namespace ferrite::vulkan {

// `index` is into Instance::adapters.
StatusOr<const Adapter*> FindAdapter(uint32_t index);

// The adapter's configuration, corrected by the probes. Each runs once in a process.
StatusOr<Configuration> Configure(const Adapter& adapter, const gpu::BackendOptions& options);

// `configuration` may ask for less than Configure gave.
StatusOr<std::unique_ptr<gpu::Backend>> OpenBackend(const Adapter& adapter,
                                                    Configuration configuration);

// On the application's device, which it also probes.
StatusOr<std::unique_ptr<gpu::Backend>> BorrowBackend(
    const std::shared_ptr<const Borrowed>& borrowed, const gpu::BackendOptions& options);

}  // namespace ferrite::vulkan
