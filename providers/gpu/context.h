#pragma once

#include <cstdint>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "providers/gpu/read_ahead.h"
#include "providers/gpu/recording.h"

namespace ferrite::gpu {

// Runs a program, one run at a time, replaying its commands until a size or a buffer changes.
class Context {
 public:
  explicit Context(const Program& program)
      : program_(program), recording_(program), read_ahead_(program) {}

  // Returns while the last batches run. After a failure or an exception, nothing is running.
  Status Submit(const ferrite_submission& submission);
  StatusOr<ferrite_fault> Wait();

  // Of each step, in the last run that recorded timings.
  const std::vector<uint64_t>& nanoseconds() const { return nanoseconds_; }

 private:
  Status SubmitBatches(const ferrite_submission& submission);
  Status WaitForBatches();
  Status ReadTimings();
  StatusOr<ferrite_fault> ReadFault();

  const Program& program_;
  Recording recording_;
  ReadAhead read_ahead_;
  bool timed_ = false;
  std::vector<uint64_t> nanoseconds_;
};

}  // namespace ferrite::gpu
