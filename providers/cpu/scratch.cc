#include <algorithm>
#include <new>

#include "providers/cpu/native/native.h"

namespace ferrite::cpu {

StatusOr<std::byte*> Scratch::Reserve(size_t bytes) {
  static constexpr std::align_val_t kAlignment{64};
  if (bytes > capacity_ || memory_ == nullptr) {
    // Tiles and bands are sized for speed, whatever the budget.
    const uint64_t allowance = (uint64_t{128} << 20) * threads_.count();
    const uint64_t budget = threads_.memory_budget();
    if (budget != 0 && bytes > allowance && bytes - allowance > budget) {
      return Exhausted("a step needs ", bytes, " bytes of scratch memory, and memory_budget is ",
                       budget);
    }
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
