#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "providers/gpu/device.h"
#include "providers/gpu/kernels/dispatch.h"

namespace ferrite::gpu {

struct Step {
  StepDispatches work;
};

// A range at one run's sizes, and the aligned span that is bound for it.
struct Extent {
  Extent(const Range& range, std::span<const int64_t> sizes);

  int64_t lead() const { return offset % kAlignment; }
  // Ends on a whole vector, since a kernel may touch all of its last word.
  int64_t bound_bytes() const { return RoundUp(lead() + bytes, 16); }
  // The room that it takes among gathered ranges.
  int64_t gathered_bytes() const { return RoundUp(bytes + 1, kAlignment); }

  int64_t offset;
  int64_t bytes;
};

// Steps, ready for any sizes. Thread-safe.
class Program {
 public:
  // A range of this buffer is its dispatch's FaultRecord.
  static constexpr int kFaults = -2;

  Program(Device& device, std::vector<Step> steps, size_t size_count, size_t buffer_count);

  // Gives the built variant of each dispatch, in order, or null for one with nothing to do.
  // `sizes` has one more than size_count(), for a repetition's counter.
  // Pipelines are made only for sizes that change how buffers are bound.
  Status Specialise(std::span<const int64_t> sizes, std::vector<const Variant*>& variants) const;

  Device& device() const { return device_; }
  const std::vector<Step>& steps() const { return steps_; }
  size_t size_count() const { return size_count_; }
  size_t buffer_count() const { return buffer_count_; }
  // The step of each fault record, ascending. Record k starts at byte k * kAlignment.
  const std::vector<int>& faulting_steps() const { return faulting_steps_; }

 private:
  struct Site {
    const Dispatch* dispatch;
    size_t step;
    Dim count;                      // Of its launches in a run.
    std::vector<bool> loads_quads;  // For each range.
    std::vector<Variant*> built;
  };

  Device& device_;
  std::vector<Step> steps_;
  size_t size_count_;
  size_t buffer_count_;
  std::vector<int> faulting_steps_;
  mutable std::mutex mutex_;
  mutable std::vector<Site> sites_;
};

}  // namespace ferrite::gpu
