#pragma once

#include <malloc.h>

#include <cstdint>

// Defined only under a sanitizer, which has a heap of its own.
extern "C" __attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes();

// The bytes that the process has allocated and not freed.
inline int64_t HeapBytes() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
  }
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}
