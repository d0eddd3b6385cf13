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

const Buffer& BufferOf(void* handle) { return *static_cast<const Buffer*>(handle); }

// Grows by half at least, so that a size that creeps up seldom allocates.
Status Grow(Allocator& allocator, std::unique_ptr<Buffer>& buffer, int64_t bytes, int64_t limit) {
  const int64_t had = buffer != nullptr ? buffer->slice().bytes : 0;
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
             [](uint64_t serial, void* handle) { return BufferOf(handle).serial() == serial; });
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
    serials_.push_back(BufferOf(handle).serial());
    buffers_.push_back(BufferOf(handle).slice());
  }
  FERRITE_TRY(program_.Specialise(sizes_, variants_));
  FERRITE_TRY(Reserve());

  words_.clear();
  batch_count_ = 0;
  StartBatch();
  if (faults_ != nullptr) batch().recorder.AddClear(faults_->slice());
  FERRITE_TRY(AddSteps(submission));
  if (faults_ != nullptr) batch().recorder.AddCopy(faults_->slice(), host_faults_->slice());

  const auto parameter_bytes = static_cast<int64_t>(words_.size() * sizeof(uint32_t));
  FERRITE_TRY(Grow(device_.parameters, parameters_, std::max(parameter_bytes, kAlignment),
                   device_.capabilities().max_allocation_bytes));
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
  int64_t own = 0;
  int64_t gathered = 0;
  auto variant = variants_.begin();
  for (const Step& step : program_.steps()) {
    own = std::max(own, RoundUp(step.work.scratch_bytes.Evaluate(sizes_), kAlignment));
    for (const Dispatch& dispatch : step.work.dispatches) {
      int64_t bytes = 0;
      for (size_t k = 0; *variant != nullptr && k < dispatch.ranges.size(); ++k) {
        if (!(*variant)->forms()[k].gathered) continue;
        bytes += Extent(dispatch.ranges[k], sizes_).gathered_bytes();
      }
      gathered = std::max(gathered, bytes);
      ++variant;
    }
  }
  const int64_t limit = device_.capabilities().max_allocation_bytes;
  FERRITE_TRY(Grow(device_.tensors, scratch_, own + gathered + kAlignment, limit));
  gathering_ = scratch_->slice().Part(own, gathered);
  nothing_ = scratch_->slice().Part(own + gathered, kAlignment);
  const int64_t fault_bytes = std::ssize(program_.faulting_steps()) * kAlignment;
  FERRITE_TRY(Grow(device_.tensors, faults_, fault_bytes, limit));
  return Grow(device_.readbacks, host_faults_, fault_bytes, limit);
}

Status Recording::AddSteps(const ferrite_submission& submission) {
  size_t first_variant = 0;
  for (step_ = 0; step_ < program_.steps().size(); ++step_) {
    const StepDispatches& work = program_.steps()[step_].work;
    const auto add = [&](size_t first, size_t end) {
      for (size_t k = first; k < end; ++k) {
        const Variant* variant = variants_[first_variant + k];
        if (variant != nullptr) AddDispatch(work.dispatches[k], *variant);
      }
    };
    const Repetition& repetition = work.repetition;
    add(0, repetition.first);
    const int64_t count = repetition.count.Evaluate(sizes_);
    for (int64_t iteration = 0; iteration < count; ++iteration) {
      FERRITE_TRY(sdk::CheckCancelled(submission));
      const int64_t own = std::exchange(sizes_[repetition.counter_slot], iteration);
      add(repetition.first, repetition.end);
      sizes_[repetition.counter_slot] = own;
      if (std::ssize(words_) > device_.capabilities().max_allocation_bytes / 4) {
        return Exhausted("step ", step_, " repeats ", count, " times, which is too many to record");
      }
    }
    add(repetition.end, work.dispatches.size());
    first_variant += work.dispatches.size();
    AddTimestamp();
  }
  return OkStatus();
}

void Recording::AddDispatch(const Dispatch& dispatch, const Variant& variant) {
  BindRanges(dispatch, variant);
  AddLaunches(dispatch, variant.pipeline());
  for (const Copy& copy : scatters_) batch().recorder.AddCopy(copy.from, copy.to);
}

