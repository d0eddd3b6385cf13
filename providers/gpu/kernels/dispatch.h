#pragma once

#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"
#include "core/kernel/kernel.h"
#include "core/shape/dim.h"
#include "providers/gpu/capabilities.h"

namespace ferrite::abi {
struct Launch;
struct Native;
struct Node;
}  // namespace ferrite::abi

// Turns steps into kernels over workgroups. In every Dim here, symbol k is the run's sizes[k].
namespace ferrite::gpu {

// The memory behind one of a kernel's buffers.
struct Range {
  static constexpr int kScratch = -1;

  int buffer = kScratch;  // Among the run's buffers, or the step's own scratch memory.
  Dim offset;             // In bytes, and a multiple of the element's size.
  Dim bytes;
};

struct Dispatch {
  // Has a workgroup size, and is not legalised yet. It may have any number of buffers.
  kernel::Kernel kernel;
  // Workgroups along each axis of the kernel's grid: at most three axes, of any size.
  Shape groups;
  std::vector<Dim> parameters;
  std::vector<Range> ranges;  // One for each buffer that is not workgroup memory.
  // Roughly the instructions that one workgroup runs in all, for bounding submissions.
  Dim work_per_group;
};

// Dispatches [first, end) of a step run `count` times, with sizes[counter_slot] counting from 0.
// The slot may be one past the run's sizes, or one that only other steps use. Parameters may
// depend on it, and offsets on whether it is odd, by multiples of 256 bytes.
struct Repetition {
  size_t first = 0;
  size_t end = 0;
  Dim count = 0;
  int counter_slot = -1;
};

// Dispatches that run in order. Scratch memory is uninitialised, and lasts only for the step.
struct StepDispatches {
  std::vector<Dispatch> dispatches;
  Dim scratch_bytes;
  int choices = 1;  // The ways that CompileNative has to do this step.
  Repetition repetition;
};

// Spreads a plain kernel's points, and its loops where that pays, over workgroups.
StatusOr<Dispatch> Spread(const Capabilities& device, const kernel::Kernel& kernel,
                          const abi::Launch& launch);

// Leaves the answer as FERRITE_CLAIM_KERNELS, with a reason, when there is no tiled kernel.
void ClaimNative(const Capabilities& device, const abi::Node& node, ferrite_claim& claim);
Status PackNative(const Capabilities& device, const abi::Node& node, int input, const void* source,
                  void* packed);
// `epilogue` is the kernel of the step's epilogue, or null if it has none. `choice` 0 is the
// one that the device's table suggests; the others differ in speed and in the order of their sums.
StatusOr<StepDispatches> CompileNative(const Capabilities& device, const abi::Native& step,
                                       const kernel::Kernel* epilogue, int choice = 0);

}  // namespace ferrite::gpu
