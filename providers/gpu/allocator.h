#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "providers/gpu/backend.h"

namespace ferrite::gpu {

class Allocator;
// From offset to size.
using Gaps = std::map<int64_t, int64_t>;

// A part of an allocation, which it returns when destroyed, or else a row of such buffers.
class Buffer {
 public:
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  // Its start and size are multiples of kAlignment, so a kernel may touch whole words. Those of an
  // imported one are only multiples of 16, and the start suits a binding.
  int64_t size() const { return slice_.bytes; }
  // As many of the `bytes` from `offset` as lie in one allocation.
  Slice At(int64_t offset, int64_t bytes) const;
  // For a buffer above PartBytes, the buffers that it is made of, each but the last of that size.
  std::span<const std::unique_ptr<Buffer>> parts() const { return parts_; }
  // These two are for a buffer without parts.
  const Slice& slice() const { return slice_; }
  const std::shared_ptr<Memory>& memory() const { return memory_; }
  // No other buffer of its allocator has had this number, although one may have had its address.
  uint64_t serial() const { return serial_; }
  // Whether it is the application's, who may write it at any time between calls.
  bool is_imported() const { return is_imported_; }

  // A copy of its start in readback memory. Whoever may write the buffer may use this; readers
  // take the lock of the device's Transfers.
  struct Mirror {
    std::unique_ptr<Buffer> copy;
    int64_t current = 0;     // The bytes of it that are up to date.
    int64_t downloaded = 0;  // How far the host has read since a run last wrote the buffer.
  };
  Mirror& mirror() const { return mirror_; }

 private:
  friend class Allocator;
  Buffer(Allocator& owner, std::shared_ptr<Memory> memory, int64_t offset, int64_t bytes,
         uint64_t serial);

  Allocator& owner_;
  std::shared_ptr<Memory> memory_;
  Slice slice_;
  uint64_t serial_;
  bool is_imported_ = false;
  Gaps::node_type gap_;  // What it leaves, made ahead so that freeing cannot fail.
  mutable Mirror mirror_;
  std::vector<std::unique_ptr<Buffer>> parts_;
};

// The largest that an Allocator makes.
int64_t MaxBufferBytes(const Capabilities& device);

// Carves buffers out of a few large allocations, since a driver may allow only 4,096. Thread-safe.
class Allocator {
 public:
  Allocator(Backend& backend, MemoryKind kind) : backend_(backend), kind_(kind) {}

  StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes);
  // A part of the application's memory.
  std::unique_ptr<Buffer> Wrap(std::shared_ptr<Memory> memory, int64_t offset, int64_t bytes);

 private:
  friend class Buffer;
  struct Block {
    std::shared_ptr<Memory> memory;
    Gaps gaps;  // No two touch.
  };

  StatusOr<std::unique_ptr<Buffer>> AllocateParts(int64_t bytes);
  Status AddBlock(int64_t bytes);
  void Free(const Slice& slice, Gaps::node_type freed);

  Backend& backend_;
  const MemoryKind kind_;
  std::mutex mutex_;
  std::list<Block> blocks_;
  int64_t reserved_bytes_ = 0;
  uint64_t last_serial_ = 0;
};

}  // namespace ferrite::gpu
