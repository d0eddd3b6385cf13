#pragma once

#include <memory>

#include "providers/gpu/backend.h"
#include "providers/gpu/counters.h"

namespace ferrite::gpu {

// Counts what `backend` is asked for. With `check`, every recording must also pass CheckCommands,
// and memory that the host can reach starts out as NaNs. `binding_bytes` is that of DeviceOptions.
std::unique_ptr<Backend> Observe(std::unique_ptr<Backend> backend, Counters& counters, bool check,
                                 int64_t binding_bytes);

}  // namespace ferrite::gpu
