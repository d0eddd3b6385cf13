// Takes the place of ../scratch.cc, and lends exactly what a step asks for.

#include "providers/cpu/guarded/guarded_block.h"
#include "providers/cpu/guarded/planted_fault.h"
#include "providers/cpu/native/workspace.h"

namespace ferrite::cpu {

StatusOr<std::byte*> Scratch::Reserve(size_t bytes) {
  capacity_ = RoundUp(static_cast<int64_t>(bytes), kCacheLine);
  if (guarded::IsPlanted("short-scratch")) capacity_ = capacity_ / 2 / kCacheLine * kCacheLine;
  memory_ = guarded::GuardedBlock(capacity_);
  return static_cast<std::byte*>(memory_.get());
}

}  // namespace ferrite::cpu
