#include "providers/gpu/allocator.h"

#include <algorithm>

namespace ferrite::gpu {
namespace {

// Blocks double between these sizes, so a small model takes little, and a large one few.
constexpr int64_t kSmallestBlock = int64_t{1} << 20;
constexpr int64_t kLargestSharedBlock = int64_t{1} << 26;

}  // namespace

Buffer::Buffer(Allocator& owner, std::shared_ptr<Memory> memory, int64_t offset, int64_t bytes,
               uint64_t serial)
    : owner_(owner),
      memory_(std::move(memory)),
      slice_{memory_.get(), offset, bytes},
      serial_(serial) {}

Buffer::~Buffer() { owner_.Free(slice_); }

StatusOr<std::unique_ptr<Buffer>> Allocator::Allocate(int64_t bytes) {
  if (const int64_t limit = backend_.capabilities().max_allocation_bytes; bytes > limit) {
    return Exhausted("a buffer of ", bytes, " bytes is above the device's limit of ", limit);
  }
  bytes = RoundUp(std::max<int64_t>(bytes, 1), kAlignment);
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
    block->gaps.erase(gap);
    if (size > bytes) block->gaps.emplace(offset + bytes, size - bytes);
    return std::unique_ptr<Buffer>(new Buffer(*this, block->memory, offset, bytes, ++last_serial_));
  }
}

Status Allocator::AddBlock(int64_t bytes) {
  const int64_t shared = std::clamp(reserved_bytes_, kSmallestBlock, kLargestSharedBlock);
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

void Allocator::Free(const Slice& slice) {
  const std::lock_guard lock(mutex_);
  const auto block = std::ranges::find_if(
      blocks_, [&](const Block& candidate) { return candidate.memory.get() == slice.memory; });
  std::map<int64_t, int64_t>& gaps = block->gaps;
  auto gap = gaps.emplace(slice.offset, slice.bytes).first;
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
