#include "api/tests/faults/allocator.h"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace {

constinit Countdown allocation_countdown;
constinit std::atomic<int64_t> live_allocations = 0;

void* TryAllocate(size_t size, std::align_val_t alignment) {
  void* memory = nullptr;
  if (allocation_countdown.NextFails() ||
      posix_memalign(&memory, std::max(static_cast<size_t>(alignment), sizeof(void*)), size) != 0) {
    return nullptr;
  }
  ++live_allocations;
  return memory;
}

void* Allocate(size_t size, std::align_val_t alignment) {
  void* memory = TryAllocate(size, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void Free(void* memory) {
  if (memory != nullptr) --live_allocations;
  std::free(memory);
}

constexpr auto kUsual = static_cast<std::align_val_t>(__STDCPP_DEFAULT_NEW_ALIGNMENT__);

}  // namespace

Countdown& AllocationCountdown() { return allocation_countdown; }
int64_t LiveAllocations() { return live_allocations; }

// The forms for arrays call these.
void* operator new(size_t size) { return Allocate(size, kUsual); }
void* operator new(size_t size, std::align_val_t alignment) { return Allocate(size, alignment); }
void* operator new(size_t size, const std::nothrow_t&) noexcept {
  return TryAllocate(size, kUsual);
}
void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return TryAllocate(size, alignment);
}
void operator delete(void* memory) noexcept { Free(memory); }
void operator delete(void* memory, size_t) noexcept { Free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { Free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { Free(memory); }
