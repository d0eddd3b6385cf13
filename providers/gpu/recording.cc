#include "providers/gpu/recording.h"

#include <algorithm>
#include <utility>

#include "providers/sdk/program.h"

namespace ferrite::gpu {
namespace {

// Bounds a submission of many launches that each do little.
constexpr size_t kMaxBatchCommands = 4096;
// Fewer groups than fill a device take no less time.
constexpr int64_t kFewestGroups = 64;

const Buffer& AsBuffer(void* handle) { return *static_cast<const Buffer*>(handle); }

// Grows by half at least, so that a size that creeps up seldom allocates.
Status Grow(Allocator& allocator, std::unique_ptr<Buffer>& buffer, int64_t bytes, int64_t limit) {
  const int64_t had = buffer != nullptr ? buffer->size() : 0;
  if (had >= bytes) return OkStatus();
  buffer.reset();
  FERRITE_ASSIGN(buffer, allocator.Allocate(std::max(bytes, std::min(had + had / 2, limit))));
  return OkStatus();
}

}  // namespace

bool Recording::Matches(const ferrite_submission& submission) const {
  return valid_ && timed_ == (submission.record_timings != 0) &&
         std::equal(sizes_.begin(), sizes_.end() - 1, submission.sizes) &&
         std::equal(
             serials_.begin(), serials_.end(), submission.buffers,
             [](uint64_t serial, void* handle) { return AsBuffer(handle).serial() == serial; });
}

Status Recording::Record(const ferrite_submission& submission) {
  ++device_.counters.recordings;
  valid_ = false;
  timed_ = submission.record_timings != 0;
  sizes_.assign(submission.sizes, submission.sizes + program_.size_count());
  sizes_.push_back(0);
  serials_.clear();
  buffers_.clear();
  for (void* handle : std::span(submission.buffers, program_.buffer_count())) {
    serials_.push_back(AsBuffer(handle).serial());
    buffers_.push_back(&AsBuffer(handle));
  }
  FERRITE_TRY(program_.Specialise(sizes_, fits_));
  FERRITE_TRY(Reserve());

  words_.clear();
  batch_count_ = 0;
  StartBatch();
  if (faults_ != nullptr) batch().recorder.AddClear(faults_->slice());
  FERRITE_TRY(AddSteps(submission));
  if (faults_ != nullptr) batch().recorder.AddCopy(faults_->slice(), host_faults_->slice());

  const auto parameter_bytes = static_cast<int64_t>(words_.size() * sizeof(uint32_t));
  const int64_t limit = PartBytes(device_.capabilities());
  if (parameter_bytes > limit) return Exhausted("the run has too many launches to record");
  FERRITE_TRY(Grow(device_.parameters, parameters_, std::max(parameter_bytes, kAlignment), limit));
  if (parameter_bytes > 0) {
    FERRITE_TRY(device_.transfers.Upload(*parameters_, 0, words_.data(), parameter_bytes));
  }
  for (Batch& each : batches()) {
    if (each.list == nullptr) {
      FERRITE_ASSIGN(each.list, device_.backend->CreateCommandList());
    }
    FERRITE_TRY(each.list->Record(each.recorder.Finish(parameters_->slice())));
  }
  valid_ = true;
  return OkStatus();
}

Status Recording::Reserve() {
  int64_t scratch = 0;
  for (const StepDispatches& step : program_.steps())
    scratch = std::max(scratch, step.scratch_bytes.Evaluate(sizes_));
  int64_t gathered = 0;
  for (const Fit& fit : fits_) gathered = std::max(gathered, fit.gathered_bytes);
  const int64_t limit = PartBytes(device_.capabilities());
  FERRITE_TRY(Grow(device_.tensors, scratch_, std::max(scratch, kAlignment), limit));
  FERRITE_TRY(Grow(device_.tensors, gathering_, gathered, limit));
  FERRITE_TRY(Grow(device_.tensors, nothing_, kAlignment, limit));
  const int64_t fault_bytes = std::ssize(program_.faulting_steps()) * kAlignment;
  if (fault_bytes > limit) return Exhausted("the run has too many steps to record");
  FERRITE_TRY(Grow(device_.tensors, faults_, fault_bytes, limit));
  return Grow(device_.readbacks, host_faults_, fault_bytes, limit);
}

Status Recording::AddSteps(const ferrite_submission& submission) {
  size_t first_fit = 0;
  for (step_ = 0; step_ < program_.steps().size(); ++step_) {
    const StepDispatches& work = program_.steps()[step_];
    const auto add = [&](size_t first, size_t end, int counter_slot = -1) {
      for (size_t k = first; k < end; ++k)
        AddDispatch(work.dispatches[k], fits_[first_fit + k], counter_slot);
    };
    const Repetition& repetition = work.repetition;
    add(0, repetition.first);
    const int64_t count = repetition.count.Evaluate(sizes_);
    for (int64_t iteration = 0; iteration < count; ++iteration) {
      FERRITE_TRY(sdk::CheckCancelled(submission));
      const int64_t own = std::exchange(sizes_[repetition.counter_slot], iteration);
      add(repetition.first, repetition.end, repetition.counter_slot);
      sizes_[repetition.counter_slot] = own;
      if (std::ssize(words_) > PartBytes(device_.capabilities()) / 4) {
        return Exhausted("step ", step_, " repeats ", count, " times, which is too many to record");
      }
    }
    add(repetition.end, work.dispatches.size());
    first_fit += work.dispatches.size();
    AddTimestamp();
  }
  return OkStatus();
}

void Recording::AddDispatch(const Dispatch& dispatch, const Fit& fit, int counter_slot) {
  if (fit.variant == nullptr) return;
  const Box grid = GridOf(dispatch, sizes_);
  ForEachBox(grid, fit.box.value_or(grid.size), [&](const Box& groups) {
    FindExtents(dispatch, sizes_, extents_);
    if (fit.box) NarrowExtents(dispatch, sizes_, counter_slot, groups, extents_);
    BindExtents(dispatch, *fit.variant);
    AddLaunches(dispatch, fit.variant->pipeline(), groups);
    for (const Copy& copy : scatters_) batch().recorder.AddCopy(copy.from, copy.to);
  });
}

// Fills bindings_, starts_, first_pieces_ and scatters_, and copies the gathered extents.
void Recording::BindExtents(const Dispatch& dispatch, const Variant& variant) {
  bindings_.clear();
  starts_.clear();
  first_pieces_.clear();
  scatters_.clear();
  const Capabilities& limits = device_.capabilities();
  int64_t gathered = 0;
  for (size_t k = 0; k < extents_.size(); ++k) {
    const kernel::Buffer& buffer = dispatch.kernel.buffers[k];
    const auto element_bytes = static_cast<int64_t>(ByteSize(buffer.dtype));
    const BufferForm& form = variant.forms()[k];
    const Extent& extent = extents_[k];
    const Buffer& home = BufferOf(dispatch.ranges[k]);
    starts_.push_back(((form.gathered ? gathered : extent.lead()) - extent.skipped) /
                      element_bytes);
    if (form.gathered) {
      Gather(home, extent, gathered, buffer.written);
      gathered += extent.gathered_bytes();
      continue;
    }
    int64_t length = extent.FirstPieceBytes(limits);
    if (form.pieces > 1) first_pieces_.push_back(length / element_bytes);
    int64_t at = extent.offset - extent.lead();
    const int64_t end = extent.bytes > 0 ? at + extent.bound_bytes() : at;
    for (int piece = 0; piece < form.pieces; ++piece) {
      bindings_.push_back(at < end ? home.At(at, std::min(length, end - at)) : nothing_->slice());
      at += std::exchange(length, PieceBytes(limits));
    }
  }
  if (gathered > 0) bindings_.push_back(gathering_->At(0, gathered));
}

// A kernel need not write all of a range, so one that it writes is copied in as well.
void Recording::Gather(const Buffer& home, const Extent& extent, int64_t at, bool written) {
  for (int64_t done = 0; done < extent.bytes;) {
    const Slice original = home.At(extent.offset + done, extent.bytes - done);
    const Slice copy = gathering_->At(at + done, original.bytes);
    batch().recorder.AddCopy(original, copy);
    if (written) scatters_.push_back({copy, original});
    done += original.bytes;
  }
}

// Cuts `groups` into boxes within the device's limit on groups and the bound on work.
void Recording::AddLaunches(const Dispatch& dispatch, const Pipeline& pipeline, const Box& groups) {
  const int64_t group_work =
      std::clamp<int64_t>(dispatch.work_per_group.Evaluate(sizes_), 1, device_.submission_work);
  Groups size;
  int64_t room = std::max(device_.submission_work / group_work, kFewestGroups);
  for (size_t axis = size.size(); axis-- > 0;) {
    size[axis] = std::min({groups.size[axis], device_.capabilities().max_groups, room});
    room /= size[axis];
  }
  ForEachBox(groups, size, [&](const Box& box) {
    const int64_t work = group_work * box.size[0] * box.size[1] * box.size[2];
    if ((batch_work_ > 0 && batch_work_ + work > device_.submission_work) ||
        batch().recorder.size() >= kMaxBatchCommands) {
      AddTimestamp();
      StartBatch();
    }
    batch_work_ += work;
    batch().recorder.AddLaunch({.pipeline = &pipeline,
                                .parameter_offset = AddParameters(dispatch, pipeline, box),
                                .groups = box.size},
                               bindings_);
  });
}

// In the order that Bind gives them. Returns their offset.
int64_t Recording::AddParameters(const Dispatch& dispatch, const Pipeline& pipeline,
                                 const Box& groups) {
  const size_t start = words_.size();
  const auto add = [&](int64_t value) {
    words_.push_back(static_cast<uint32_t>(value));
    if (dispatch.kernel.index_bits == 64) words_.push_back(static_cast<uint32_t>(value >> 32));
  };
  for (const Dim& parameter : dispatch.parameters) add(parameter.Evaluate(sizes_));
  std::ranges::for_each(starts_, add);
  std::ranges::for_each(std::span(groups.first).last(dispatch.groups.size()), add);
  std::ranges::for_each(first_pieces_, add);
  words_.resize(start + RoundUp(pipeline.signature().parameter_bytes, kAlignment) / 4);
  return static_cast<int64_t>(start * sizeof(uint32_t));
}

const Buffer& Recording::BufferOf(const Range& range) const {
  if (range.buffer == Range::kScratch) return *scratch_;
  return range.buffer == Program::kFaults ? *faults_ : *buffers_[range.buffer];
}

void Recording::StartBatch() {
  if (batch_count_ == batches_.size()) batches_.emplace_back();
  ++batch_count_;
  batch().recorder.Reset();
  batch().timed_steps.clear();
  batch_work_ = 0;
  if (timed_) batch().recorder.AddTimestamp();
}

void Recording::AddTimestamp() {
  if (!timed_) return;
  batch().recorder.AddTimestamp();
  batch().timed_steps.push_back(step_);
}

}  // namespace ferrite::gpu
