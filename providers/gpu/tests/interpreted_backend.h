#pragma once

#include <functional>
#include <memory>

#include "providers/gpu/backend.h"

namespace ferrite::gpu {

// A device like a discrete GPU, with any limits, that runs its commands on the interpreter.
struct InterpretedDevice {
  Capabilities capabilities;
  int64_t memory_bytes = int64_t{1} << 30;
  int64_t used_bytes = 0;
  bool narrows_doubles = false;  // Stores them with the precision of a float32.
  int64_t most_rounds = 0;       // If positive, every loop stops after this many.
  // Sees each recording, and may fail it.
  std::function<Status(const Commands&)> on_record;
  int running_lists = 0;  // Submitted, and not yet waited for.
};

// `device` must outlive the result.
std::unique_ptr<Backend> OpenInterpreted(InterpretedDevice& device);

}  // namespace ferrite::gpu
