#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "providers/cpu/program.h"

namespace ferrite::cpu {

// Runs a program, one run at a time. A steady run allocates nothing.
class Context {
 public:
  // Both outlive the context.
  Context(const Program& program, const Threads& threads);

  Status Run(const ferrite_submission& submission);

  const ferrite_fault& fault() const { return fault_; }
  std::span<const uint64_t> nanoseconds() const { return nanoseconds_; }

 private:
  Status Run(const LaunchStep& step, const ferrite_submission& submission);
  Status Run(const NativeStep& step, const ferrite_submission& submission);
  Status Run(const RepeatStep& step, const ferrite_submission& submission);
  // Fills `parameters_` and `addresses_`.
  void Bind(const LaunchStep& step, const ferrite_submission& submission);
  // Moves what the workers recorded, if anything, to `fault_`.
  void CollectFaults();

  const Program& program_;
  const Threads& threads_;
  Scratch scratch_{threads_};
  ferrite_fault fault_ = sdk::kNoFault;
  std::vector<uint64_t> nanoseconds_;
  std::vector<int64_t> sizes_;  // A copy, because repeats keep their counters in it.

  // The current step's.
  std::vector<int64_t> grid_;
  std::vector<int64_t> tiles_;
  std::vector<int64_t> parameters_;
  std::vector<void*> addresses_;
  std::vector<void*> operands_;

  const std::vector<int64_t> origin_;
  size_t box_stride_;
  std::vector<int64_t> boxes_;  // A begin and an end for each worker.
  std::vector<FaultRecord> worker_faults_;
};

}  // namespace ferrite::cpu
