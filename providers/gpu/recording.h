#pragma once

#include <memory>
#include <span>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "providers/gpu/program.h"
#include "providers/gpu/recorder.h"

namespace ferrite::gpu {

// A program's commands for one set of sizes and buffers, with the memory that only they use.
class Recording {
 public:
  // One submission, short enough for the watchdog.
  struct Batch {
    Recorder recorder;
    std::vector<size_t> timed_steps;  // The step that ran between each timestamp and the next.
    std::unique_ptr<CommandList> list;
  };

  explicit Recording(const Program& program) : program_(program), device_(program.device()) {}

  // Whether the commands are those that `submission` needs. Its handles are Buffers.
  bool Matches(const ferrite_submission& submission) const;
  // No batch may be running. Memory from earlier recordings is used again.
  Status Record(const ferrite_submission& submission);

  std::span<Batch> batches() { return std::span(batches_).first(batch_count_); }
  // The fault records, after the last batch. Null if the program has none.
  const Buffer* faults() const { return host_faults_.get(); }

 private:
  Status Reserve();
  Status AddSteps(const ferrite_submission& submission);
  void AddDispatch(const Dispatch& dispatch, const Fit& fit, int counter_slot);
  void BindExtents(const Dispatch& dispatch, const Variant& variant);
  void Gather(const Buffer& home, const Extent& extent, int64_t at, bool written);
  void AddLaunches(const Dispatch& dispatch, const Pipeline& pipeline, const Box& groups);
  int64_t AddParameters(const Dispatch& dispatch, const Pipeline& pipeline, const Box& groups);
  const Buffer& BufferOf(const Range& range) const;

  Batch& batch() { return batches_[batch_count_ - 1]; }
  void StartBatch();
  void AddTimestamp();

  const Program& program_;
  Device& device_;

  // What was recorded.
  bool valid_ = false;
  bool timed_ = false;
  std::vector<int64_t> sizes_;  // The last is spare, for a repetition's counter.
  std::vector<uint64_t> serials_;

  std::unique_ptr<Buffer> scratch_;
  std::unique_ptr<Buffer> gathering_;
  std::unique_ptr<Buffer> nothing_;  // Bound for an empty range.
  std::unique_ptr<Buffer> parameters_;
  std::unique_ptr<Buffer> faults_;
  std::unique_ptr<Buffer> host_faults_;

  // Used only while recording.
  std::vector<Fit> fits_;
  std::vector<const Buffer*> buffers_;
  std::vector<Extent> extents_;
  std::vector<Slice> bindings_;
  std::vector<int64_t> starts_;
  std::vector<int64_t> first_pieces_;
  std::vector<Copy> scatters_;
  std::vector<uint32_t> words_;
  size_t step_ = 0;
  int64_t batch_work_ = 0;

  std::vector<Batch> batches_;  // After the memory, which must outlive a running batch.
  size_t batch_count_ = 0;
};

}  // namespace ferrite::gpu
