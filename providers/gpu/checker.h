#pragma once

#include "providers/gpu/backend.h"

namespace ferrite::gpu {

// Finds what software drivers forgive and hardware does not: a missing barrier, a range outside its
// memory, a misaligned binding, or a passed limit. It shares no logic with the Recorder.
Status CheckCommands(const Capabilities& device, const Commands& commands);

}  // namespace ferrite::gpu
