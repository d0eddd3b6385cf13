#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "api/abi/steps_generated.h"
#include "core/base/status.h"

// What every provider does with a program and a submission.
namespace ferrite::sdk {

inline constexpr ferrite_fault kNoFault = {.step = -1, .check = 0, .value = 0};

// A program's own copy of its steps, since the host's bytes last only for the call.
class StoredProgram {
 public:
  explicit StoredProgram(ferrite_bytes bytes)
      : bytes_(static_cast<const uint8_t*>(bytes.data),
               static_cast<const uint8_t*>(bytes.data) + bytes.size) {}

  const abi::Program* operator->() const { return abi::GetProgram(bytes_.data()); }

  Status CheckLanguage() const {
    const int version = (*this)->kernel_language();
    if (version <= FERRITE_KERNEL_LANGUAGE_VERSION) return OkStatus();
    return Unsupported("the steps use version ", version,
                       " of the kernel language, and this provider has version ",
                       FERRITE_KERNEL_LANGUAGE_VERSION);
  }

 private:
  std::vector<uint8_t> bytes_;
};

inline Status CheckCancelled(const ferrite_submission& submission) {
  if (submission.cancelled == nullptr || submission.cancelled(submission.cancel_closure) == 0) {
    return OkStatus();
  }
  return absl::CancelledError("the run was cancelled");
}

// For a provider that works on the calling thread. Calls `run(step)`, which returns a Status and
// may set `fault.check` and `fault.value`, for each step until one fails or faults. `nanoseconds`
// has one entry for each step.
template <typename Run>
Status RunSteps(const ferrite_submission& submission, std::span<uint64_t> nanoseconds,
                ferrite_fault& fault, const Run& run) {
  using Clock = std::chrono::steady_clock;
  fault = {.step = -1, .check = -1, .value = 0};
  for (size_t step = 0; step < nanoseconds.size(); ++step) {
    FERRITE_TRY(CheckCancelled(submission));
    const Clock::time_point start = submission.record_timings ? Clock::now() : Clock::time_point();
    FERRITE_TRY(run(step));
    if (submission.record_timings) {
      nanoseconds[step] = std::chrono::nanoseconds(Clock::now() - start).count();
    }
    if (fault.check >= 0) {
      fault.step = static_cast<int32_t>(step);
      return OkStatus();
    }
  }
  fault = kNoFault;
  return OkStatus();
}

}  // namespace ferrite::sdk
