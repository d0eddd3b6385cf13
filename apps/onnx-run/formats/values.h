#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/ferrite.h"
#include "apps/onnx-run/status.h"

// Owning types over the C API's values.
namespace onnx_run {

using Shape = std::vector<int64_t>;
using Ports = std::vector<const ferrite_port*>;

// Each releases its argument.
Status Take(ferrite_error* error);
std::string Take(ferrite_blob* blob);

bool IsFloat(int32_t dtype);
// For example "float32[1,3]".
std::string TypeText(int32_t dtype, std::span<const int64_t> shape);
// For example "[0,2]", for the element that is `flat` places from the first.
std::string IndexText(size_t flat, std::span<const int64_t> shape);
// The port itself, or that of an optional's element.
const ferrite_port& Present(const ferrite_port& port);

// A copy shares the contents.
class Value {
 public:
  Value() = default;
  // Takes over the reference.
  explicit Value(ferrite_value* value) : value_(value, ferrite_value_release) {}
  static StatusOr<Value> Sequence(const std::vector<Value>& items);
  static StatusOr<Value> Map(const Value& keys, const Value& values);
  static StatusOr<Value> EmptyOptional();

  ferrite_value* get() const { return value_.get(); }
  int32_t kind() const { return ferrite_value_kind(get()); }
  // For example "float32[1,3]" or "a sequence of 2".
  std::string type() const;
  // A sequence's items, or a map's keys and values. Nothing for the other kinds.
  StatusOr<std::vector<Value>> Parts() const;
  // "item 0", "keys" or "values".
  std::string PartName(size_t k) const;

 private:
  std::shared_ptr<ferrite_value> value_;
};

// Dense and row-major. For a value of another kind, it has no type and no axes.
class Tensor : public Value {
 public:
  Tensor() = default;
  explicit Tensor(Value value);
  // Copies `data`, or gives zeros when it is null. Empty `strides` mean row-major.
  static StatusOr<Tensor> Create(int32_t dtype, const Shape& shape, const void* data = nullptr,
                                 const Shape& strides = {});
  static StatusOr<Tensor> OfStrings(const Shape& shape, const std::vector<std::string>& texts);

  int32_t dtype() const { return info_.dtype; }
  Shape shape() const { return {info_.shape, info_.shape + info_.rank}; }
  size_t element_count() const;
  std::span<char> bytes() const;
  template <typename T>
  std::span<T> elements() const {
    return {static_cast<T*>(info_.data), element_count()};
  }

  std::vector<std::string_view> strings() const;

  StatusOr<Tensor> As(int32_t dtype) const;
  // As float64, int64 or uint64, whichever holds every element.
  StatusOr<Tensor> Widened() const;
  // A copy with as many elements.
  StatusOr<Tensor> Reshaped(const Shape& shape) const;

 private:
  ferrite_tensor_info info_ = {sizeof(info_)};
};

struct NamedValue {
  std::string name;
  Value value;
};

// `kind` is that of the value's port.
StatusOr<NamedValue> DecodePb(std::string_view bytes, int32_t kind);
StatusOr<std::string> EncodePb(const NamedValue& named, int32_t kind);

// One of several values in a file, not yet decoded.
struct Member {
  std::string name;
  std::string bytes;
};

}  // namespace onnx_run
