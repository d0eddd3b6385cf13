#include "core/exec/weight_slabs.h"

namespace ferrite::exec {
namespace {

// Also what a model packs before it gets a slab, whose last page would be a waste in a small one.
constexpr size_t kSlabBytes = 32 << 20;
constexpr size_t kSlabAlignment = 64;

}  // namespace

StatusOr<std::shared_ptr<Storage>> WeightSlabs::Allocate(size_t bytes) {
  total_bytes_ += bytes;
  if (total_bytes_ < kSlabBytes || bytes > kSlabBytes / 4) return AllocateHost(bytes);
  std::shared_ptr<Storage> slab = slab_.lock();
  if (slab == nullptr || used_bytes_ + bytes > slab->size) {
    FERRITE_ASSIGN(slab, AllocateHost(kSlabBytes));
    slab_ = slab;
    used_bytes_ = 0;
  }
  struct Part : Storage {
    std::shared_ptr<Storage> slab;
  };
  void* const data = static_cast<std::byte*>(slab->data) + used_bytes_;
  used_bytes_ += (bytes + kSlabAlignment - 1) / kSlabAlignment * kSlabAlignment;
  return std::make_shared<Part>(Part{{data, bytes}, std::move(slab)});
}

}  // namespace ferrite::exec
