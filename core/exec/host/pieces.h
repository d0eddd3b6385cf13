#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>
#include <vector>

#include "core/exec/loaded_region.h"

namespace ferrite::exec {

// Joins and cuts any number of tensors in the memory where they lie, with one kernel for each
// element type. Safe to use from any thread.
class Pieces {
 public:
  explicit Pieces(Resources& resources) : resources_(resources) {}

  // There is at least one piece, and `axis` is within its rank.
  StatusOr<Tensor> Join(std::span<const Tensor> pieces, int axis, const RunControl& control);
  // `sizes` add up to that of `axis`. On the host, the pieces are views.
  StatusOr<std::vector<Tensor>> Cut(const Tensor& whole, int axis, std::span<const int64_t> sizes,
                                    const RunControl& control);

 private:
  // The device of this session whose own memory holds `tensor`, or null.
  plugin::Device* DeviceOf(const Tensor& tensor) const;
  // Copies `size` positions along `axis`, from and to those that are given, in dense tensors.
  Status Copy(plugin::Device& device, const Tensor& from, int64_t from_start, const Tensor& to,
              int64_t to_start, int axis, int64_t size, const RunControl& control);
  StatusOr<const LoadedRegion*> Copier(plugin::Device& device, DType dtype, int index_bits);

  Resources& resources_;
  std::mutex mutex_;
  std::map<std::tuple<plugin::Device*, DType, int>, std::unique_ptr<LoadedRegion>> copiers_;
};

// The same elements with an axis of size 1 more, or less.
Tensor WithAxis(const Tensor& tensor, int axis);
Tensor WithoutAxis(const Tensor& tensor, int axis);

}  // namespace ferrite::exec
