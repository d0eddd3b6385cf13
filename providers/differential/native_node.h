#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "api/abi/steps_generated.h"
#include "core/tensor/dtype.h"

// Presents one node to a provider's native operators, as the scheduler would.
namespace ferrite::differential {

using Ints = std::vector<int64_t>;

// Row-major. An array without values is an omitted operand.
struct Array {
  Ints shape;
  std::vector<float> values;
  bool constant = false;

  // An axis of size 1 broadcasts, and so do missing axes at the front.
  float& operator[](const Ints& index);
  const float& operator[](const Ints& index) const { return const_cast<Array&>(*this)[index]; }
};

Array Zeros(const Ints& shape);
void ForEachIndex(const Ints& shape, const std::function<void(const Ints&)>& visit);

struct TestNode {
  std::string op;
  std::vector<Array> inputs;
  std::map<std::string, Ints> ints;
  std::map<std::string, float> floats;
  std::map<std::string, std::string> strings;
};

// NaNs, as float32 or float16, between pages that cannot be touched where the system has such. They
// lie right against the page after them, or else the one before.
std::shared_ptr<void> Fenced(size_t bytes, bool against_end = true);

struct Placed {
  // Where the request allows it, `awkward` reverses the axes and leaves gaps.
  Placed(const Ints& shape, DType dtype, const ferrite_layout_request& request, bool awkward);

  void Fill(const Array& array) const;
  // Describes the first element that is off by more than the tolerances together. Empty if none is.
  std::string Mismatch(const Array& expected, float absolute, float relative = 0) const;

  DType dtype;
  Ints strides;
  size_t bytes;
  std::shared_ptr<void> memory;
};

// Operand k, counting inputs and then outputs, is bound to buffer k. While claiming, `places` is
// empty. `vary` writes each size that could vary between runs.
flatbuffers::Offset<abi::Node> WriteNode(flatbuffers::FlatBufferBuilder& builder,
                                         const TestNode& node, const std::vector<Array>& outputs,
                                         DType dtype, const std::vector<Placed>& places,
                                         const std::function<abi::Size(int64_t)>& vary);

// The number of columns in the grid of a claimed node's epilogue.
int64_t EpilogueColumns(const Ints& shape, const ferrite_layout_request& layout);

}  // namespace ferrite::differential
