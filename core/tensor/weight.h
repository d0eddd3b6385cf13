#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/tensor/tensor.h"

namespace ferrite {

// Where packing puts each element. The digits of an axis split a position on it, in order: each
// takes the quotient by its `unit` and leaves the remainder to the next. An element lies at `first`
// plus every quotient times its `stride`, counted in elements.
struct Addressing {
  struct Digit {
    int axis = 0;
    int64_t unit = 1;
    int64_t stride = 0;

    friend bool operator==(const Digit&, const Digit&) = default;
  };

  std::vector<Digit> digits;
  int64_t first = 0;

  // Whether every element of `shape` lies among the first `capacity` elements.
  bool Fits(std::span<const int64_t> shape, size_t capacity) const;

  friend bool operator==(const Addressing&, const Addressing&) = default;
};

// A tensor without its storage.
struct TensorView {
  static TensorView Of(const Tensor& tensor) {
    return {tensor.dtype(), tensor.shape(), tensor.strides(), tensor.offset()};
  }

  DType dtype = DType::kUndefined;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  friend auto operator<=>(const TensorView&, const TensorView&) = default;
};

// Part of a weight as a provider has packed it, on the host.
struct PackedCopy {
  TensorView view;
  std::string form;  // The provider's name and the packing's.
  Addressing addressing;
  std::shared_ptr<Storage> packed;
};

// The memory of a large constant. Once packed copies hold all of its elements it lets the plain
// ones go, and Tensor::data() unpacks them again for whoever still asks. So a weight is held once,
// and yet any later compilation can read it.
//
// It is not thread-safe, and an address from Tensor::data() lasts only until the next Add or
// Settle. What outlives a compilation holds Pinned() tensors.
class WeightStorage : public Storage {
 public:
  // The first `bytes` of `plain`.
  WeightStorage(std::shared_ptr<Storage> plain, size_t bytes);
  // Refuses copies that are out of bounds, or that do not hold all of the `bytes`.
  static StatusOr<std::shared_ptr<Storage>> Of(std::vector<PackedCopy> copies, size_t bytes);
  WeightStorage(const WeightStorage&) = delete;
  WeightStorage& operator=(const WeightStorage&) = delete;

  // Null unless one was added that is like `wanted` in all but `packed`, and has that many bytes.
  std::shared_ptr<Storage> Find(const PackedCopy& wanted, size_t packed_bytes) const;
  // Also settles.
  void Add(PackedCopy copy);
  // Lets go of the plain elements if they can be restored.
  void Settle();
  // Throws if there is no memory for them.
  const std::shared_ptr<Storage>& Restore();

  // Copies that hold each element once between them. Empty if there are no such.
  std::vector<const PackedCopy*> Cover() const;
  // Whether the plain elements exist, here or pinned.
  bool has_plain() const { return !pinned_.expired(); }

 private:
  std::vector<PackedCopy> copies_;
  std::shared_ptr<Storage> plain_;
  std::weak_ptr<Storage> pinned_;
};

// `constant` in a WeightStorage, if it is large and dense.
Tensor AsWeight(const Tensor& constant);
// `constant` in memory that stays where it is.
Tensor Pinned(const Tensor& constant);

}  // namespace ferrite
