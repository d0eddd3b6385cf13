#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/tensor.h"

// A string tensor lies on the host. Its elements are int32 codes: positions in its storage's
// immutable table of `strings`. Code 0 is the empty string and no other code is, but a table may
// hold any other text twice. So whatever only moves elements works on the codes and keeps the
// table.
namespace ferrite {

using StringTable = std::shared_ptr<const std::vector<std::string>>;

// `texts` has one for each element, in row-major order.
Tensor StringTensor(std::vector<int64_t> shape, std::vector<std::string> texts);
// The elements in row-major order. They live as long as the tensor.
std::vector<std::string_view> StringsOf(const Tensor& strings);

// The same memory as int32.
Tensor CodesOf(const Tensor& strings);
// The reverse, as a copy of codes on the host. One that is outside `table` is an error.
StatusOr<Tensor> WithTable(const Tensor& codes, StringTable table);

struct SharedCodes {
  std::vector<Tensor> codes;
  StringTable table;
};

// Recodes string tensors against one table without repeats, so that equal texts have equal codes.
// With `sorted`, codes also compare as their texts do.
SharedCodes ShareTable(std::span<const Tensor> tensors, bool sorted);

}  // namespace ferrite
