#include "providers/gpu/transfers.h"

#include <algorithm>
#include <cstring>

namespace ferrite::gpu {
namespace {

constexpr int64_t kStageBytes = int64_t{8} << 20;
// Finding hazards takes time in the square of this.
constexpr size_t kMaxCopies = 512;

// Calls `transfer` with each part that the bytes lie in, their offset and count there, and the
// count before them.
template <typename Transfer>
Status ForEachPart(const Buffer& buffer, int64_t offset, int64_t bytes, const Transfer& transfer) {
  const int64_t part = buffer.parts().front()->size();
  for (int64_t done = 0; done < bytes;) {
    const int64_t at = offset + done;
    const int64_t count = buffer.At(at, bytes - done).bytes;
    FERRITE_TRY(transfer(*buffer.parts()[at / part], at % part, count, done));
    done += count;
  }
  return OkStatus();
}

}  // namespace

Status Transfers::Upload(const Buffer& buffer, int64_t offset, const void* source, int64_t bytes) {
  if (!buffer.parts().empty()) {
    return ForEachPart(
        buffer, offset, bytes, [&](const Buffer& part, int64_t at, int64_t count, int64_t done) {
          return Upload(part, at, static_cast<const std::byte*>(source) + done, count);
        });
  }
  const Slice target = buffer.slice().Part(offset, bytes);
  if (target.memory->mapped() != nullptr) {
    std::memcpy(target.mapped(), source, bytes);
    return target.memory->Flush(target.offset, bytes);
  }
  const std::lock_guard lock(mutex_);
  buffer.mirror().current = 0;
  for (int64_t done = 0; done < bytes;) {
    FERRITE_ASSIGN(Stage * stage, OpenStage());
    if (stage->used == kStageBytes || stage->recorder.size() >= kMaxCopies) {
      FERRITE_TRY(SubmitStage());
      continue;
    }
    // Both at once, because the other's turn could first come in a steady run.
    for (Stage& each : stages_) {
      if (each.memory != nullptr) continue;
      FERRITE_ASSIGN(each.memory, backend_.Allocate(MemoryKind::kUpload, kStageBytes));
    }
    const Slice staged = {stage->memory.get(), stage->used,
                          std::min(bytes - done, kStageBytes - stage->used)};
    std::memcpy(staged.mapped(), static_cast<const std::byte*>(source) + done, staged.bytes);
    stage->touched.push_back(buffer.memory());
    stage->recorder.AddCopy(staged, target.Part(done, staged.bytes));
    stage->used += RoundUp(staged.bytes, kAlignment);
    done += staged.bytes;
  }
  return OkStatus();
}

Status Transfers::Download(const Buffer& buffer, int64_t offset, void* destination, int64_t bytes) {
  if (!buffer.parts().empty()) {
    return ForEachPart(
        buffer, offset, bytes, [&](const Buffer& part, int64_t at, int64_t count, int64_t done) {
          return Download(part, at, static_cast<std::byte*>(destination) + done, count);
        });
  }
  const auto read = [&](const Slice& from, int64_t at) -> Status {
    FERRITE_TRY(from.memory->Invalidate(from.offset, from.bytes));
    std::memcpy(static_cast<std::byte*>(destination) + at, from.mapped(), from.bytes);
    return OkStatus();
  };
  const Slice source = buffer.slice().Part(offset, bytes);
  if (source.memory->mapped() != nullptr) return read(source, 0);
  const std::lock_guard lock(mutex_);
  if (const int64_t end = offset + bytes; end <= kStageBytes) {
    Buffer::Mirror& mirror = buffer.mirror();
    if (mirror.copy == nullptr) {
      FERRITE_ASSIGN(mirror.copy, readbacks_.Allocate(std::min(buffer.slice().bytes, kStageBytes)));
    }
    mirror.downloaded = std::max(mirror.downloaded, end);
    if (end <= mirror.current) return read(mirror.copy->slice().Part(offset, bytes), 0);
  }
  if (readback_ == nullptr) {
    FERRITE_ASSIGN(readback_, backend_.Allocate(MemoryKind::kReadback, kStageBytes));
  }
  for (int64_t done = 0; done < bytes; done += kStageBytes) {
    FERRITE_ASSIGN(Stage * stage, OpenStage());
    const Slice staged = {readback_.get(), 0, std::min(bytes - done, kStageBytes)};
    stage->touched.push_back(buffer.memory());
    stage->recorder.AddCopy(source.Part(done, staged.bytes), staged);
    FERRITE_TRY(SubmitStage());
    FERRITE_TRY(stage->list->Wait());
    stage->touched.clear();
    FERRITE_TRY(read(staged, done));
  }
  return OkStatus();
}

Status Transfers::Flush() {
  const std::lock_guard lock(mutex_);
  const Stage& stage = stages_[current_];
  return stage.submitted || stage.recorder.size() == 0 ? OkStatus() : SubmitStage();
}

StatusOr<Transfers::Stage*> Transfers::OpenStage() {
  Stage& stage = stages_[current_];
  if (stage.list == nullptr) {
    FERRITE_ASSIGN(stage.list, backend_.CreateCommandList());
  }
  if (stage.submitted) {
    FERRITE_TRY(stage.list->Wait());
    stage.touched.clear();
    stage.recorder.Reset();
    stage.used = 0;
    stage.submitted = false;
  }
  return &stage;
}

Status Transfers::SubmitStage() {
  Stage& stage = stages_[current_];
  if (stage.used > 0) FERRITE_TRY(stage.memory->Flush(0, stage.used));
  FERRITE_TRY(stage.list->Wait());
  FERRITE_TRY(stage.list->Record(stage.recorder.Finish()));
  FERRITE_TRY(stage.list->Submit());
  stage.submitted = true;
  current_ = 1 - current_;
  return OkStatus();
}

}  // namespace ferrite::gpu
