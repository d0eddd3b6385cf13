#include "providers/gpu/allocator.h"

#include <algorithm>

#include "providers/gpu/footprint.h"

namespace ferrite::gpu {
namespace {

// Blocks double between these sizes, so a small model takes little, and a large one few.
constexpr int64_t kSmallestBlock = int64_t{1} << 20;
constexpr int64_t kLargestSharedBlock = int64_t{1} << 26;
constexpr int64_t kMostParts = 256;

}  // namespace

Buffer::Buffer(Allocator& owner, std::shared_ptr<Memory> memory, int64_t offset, int64_t bytes,
               uint64_t serial)
    : owner_(owner),
      memory_(std::move(memory)),
      slice_{memory_.get(), offset, bytes},
      serial_(serial) {}

Buffer::~Buffer() {
  if (memory_ != nullptr && !is_imported_) owner_.Free(slice_, std::move(gap_));
}

Slice Buffer::At(int64_t offset, int64_t bytes) const {
  if (parts_.empty()) return slice_.Part(offset, bytes);
  const int64_t part = parts_.front()->size();
  return parts_[offset / part]->slice().Part(offset % part, std::min(bytes, part - offset % part));
}

int64_t MaxBufferBytes(const Capabilities& device) { return kMostParts * PartBytes(device); }

StatusOr<std::unique_ptr<Buffer>> Allocator::Allocate(int64_t bytes) {
  if (const int64_t limit = MaxBufferBytes(backend_.capabilities()); bytes > limit) {
    return Exhausted("a buffer of ", bytes, " bytes is above the device's limit of ", limit);
  }
  bytes = RoundUp(std::max<int64_t>(bytes, 1), kAlignment);
  if (bytes > PartBytes(backend_.capabilities())) return AllocateParts(bytes);
  const std::lock_guard lock(mutex_);
  for (auto block = blocks_.begin();; ++block) {
    if (block == blocks_.end()) {
      FERRITE_TRY(AddBlock(bytes));
      block = std::prev(blocks_.end());
    }
    const auto gap = std::ranges::find_if(
        block->gaps, [&](const auto& candidate) { return candidate.second >= bytes; });
    if (gap == block->gaps.end()) continue;
    const auto [offset, size] = *gap;
    Gaps rest;
    if (size > bytes) rest.emplace(offset + bytes, size - bytes);
    std::unique_ptr<Buffer> buffer(new Buffer(*this, block->memory, offset, bytes, ++last_serial_));
    buffer->gap_ = block->gaps.extract(gap);
    buffer->gap_.mapped() = bytes;
    block->gaps.merge(rest);
    return buffer;
  }
}

std::unique_ptr<Buffer> Allocator::Wrap(std::shared_ptr<Memory> memory, int64_t offset,
                                        int64_t bytes) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Buffer> buffer(
      new Buffer(*this, std::move(memory), offset, bytes, ++last_serial_));
  buffer->is_imported_ = true;
  return buffer;
}

StatusOr<std::unique_ptr<Buffer>> Allocator::AllocateParts(int64_t bytes) {
  const int64_t part = PartBytes(backend_.capabilities());
  std::unique_ptr<Buffer> whole(new Buffer(*this, nullptr, 0, bytes, 0));
  for (int64_t done = 0; done < bytes; done += part) {
    FERRITE_ASSIGN(whole->parts_.emplace_back(), Allocate(std::min(part, bytes - done)));
  }
  whole->serial_ = whole->parts_.front()->serial();
  return whole;
}

Status Allocator::AddBlock(int64_t bytes) {
  const int64_t shared = std::min(std::clamp(reserved_bytes_, kSmallestBlock, kLargestSharedBlock),
                                  PartBytes(backend_.capabilities()));
  StatusOr<std::shared_ptr<Memory>> memory = backend_.Allocate(kind_, std::max(bytes, shared));
  if (absl::IsResourceExhausted(memory.status()) && bytes < shared) {
    memory = backend_.Allocate(kind_, bytes);
  }
  FERRITE_TRY(memory.status());
  const int64_t size = (*memory)->size();
  blocks_.push_back({*std::move(memory), {{0, size}}});
  reserved_bytes_ += size;
  return OkStatus();
}

void Allocator::Free(const Slice& slice, Gaps::node_type freed) {
  const std::lock_guard lock(mutex_);
  const auto block = std::ranges::find_if(
      blocks_, [&](const Block& candidate) { return candidate.memory.get() == slice.memory; });
  Gaps& gaps = block->gaps;
  auto gap = gaps.insert(std::move(freed)).position;
  if (gap != gaps.begin() && std::prev(gap)->first + std::prev(gap)->second == gap->first) {
    gap = std::prev(gaps.erase(gap));
    gap->second += slice.bytes;
  }
  if (const auto next = std::next(gap);
      next != gaps.end() && gap->first + gap->second == next->first) {
    gap->second += next->second;
    gaps.erase(next);
  }
  if (gap->second == slice.memory->size()) {
    reserved_bytes_ -= gap->second;
    blocks_.erase(block);
  }
}

}  // namespace ferrite::gpu
