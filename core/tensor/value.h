#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor/tensor.h"

namespace ferrite {

// An optional that has an element is that element, so a value of kind kOptional is always empty.
enum class ValueKind : uint8_t { kAbsent, kTensor, kSequence, kMap, kOptional };

class Value;

// An immutable list of tensors of one element type, or of maps. A copy shares the list.
class Sequence {
 public:
  // `dtype` is that of the tensors, and undefined for maps or when it is not known.
  Sequence(DType dtype, std::vector<Value> items);
  // Refuses items that differ in kind or in element type.
  static StatusOr<Sequence> Of(std::vector<Value> items);

  DType dtype() const { return dtype_; }
  size_t size() const { return size_; }
  // Valid until a sequence that shares this list is extended.
  std::span<const Value> items() const;

  // The results of these two extend one shared list for as long as each is appended to in turn, so
  // appending takes constant time. In exchange, only one thread may use them.
  StatusOr<Sequence> Inserting(size_t position, Value item) const;
  Sequence Erasing(size_t position) const;

 private:
  DType dtype_;
  size_t size_;
  bool extensible_ = false;
  std::shared_ptr<std::vector<Value>> list_;  // This sequence is its first `size_` items.
};

// Two dense one-dimensional host tensors of one length. The keys are int64 or strings, and differ.
struct Map {
  // Checks all that.
  static StatusOr<Map> Of(const Tensor& keys, const Tensor& values);

  Tensor keys;
  Tensor values;
};

// What a graph takes and gives. A copy shares the contents.
class Value {
 public:
  // An input that was omitted.
  Value() = default;
  Value(Tensor tensor);
  Value(Sequence sequence) : content_(std::move(sequence)) {}
  Value(Map map) : content_(std::make_shared<const Map>(std::move(map))) {}
  static Value EmptyOptional();

  ValueKind kind() const { return static_cast<ValueKind>(content_.index()); }
  bool defined() const { return kind() != ValueKind::kAbsent; }

  // Each is null for another kind.
  const Tensor* tensor() const { return std::get_if<Tensor>(&content_); }
  const Sequence* sequence() const { return std::get_if<Sequence>(&content_); }
  const Map* map() const;

 private:
  // In the order of ValueKind.
  std::variant<std::monostate, Tensor, Sequence, std::shared_ptr<const Map>, std::nullptr_t>
      content_;
};

using Values = std::vector<Value>;

// For example "a sequence" or "an empty optional".
std::string_view Describe(ValueKind kind);
// For example "float32[1,3]", "sequence<int64>" or "map<string,float32>".
std::string Describe(const Value& value);

}  // namespace ferrite
