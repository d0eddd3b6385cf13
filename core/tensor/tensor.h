#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/shape/dim.h"
#include "core/tensor/dtype.h"

namespace ferrite {

inline constexpr int kMaxRank = 16;

// The element type with ONNX's `number`, or a failure that says "unsupported type".
StatusOr<DType> SupportedDType(int64_t number);

// What compilation knows of a tensor.
struct TensorType {
  DType dtype = DType::kUndefined;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  friend bool operator==(const TensorType&, const TensorType&) = default;
};

class WeightStorage;

// A block of memory. Its shared pointer's deleter, or a subclass, frees it.
struct Storage {
  void* data = nullptr;  // An address on the host, or a device's buffer handle.
  size_t size = 0;
  const void* device = nullptr;  // Identifies the device that owns `data`; null for the host.
  // What the elements of a string tensor stand for; see core/tensor/strings.h.
  std::shared_ptr<const std::vector<std::string>> strings;
  // This object, if it is a weight's. Only then may `data` be null for a while.
  WeightStorage* weight = nullptr;
};

// Uninitialised host memory, aligned to 64 bytes.
StatusOr<std::shared_ptr<Storage>> AllocateHost(size_t size);

// The bytes that a dense tensor needs. Refuses negative sizes, overflow and too high a rank.
StatusOr<size_t> CheckedByteSize(DType dtype, std::span<const int64_t> shape);

// Elements of one type with concrete sizes. A copy shares the elements.
class Tensor {
 public:
  Tensor() = default;
  // Dense and row-major, from the start of `storage`, which must be large enough.
  Tensor(DType dtype, std::vector<int64_t> shape, std::shared_ptr<Storage> storage);
  // `strides` and `offset` count elements, and must stay inside `storage`.
  Tensor(DType dtype, std::vector<int64_t> shape, std::vector<int64_t> strides, int64_t offset,
         std::shared_ptr<Storage> storage);

  // Dense, uninitialised and on the host.
  static StatusOr<Tensor> Allocate(DType dtype, std::vector<int64_t> shape);
  // Small tensors whose elements are converted from `values`, one for each.
  static Tensor FromInts(DType dtype, std::vector<int64_t> shape, std::span<const int64_t> values);
  static Tensor FromDoubles(DType dtype, std::vector<int64_t> shape,
                            std::span<const double> values);

  // False for a default-constructed tensor.
  bool defined() const { return storage_ != nullptr; }
  DType dtype() const { return dtype_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  const std::vector<int64_t>& shape() const { return shape_; }
  const std::vector<int64_t>& strides() const { return strides_; }
  int64_t offset() const { return offset_; }
  const std::shared_ptr<Storage>& storage() const { return storage_; }
  TensorType type() const;
  int64_t element_count() const;
  size_t byte_size() const { return static_cast<size_t>(element_count()) * ByteSize(dtype_); }
  // Row-major without gaps. Axes of size 1 may have any stride.
  bool is_dense() const;

  // The rest is for tensors on the host.

  // The address of the first element. For a weight, see WeightStorage.
  void* data() const;
  // This tensor if it is dense, and otherwise a dense copy.
  StatusOr<Tensor> Dense() const;
  // A dense copy that shares nothing.
  StatusOr<Tensor> Clone() const;
  // The elements in row-major order, converted.
  std::vector<int64_t> ToInts() const;
  std::vector<double> ToDoubles() const;

 private:
  DType dtype_ = DType::kUndefined;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  int64_t offset_ = 0;
  std::shared_ptr<Storage> storage_;
};

// Both are on the host, have the same type and shape, and do not overlap.
void CopyElements(const Tensor& from, const Tensor& to);

// For example "float32[1,3,224,224]".
std::string Describe(const Tensor& tensor);

}  // namespace ferrite
