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
  // `samples` are typical values of the region's symbols.
  static StatusOr<std::unique_ptr<LoadedRegion>> Load(plan::Region region, size_t input_count,
                                                      std::span<const int64_t> samples,
                                                      plugin::Device& device, Resources& resources);
  ~LoadedRegion();

  // The inputs may be anywhere. The outputs are in the device's memory.
  StatusOr<std::vector<Tensor>> Run(std::span<const int64_t> symbols, std::vector<Tensor> inputs,
                                    const RunControl& control) const;

  const plan::Region& region() const { return region_; }
  const plugin::Device& device() const { return device_; }
  std::span<const LoadedWeight> weights() const { return weights_; }

 private:
  struct RunState;

  LoadedRegion(plan::Region region, size_t input_count, plugin::Device& device,
               const Resources& resources);

  StatusOr<std::unique_ptr<RunState>> BorrowState() const;
  void Resize(RunState& state, std::span<const int64_t> symbols) const;
  Status Submit(RunState& state, const RunControl& control) const;

  plan::Region region_;
  const plan::BufferNumbers numbers_;
  plugin::Device& device_;
  const Resources& resources_;
  std::shared_ptr<const plugin::Program> program_;
  std::vector<Dim> sizes_;
  std::vector<LoadedWeight> weights_;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<RunState>> idle_states_;
};

// The error that a failed check of `step` stands for.
Status FaultError(const plan::Step& step, const kernel::Fault& fault,
                  std::span<const int64_t> symbols);

}  // namespace ferrite::exec
