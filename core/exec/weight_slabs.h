#pragma once

#include <cstddef>
#include <memory>

#include "core/tensor/tensor.h"

namespace ferrite::exec {

// Host memory for packed weights. Those of a large model lie side by side, so that they get huge
// pages even when each is smaller than one, and a decoder reads them a few percent faster.
class WeightSlabs {
 public:
  // As AllocateHost. A slab is freed with the last weight in it.
  StatusOr<std::shared_ptr<Storage>> Allocate(size_t bytes);

 private:
  size_t total_bytes_ = 0;
  std::weak_ptr<Storage> slab_;
  size_t used_bytes_ = 0;
};

}  // namespace ferrite::exec
