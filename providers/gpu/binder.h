#pragma once

#include <cstdint>
#include <span>

#include "core/base/status.h"
#include "core/kernel/kernel.h"
#include "core/kernel/legalise.h"

// Rewrites workgroup kernels for what a device can really bind and launch.
namespace ferrite::gpu {

// What RecordFaults' buffer holds. It must start as zeros, and keeps the first fault.
struct FaultRecord {
  uint32_t check_plus_one;
  uint32_t value_low;
  uint32_t value_high;
};

// If `kernel` can fault, makes it write a FaultRecord instead, in a new last bound buffer, and
// returns true.
bool RecordFaults(kernel::Kernel& kernel);

// How one of a kernel's buffers reaches it.
struct BufferForm {
  // A range too long for one binding is cut into this many, each of `piece_bytes`.
  int pieces = 1;
  // Whether it may start where four elements cannot be loaded at once.
  bool misaligned = false;
  // When bindings are too few, some ranges are copied side by side, and share one.
  bool gathered = false;

  friend bool operator==(const BufferForm&, const BufferForm&) = default;
};

// Gives the legalised kernel for these forms of the bound buffers.
//
// Its bindings are the pieces of each buffer that is not gathered, in order, and then one for all
// that are. After its own parameters come, for each buffer, the number of elements between the
// start of its first binding and its first element; and for each axis, the first group launched.
StatusOr<kernel::Kernel> Bind(const kernel::Kernel& kernel, std::span<const BufferForm> forms,
                              int64_t piece_bytes, const kernel::Features& features);

}  // namespace ferrite::gpu
