#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "core/plugin/device.h"

namespace ferrite::exec {

// Recycles arenas and results, so that a steady run asks neither the system nor a device for
// memory. It never holds more than twice the most that has been in use at once. Safe to use from
// any thread, and a buffer may outlive its pool.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(size_t budget) : budget_(budget) {}

  // Uninitialised, and of at least `bytes`.
  StatusOr<std::shared_ptr<Storage>> Acquire(plugin::Device& device, size_t bytes);
  // Frees the idle buffers, and forgets the peak.
  void Trim();

 private:
  struct Block {
    std::shared_ptr<Storage> storage;
    uint64_t serial;
  };

  struct Loan;

  std::shared_ptr<Storage> Lend(Block block);
  void Return(Block block);

  const size_t budget_;
  std::mutex mutex_;
  std::vector<Block> idle_;  // In the order of return.
  uint64_t next_serial_ = 0;
  size_t idle_bytes_ = 0;
  size_t lent_count_ = 0;
  size_t lent_bytes_ = 0;
  size_t peak_lent_bytes_ = 0;
};

}  // namespace ferrite::exec
