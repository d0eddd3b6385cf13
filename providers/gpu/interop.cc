#include "providers/gpu/interop.h"

#include <algorithm>

namespace ferrite::gpu {
namespace {

// Kernels reach memory in whole vectors of this many bytes.
constexpr int64_t kVectorBytes = 16;

}  // namespace

StatusOr<std::unique_ptr<Buffer>> Interop::Import(const void* description, uint64_t bytes) {
  FERRITE_ASSIGN(ImportedBuffer found, application().Import(description));
  const int64_t alignment = std::max(backend_.capabilities().binding_alignment, kVectorBytes);
  if (found.offset % alignment != 0) {
    return Invalid("the offset ", found.offset, " is not a multiple of ", alignment);
  }
  const int64_t size = found.memory->size();
  const int64_t padded = RoundUp(static_cast<int64_t>(bytes), kVectorBytes);
  if (padded > size || found.offset > static_cast<uint64_t>(size - padded)) {
    return Invalid("the tensor needs ", padded, " bytes at offset ", found.offset,
                   " (its size, rounded up to a multiple of ", kVectorBytes,
                   "), and the buffer has ", size);
  }
  const std::lock_guard lock(import_mutex_);
  std::erase_if(imported_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Memory>& known = imported_[{found.handle, size}];
  if (std::shared_ptr<Memory> earlier = known.lock()) found.memory = std::move(earlier);
  known = found.memory;
  return tensors_.Wrap(std::move(found.memory), static_cast<int64_t>(found.offset), padded);
}

Status Interop::Copy(const Buffer& from, const Buffer& to, int64_t bytes) {
  const std::lock_guard lock(copy_mutex_);
  return CopyRange(from, 0, to, 0, bytes);
}

Status Interop::Upload(const Buffer& imported, int64_t offset, const void* source, int64_t bytes) {
  const std::lock_guard lock(copy_mutex_);
  FERRITE_TRY(ReserveRelay(bytes));
  FERRITE_TRY(transfers_.Upload(*relay_, 0, source, bytes));
  return CopyRange(*relay_, 0, imported, offset, bytes);
}

Status Interop::Download(const Buffer& imported, int64_t offset, void* destination, int64_t bytes) {
  const std::lock_guard lock(copy_mutex_);
  FERRITE_TRY(ReserveRelay(bytes));
  FERRITE_TRY(CopyRange(imported, offset, *relay_, 0, bytes));
  return transfers_.Download(*relay_, 0, destination, bytes);
}

Status Interop::ReserveRelay(int64_t bytes) {
  if (relay_ != nullptr && relay_->size() >= bytes) return OkStatus();
  relay_.reset();
  FERRITE_ASSIGN(relay_, tensors_.Allocate(bytes));
  return OkStatus();
}

Status Interop::CopyRange(const Buffer& from, int64_t from_offset, const Buffer& to,
                          int64_t to_offset, int64_t bytes) {
  to.mirror().current = 0;
  Recorder recorder;
  for (int64_t done = 0; done < bytes;) {
    const Slice source = from.At(from_offset + done, bytes - done);
    const Slice target = to.At(to_offset + done, source.bytes);
    recorder.AddCopy(source.Part(0, target.bytes), target);
    done += target.bytes;
  }
  if (list_ == nullptr) {
    FERRITE_ASSIGN(list_, backend_.CreateCommandList());
  }
  FERRITE_TRY(transfers_.Flush());
  FERRITE_TRY(list_->Record(recorder.Finish()));
  Status status = list_->Submit();
  status.Update(list_->Wait());
  return status;
}

StatusOr<Ordering> Interop::ReadOrdering(const void* sync) const {
  FERRITE_ASSIGN(const Ordering order, application().ReadOrdering(sync));
  const auto& [wait, signal] = order;
  if (signal.timeline == nullptr) return order;
  if (signal.timeline == wait.timeline && signal.value <= wait.value) {
    return Invalid("signal_value ", signal.value, " must be above wait_value ", wait.value,
                   ", since both are on one timeline");
  }
  FERRITE_ASSIGN(const uint64_t current, application().CurrentValue(signal.timeline));
  if (signal.value > current) return order;
  return Invalid("signal_value ", signal.value, " must be above ", current,
                 ", which its timeline has already reached");
}

Status Interop::BeginRun(const void* sync, absl::FunctionRef<bool()> cancelled) {
  FERRITE_ASSIGN(const Ordering order, ReadOrdering(sync));
  if (order.wait.timeline == nullptr) return OkStatus();
  // The signal that ends the run must not overtake the application's on the same timeline.
  const bool may_give_up = order.wait.timeline != order.signal.timeline;
  bool gave_up = false;
  FERRITE_TRY(
      application().Await(order.wait, [&] { return gave_up = may_give_up && cancelled(); }));
  return gave_up ? absl::CancelledError("the run was cancelled") : OkStatus();
}

Status Interop::EndRun(const void* sync) {
  // Another run must not signal between the check and the signal.
  const std::lock_guard lock(signal_mutex_);
  FERRITE_ASSIGN(const Ordering order, ReadOrdering(sync));
  return order.signal.timeline != nullptr ? application().Signal(order.signal) : OkStatus();
}

}  // namespace ferrite::gpu
