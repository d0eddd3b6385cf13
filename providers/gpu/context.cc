#include "providers/gpu/context.h"

#include <cstring>

#include "providers/sdk/program.h"

namespace ferrite::gpu {
namespace {

// With one batch running and the next queued, the device does not idle while the host polls.
constexpr size_t kBatchesInFlight = 2;

}  // namespace

Status Context::Submit(const ferrite_submission& submission) {
  if (!recording_.Matches(submission)) FERRITE_TRY(recording_.Record(submission));
  timed_ = submission.record_timings != 0;
  FERRITE_TRY(program_.device().transfers.Flush());
  read_ahead_.Prepare(submission.buffers);
  // The host may release the buffers as soon as it hears of a failure.
  Status status;
  try {
    status = SubmitBatches(submission);
    if (status.ok()) status = read_ahead_.Submit();
  } catch (...) {
    WaitForBatches().IgnoreError();
    throw;
  }
  if (!status.ok()) status.Update(WaitForBatches());
  return status;
}

Status Context::SubmitBatches(const ferrite_submission& submission) {
  const std::span<Recording::Batch> batches = recording_.batches();
  for (size_t k = 0; k < batches.size(); ++k) {
    if (k >= kBatchesInFlight) FERRITE_TRY(batches[k - kBatchesInFlight].list->Wait());
    FERRITE_TRY(sdk::CheckCancelled(submission));
    FERRITE_TRY(batches[k].list->Submit());
  }
  return OkStatus();
}

Status Context::WaitForBatches() {
  ++program_.device().counters.waits;
  Status status = read_ahead_.Wait();
  for (Recording::Batch& batch : recording_.batches()) status.Update(batch.list->Wait());
  return status;
}

StatusOr<ferrite_fault> Context::Wait() {
  FERRITE_TRY(WaitForBatches());
  if (timed_) FERRITE_TRY(ReadTimings());
  return ReadFault();
}

Status Context::ReadTimings() {
  nanoseconds_.assign(program_.steps().size(), 0);
  for (Recording::Batch& batch : recording_.batches()) {
    FERRITE_ASSIGN(const std::vector<uint64_t> intervals, batch.list->Intervals());
    for (size_t k = 0; k < intervals.size(); ++k)
      nanoseconds_[batch.timed_steps[k]] += intervals[k];
  }
  return OkStatus();
}

StatusOr<ferrite_fault> Context::ReadFault() {
  if (recording_.faults() == nullptr) return sdk::kNoFault;
  const Slice& records = recording_.faults()->slice();
  FERRITE_TRY(records.memory->Invalidate(records.offset, records.bytes));
  const std::byte* next = records.mapped();
  for (const int step : program_.faulting_steps()) {
    FaultRecord record;
    std::memcpy(&record, next, sizeof(record));
    next += kAlignment;
    if (record.check_plus_one == 0) continue;
    if (record.check_plus_one - 1 == kLoopWasCut) {
      return Unsupported(
          "the device's driver stops long loops early, as old versions of lavapipe "
          "do, and step ",
          step, " has one; use a newer driver or another provider");
    }
    const uint64_t value = uint64_t{record.value_high} << 32 | record.value_low;
    return ferrite_fault{step, static_cast<int32_t>(record.check_plus_one - 1),
                         static_cast<int64_t>(value)};
  }
  return sdk::kNoFault;
}

}  // namespace ferrite::gpu
