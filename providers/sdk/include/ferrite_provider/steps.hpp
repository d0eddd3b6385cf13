// Nodes and programs as plain values. steps.fbs, which they mirror, documents each field.
#pragma once

#include <ferrite_provider/language.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ferrite::provider {

struct Size {
  int64_t value;  // Only a typical value, unless the size is fixed.
  int32_t slot;

  bool fixed() const { return slot < 0; }
};

struct Binding {
  Size offset;
  Size bytes;
  int32_t buffer;
};

struct Launch {
  int32_t kernel = 0;
  std::vector<Size> grid;
  std::vector<Size> parameters;
  std::vector<Binding> bindings;
};

struct Attribute {
  std::string name;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
};

struct Operand {
  DType dtype = DType::kUndefined;  // Undefined for an omitted operand.
  std::vector<Size> shape;
  bool constant = false;
  std::vector<Size> strides;
  std::optional<Binding> binding;
  int32_t alignment = 0;
};

struct Node {
  std::string op;
  std::vector<Attribute> attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;

  // Null when the node has no such attribute.
  const Attribute* Find(std::string_view name) const {
    for (const Attribute& attribute : attributes) {
      if (attribute.name == name) return &attribute;
    }
    return nullptr;
  }
};

struct Native {
  Node node;
  std::optional<Launch> epilogue;
};

struct Repeat {
  Size count = {};
  int32_t counter_slot = 0;
  std::vector<Launch> launches;
};

using Step = std::variant<Launch, Native, Repeat>;

struct Program {
  int32_t size_count = 0;
  int32_t buffer_count = 0;
  std::vector<Kernel> kernels;
  std::vector<Step> steps;
};

}  // namespace ferrite::provider
