#include <algorithm>
#include <new>

#include "providers/cpu/native/native.h"

namespace ferrite::cpu {

StatusOr<std::byte*> Scratch::Reserve(size_t bytes) {
  static constexpr std::align_val_t kAlignment{64};
  if (bytes > capacity_ || memory_ == nullptr) {
    // Growing by half at least keeps a lengthening sequence from allocating on every run.
    const size_t capacity = std::max(bytes, capacity_ + capacity_ / 2);
    memory_.reset();
    capacity_ = 0;
    void* memory = ::operator new(capacity, kAlignment, std::nothrow);
    if (memory == nullptr) return Exhausted("cannot allocate ", bytes, " bytes of scratch memory");
    memory_.reset(memory, [](void* block) { ::operator delete(block, kAlignment); });
    capacity_ = capacity;
  }
  return static_cast<std::byte*>(memory_.get());
}

}  // namespace ferrite::cpu
