#pragma once

#include "providers/gpu/backend.h"

namespace ferrite::gpu {

struct Access {
  Slice slice;
  bool written;
  size_t command;
};

// Fails if two commands that no barrier separates touch the same byte, and either writes it.
Status CheckUnordered(std::vector<Access> accesses);

// Finds what software drivers forgive and hardware does not: a missing barrier, a range outside its
// memory, a misaligned binding, or a passed limit. It shares no logic with the Recorder.
Status CheckCommands(const Capabilities& device, const Commands& commands);

}  // namespace ferrite::gpu
