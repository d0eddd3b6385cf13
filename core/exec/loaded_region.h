#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/exec/resources.h"
#include "core/kernel/interpreter.h"
#include "core/plan/write_steps.h"

namespace ferrite::exec {

// A region that its device has compiled, with its weights in place. Runs may overlap.
class LoadedRegion {
 public:
  // If the region has weights, the caller holds Resources::compile_mutex.
  static StatusOr<std::unique_ptr<LoadedRegion>> Load(
      std::shared_ptr<const plan::WrittenRegion> region, plugin::Device& device,
      Resources& resources, ProgressMeter meter = {});
  ~LoadedRegion();

  // Reads and writes tensors at these positions of `frame`. The inputs may be anywhere. The outputs
  // are in the device's memory, and one whose position is negative is dropped. One is computed in
  // the tensor at its position of `homes`, if that suits it.
  Status Run(std::span<const int64_t> symbols, std::span<Value> frame, std::span<const int> inputs,
             std::span<const int> outputs, const RunControl& control,
             std::span<const Tensor> homes = {}) const;

  // Frees the contexts that no run is using.
  void Trim() const;

  const plan::WrittenRegion& region() const { return *region_; }
  const plugin::Device& device() const { return device_; }
  std::span<const LoadedWeight> weights() const { return weights_; }

 private:
  struct RunState;

  LoadedRegion(std::shared_ptr<const plan::WrittenRegion> region, plugin::Device& device,
               const Resources& resources);

  StatusOr<std::unique_ptr<RunState>> BorrowState() const;
  void Resize(RunState& state, std::span<const int64_t> symbols) const;
  Status Submit(RunState& state, const RunControl& control) const;

  const std::shared_ptr<const plan::WrittenRegion> region_;
  plugin::Device& device_;
  const Resources& resources_;
  std::shared_ptr<const plugin::Program> program_;
  std::vector<LoadedWeight> weights_;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<RunState>> idle_states_;
};

// The error that a failed check of `step` stands for.
Status FaultError(const plan::StepLabel& step, const kernel::Fault& fault,
                  std::span<const int64_t> symbols);

}  // namespace ferrite::exec
