#pragma once

#include <span>
#include <vector>

#include "core/graph/arranged.h"
#include "core/tensor/value.h"

namespace ferrite {

// The bound outputs that begin where an input does, with the same strides, and are longer on one
// axis. With `fixed_buffers`, one of rank 4 may also be just as long.
class SharedCaches {
 public:
  // `bound` has a tensor, perhaps undefined, for each output.
  SharedCaches(const Values& inputs, std::span<const Tensor> bound, bool fixed_buffers);

  const std::vector<SharedCache>& all() const { return caches_; }
  // Puts the whole buffer in the place of each past, and appends the lengths.
  void Substitute(Values& inputs) const;
  // Turns each receipt among the results into the bound tensor, which is up to date.
  void Redeem(std::span<const Tensor> bound, Values& results) const;

 private:
  std::vector<SharedCache> caches_;
  std::vector<Tensor> buffers_;  // One for each cache.
  std::vector<Tensor> lengths_;
};

}  // namespace ferrite
