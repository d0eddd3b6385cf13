#pragma once

#include <cstdint>
#include <span>

#include "core/base/status.h"
#include "core/kernel/kernel.h"
#include "core/kernel/legalise.h"
#include "providers/gpu/kernels/dispatch.h"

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

// The check that fails when the driver has ended a loop early.
inline constexpr int32_t kLoopWasCut = INT32_MAX;

// For a device that `cuts_long_loops`: makes a kernel with loops fault if that has happened.
void GuardLoops(Dispatch& dispatch);

// How one of a kernel's buffers reaches it.
struct BufferForm {
  // A range too long for one binding is cut into this many. All but the first have `piece_bytes`.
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
// start of its first binding and its first element, which may be negative; for each axis, the first
// group launched; and for each buffer with several pieces, the number of elements in the first.
StatusOr<kernel::Kernel> Bind(const kernel::Kernel& kernel, std::span<const BufferForm> forms,
                              int64_t piece_bytes, const kernel::Features& features);

}  // namespace ferrite::gpu