// Fills bindings_, starts_ and scatters_, and copies the gathered ranges.
void Recording::BindRanges(const Dispatch& dispatch, const Variant& variant) {
  bindings_.clear();
  starts_.clear();
  scatters_.clear();
  const int64_t piece_bytes = PieceBytes(device_.capabilities());
  int64_t gathered = 0;
  for (size_t k = 0; k < dispatch.ranges.size(); ++k) {
    const kernel::Buffer& buffer = dispatch.kernel.buffers[k];
    const BufferForm& form = variant.forms()[k];
    const Extent extent(dispatch.ranges[k], sizes_);
    const Slice memory = MemoryOf(dispatch.ranges[k]);
    starts_.push_back((form.gathered ? gathered : extent.lead()) /
                      static_cast<int64_t>(ByteSize(buffer.dtype)));
    if (form.gathered) {
      // A kernel need not write all of a range, so one that it writes is copied in as well.
      const Slice home = memory.Part(extent.offset, extent.bytes);
      const Slice copy = gathering_.Part(gathered, extent.bytes);
      if (extent.bytes > 0) batch().recorder.AddCopy(home, copy);
      if (extent.bytes > 0 && buffer.written) scatters_.push_back({copy, home});
      gathered += extent.gathered_bytes();
    } else if (extent.bytes == 0) {
      bindings_.push_back(nothing_);
    } else {
      Slice rest = memory.Part(extent.offset - extent.lead(), extent.bound_bytes());
      for (int piece = 1; piece < form.pieces; ++piece) {
        bindings_.push_back(rest.Part(0, piece_bytes));
        rest = rest.Part(piece_bytes, rest.bytes - piece_bytes);
      }
      bindings_.push_back(rest);
    }
  }
  if (gathered > 0) bindings_.push_back(gathering_.Part(0, gathered));
}

// Cuts the grid into boxes within the device's limit on groups and the bound on work.
void Recording::AddLaunches(const Dispatch& dispatch, const Pipeline& pipeline) {
  const int64_t group_work =
      std::clamp<int64_t>(dispatch.work_per_group.Evaluate(sizes_), 1, device_.submission_work);
  const size_t unused_axes = 3 - dispatch.groups.size();
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> box = {1, 1, 1};
  int64_t room = std::max(device_.submission_work / group_work, kFewestGroups);
  for (size_t axis = 3; axis-- > unused_axes;) {
    grid[axis] = dispatch.groups[axis - unused_axes].Evaluate(sizes_);
    box[axis] = std::min({grid[axis], device_.capabilities().max_groups, room});
    room /= box[axis];
  }
  std::array<int64_t, 3> at = {};
  for (at[0] = 0; at[0] < grid[0]; at[0] += box[0]) {
    for (at[1] = 0; at[1] < grid[1]; at[1] += box[1]) {
      for (at[2] = 0; at[2] < grid[2]; at[2] += box[2]) {
        Launch launch = {.pipeline = &pipeline};
        int64_t work = group_work;
        for (size_t axis = 0; axis < 3; ++axis) {
          launch.groups[axis] = std::min(box[axis], grid[axis] - at[axis]);
          work *= launch.groups[axis];
        }
        if ((batch_work_ > 0 && batch_work_ + work > device_.submission_work) ||
            batch().recorder.size() >= kMaxBatchCommands) {
          AddTimestamp();
          StartBatch();
        }
        batch_work_ += work;
        launch.parameter_offset =
            AddParameters(dispatch, pipeline, std::span(at).subspan(unused_axes));
        batch().recorder.AddLaunch(launch, bindings_);
      }
    }
  }
}

// In the order that Bind gives them. Returns their offset.
int64_t Recording::AddParameters(const Dispatch& dispatch, const Pipeline& pipeline,
                                 std::span<const int64_t> first_groups) {
  const size_t start = words_.size();
  const auto add = [&](int64_t value) {
    words_.push_back(static_cast<uint32_t>(value));
    if (dispatch.kernel.index_bits == 64) words_.push_back(static_cast<uint32_t>(value >> 32));
  };
  for (const Dim& parameter : dispatch.parameters) add(parameter.Evaluate(sizes_));
  std::ranges::for_each(starts_, add);
  std::ranges::for_each(first_groups, add);
  words_.resize(start + RoundUp(pipeline.signature().parameter_bytes, kAlignment) / 4);
  return static_cast<int64_t>(start * sizeof(uint32_t));
}

Slice Recording::MemoryOf(const Range& range) const {
  if (range.buffer == Range::kScratch) return scratch_->slice();
  return range.buffer == Program::kFaults ? faults_->slice() : buffers_[range.buffer];
}

void Recording::StartBatch() {
  if (++batch_count_ > batches_.size()) batches_.emplace_back();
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
