#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "providers/gpu/device.h"
#include "providers/gpu/footprint.h"

namespace ferrite::gpu {

// How a dispatch runs at one run's sizes.
struct Fit {
  const Variant* variant = nullptr;  // Null if there is nothing to do.
  std::optional<Groups> box;         // As Fitter gives it.
  int64_t gathered_bytes = 0;
};

// Steps, ready for any sizes. Thread-safe.
class Program {
 public:
  // A range of this buffer is its dispatch's FaultRecord.
  static constexpr int kFaults = -2;

  Program(Device& device, std::vector<StepDispatches> steps, size_t size_count,
          size_t buffer_count);

  // Gives the fit of each dispatch, in order, with its variant built.
  // `sizes` has one more than size_count(), for a repetition's counter.
  // Pipelines are made only for sizes that change how buffers are bound.
  Status Specialise(std::span<const int64_t> sizes, std::vector<Fit>& fits) const;

  Device& device() const { return device_; }
  const std::vector<StepDispatches>& steps() const { return steps_; }
  size_t size_count() const { return size_count_; }
  size_t buffer_count() const { return buffer_count_; }
  // The step of each fault record, ascending. Record k starts at byte k * kAlignment.
  const std::vector<int>& faulting_steps() const { return faulting_steps_; }

 private:
  struct Site {
    const Dispatch* dispatch;
    size_t step;
    const Repetition* repetition;   // Null if it runs once.
    std::vector<bool> loads_quads;  // For each range.
    std::vector<Variant*> built;
  };

  Device& device_;
  std::vector<StepDispatches> steps_;
  size_t size_count_;
  size_t buffer_count_;
  std::vector<int> faulting_steps_;
  mutable std::mutex mutex_;
  mutable std::vector<Site> sites_;
};

}  // namespace ferrite::gpu
