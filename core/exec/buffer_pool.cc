#include "core/exec/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <tuple>

namespace ferrite::exec {
namespace {

constexpr size_t kSmallestBlock = 64;
// Searching is linear, and a long loop can return a small block from every iteration.
constexpr size_t kMaxIdleBlocks = 512;

// Sizes grow in steps of an eighth, so a tensor that grows slowly seldom needs a new block.
size_t BlockSize(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 8, kSmallestBlock);
  return std::max((bytes + step - 1) / step * step, kSmallestBlock);
}

}  // namespace

StatusOr<std::shared_ptr<Storage>> BufferPool::Acquire(plugin::Device& device, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const size_t available = budget_ - std::min(budget_, lent_bytes_);
  if (bytes > available) {
    return Exhausted("the run needs ", bytes, " more bytes, with ", lent_bytes_,
                     " in use, and memory_budget is ", budget_);
  }
  const size_t size = std::min(BlockSize(bytes), available);
  auto best = idle_.end();
  for (auto block = idle_.begin(); block != idle_.end(); ++block) {
    const size_t capacity = block->storage->size;
    if (block->storage->device != device.memory_space() || capacity < bytes ||
        capacity / 2 > size) {
      continue;
    }
    // A tie goes to the oldest, so a GPU meets the buffers that it recorded in the first run.
    if (best == idle_.end() ||
        std::tie(capacity, block->serial) < std::tie(best->storage->size, best->serial)) {
      best = block;
    }
  }
  if (best != idle_.end()) {
    Block block = std::move(*best);
    idle_.erase(best);
    idle_bytes_ -= block.storage->size;
    return Lend(std::move(block));
  }

  const size_t needed = lent_bytes_ + size;
  const size_t peak = std::max(peak_lent_bytes_, needed);
  const size_t allowed = peak > budget_ / 2 ? budget_ : 2 * peak;
  auto kept = idle_.begin();
  while (kept != idle_.end() && idle_bytes_ + needed > allowed)
    idle_bytes_ -= (kept++)->storage->size;
  idle_.erase(idle_.begin(), kept);
  FERRITE_ASSIGN(std::shared_ptr<Storage> storage, device.Allocate(size));
  return Lend({std::move(storage), next_serial_++});
}

void BufferPool::Trim() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
  idle_bytes_ = 0;
  peak_lent_bytes_ = lent_bytes_;
}

// A block while it is in use.
struct BufferPool::Loan {
  Loan() = default;
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    if (const auto alive = pool.lock()) alive->Return(std::move(block));
  }

  std::weak_ptr<BufferPool> pool;
  Block block;
};

std::shared_ptr<Storage> BufferPool::Lend(Block block) {
  // Returning a block must not fail, so its room is made here.
  idle_.reserve(std::min(std::bit_ceil(idle_.size() + lent_count_ + 1), kMaxIdleBlocks));
  const auto loan = std::make_shared<Loan>();
  ++lent_count_;
  lent_bytes_ += block.storage->size;
  peak_lent_bytes_ = std::max(peak_lent_bytes_, lent_bytes_);
  loan->pool = weak_from_this();
  loan->block = std::move(block);
  return {loan, loan->block.storage.get()};
}

void BufferPool::Return(Block block) {
  const std::lock_guard lock(mutex_);
  --lent_count_;
  lent_bytes_ -= block.storage->size;
  if (idle_.size() == kMaxIdleBlocks) {
    idle_bytes_ -= idle_.front().storage->size;
    idle_.erase(idle_.begin());
  }
  idle_bytes_ += block.storage->size;
  idle_.push_back(std::move(block));
}

}  // namespace ferrite::exec
