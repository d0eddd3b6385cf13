#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/tensor/layout.h"
#include "core/tensor/tensor.h"

// Memory descriptors, as docs/layouts.md defines them. Memory in any such layout is a strided
// tensor of a higher rank, the "stored" tensor: it has an axis for the outer blocks of each logical
// axis, and then one for each inner block.
namespace ferrite {

struct InnerBlock {
  int axis = 0;
  int64_t size = 1;

  friend auto operator<=>(const InnerBlock&, const InnerBlock&) = default;
};

// With a `tile`, the elements that a descriptor or an arrangement describes are not the logical
// tensor, which has the shape `filter`, but its Winograd transform: [1, point, input, output].
struct WinogradPacking {
  int tile = 0;
  std::vector<int64_t> filter;

  friend auto operator<=>(const WinogradPacking&, const WinogradPacking&) = default;
};

// How a logical tensor and its stored tensor turn into each other.
struct Arrangement {
  AxisOrder order;  // The logical axis of each outer axis of the stored tensor.
  std::vector<InnerBlock> blocks;
  // These are empty when there are no blocks and no padding, so that any sizes will do.
  std::vector<int64_t> dims;
  std::vector<int64_t> padded_dims;
  std::vector<int64_t> padded_offsets;
  WinogradPacking winograd;

  bool only_orders() const { return dims.empty(); }
  // The stored axes, with the outer axis and the blocks of each logical axis next to each other.
  AxisOrder LogicalOrder() const;
  std::vector<int64_t> LogicalShape(std::span<const int64_t> stored_shape) const;
  // Only unless `only_orders()`.
  std::vector<int64_t> StoredShape() const;
  // A dense copy of the logical tensor. `stored` is on the host.
  StatusOr<Tensor> Gather(const Tensor& stored) const;

  friend auto operator<=>(const Arrangement&, const Arrangement&) = default;
};

struct Descriptor {
  // Without gaps. `format` is one such as "nhwc", "nChw8c" or "aBcd8b".
  static StatusOr<Descriptor> Named(DType dtype, std::vector<int64_t> dims,
                                    std::string_view format);
  // The same, from the order of the outer axes and the inner blocks.
  static StatusOr<Descriptor> Dense(DType dtype, std::vector<int64_t> dims, const AxisOrder& order,
                                    std::vector<InnerBlock> blocks);

  // The rest is only for a descriptor that passes this.
  Status Check() const;

  int rank() const { return static_cast<int>(dims.size()); }
  const std::vector<int64_t>& logical_dims() const {
    return winograd.tile != 0 ? winograd.filter : dims;
  }
  // The product of the inner blocks of `axis`.
  int64_t BlockOf(int axis) const;
  // From the start of the buffer to the end of the last element, padding included.
  size_t ReachBytes() const;
  // Whether two elements might share an address, which forbids writing.
  bool MayOverlap() const;
  // The window of `sizes` that starts at `origin`, in the same buffer.
  StatusOr<Descriptor> Window(std::span<const int64_t> origin,
                              std::span<const int64_t> sizes) const;

  Arrangement arrangement() const;
  // The stored tensor in `buffer`, which must be aligned to its elements.
  StatusOr<Tensor> Borrow(void* buffer) const;

  DType dtype = DType::kUndefined;
  std::vector<int64_t> dims;
  std::vector<int64_t> padded_dims;
  std::vector<int64_t> padded_offsets;
  int64_t offset0 = 0;
  std::vector<int64_t> strides;
  std::vector<InnerBlock> blocks;
  WinogradPacking winograd;
};

}  // namespace ferrite
