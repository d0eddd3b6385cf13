#include "providers/cpu/guarded/guarded_block.h"

#include <asmjit/core.h>

#include <cstring>
#include <map>
#include <mutex>
#include <new>

namespace ferrite::cpu::guarded {
namespace {

namespace pages = asmjit::VirtMem;

// Wide enough to catch a stray row, and not only a stray element.
constexpr size_t kGuardBytes = size_t{1} << 20;
constexpr size_t kLargestKept = size_t{256} * 1024;

// Accessible ranges with a guard on each side. Mapping is slow, so small ones are used again.
class Ranges {
 public:
  std::byte* Take(size_t size) {
    const std::scoped_lock lock(mutex_);
    if (const auto idle = idle_.extract(size)) return idle.mapped();
    void* mapping = nullptr;
    if (pages::alloc(&mapping, size + 2 * kGuardBytes, pages::MemoryFlags::kNone)) {
      throw std::bad_alloc();
    }
    std::byte* start = static_cast<std::byte*>(mapping) + kGuardBytes;
    if (pages::protect(start, size, pages::MemoryFlags::kAccessRW)) throw std::bad_alloc();
    return start;
  }

  void Return(std::byte* start, size_t size) {
    const std::scoped_lock lock(mutex_);
    if (size <= kLargestKept) {
      idle_.emplace(size, start);
    } else {
      pages::release(start - kGuardBytes, size + 2 * kGuardBytes);
    }
  }

 private:
  std::mutex mutex_;
  std::multimap<size_t, std::byte*> idle_;
};

}  // namespace

std::shared_ptr<std::byte> GuardedBlock(size_t size) {
  static const auto ranges = std::make_shared<Ranges>();
  const size_t rounded = asmjit::Support::alignUp(size, pages::info().pageSize);
  std::byte* start = ranges->Take(rounded);
  std::memset(start, 0xff, rounded);
  return {current_side == Side::kStart ? start : start + rounded - size,
          [owner = ranges, start, rounded](std::byte*) { owner->Return(start, rounded); }};
}

}  // namespace ferrite::cpu::guarded
