#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "core/base/status.h"
#include "core/shape/shape_context.h"
#include "core/tensor/value.h"

namespace ferrite::passes {

// Brings a tensor to the host, dense. It gives an undefined tensor if there are no elements to
// read, as when a graph is compiled ahead of any run.
using TensorReader = std::function<StatusOr<Tensor>(const Tensor&)>;

// How widely a compilation should cover one input.
struct InputPolicy {
  // By axis: a name, possibly empty, for one that varies. Other axes are fixed at the sample's
  // size.
  std::vector<std::optional<std::string>> axis_names;
  // Whether the symbol of a varying axis also covers a size of 1.
  bool covers_one = false;
  // Whether the elements are sizes, to be made known before any node asks.
  bool holds_sizes = false;
};

// The class of inputs that one compilation of a graph serves, and where its symbols come from.
//
// A size or an element becomes a symbol only if it is 2 or more away from zero. So 0 and 1, which
// change what broadcasting and Reshape mean, are classes of their own unless a policy says
// otherwise.
class Signature {
 public:
  // Adds the next input and returns its type. Axes with one non-empty name share a symbol while
  // they agree. Of any other value than a tensor, only the kind counts, and the type is empty.
  TensorType AddInput(const Value& sample, const InputPolicy& policy, ShapeContext& shapes);
  // Makes the elements of an input known. Those of an integer or bool tensor become Dims; for a
  // float one the result is nothing, and only `elements` itself will match.
  std::optional<std::vector<Dim>> BindElements(int input, const Tensor& elements,
                                               ShapeContext& shapes);
  bool ReadsElements(size_t input) const;
  // Takes over the guards, once compilation has asked all its questions.
  void Seal(const ShapeContext& shapes) { guards_ = shapes.guards(); }

  // Whether `inputs` are in the class. If so, `symbols` receives the value of each symbol.
  StatusOr<bool> Match(std::span<const Value> inputs, const TensorReader& read,
                       std::vector<int64_t>& symbols) const;

  // For saving it.
  struct Input {
    ValueKind kind = ValueKind::kAbsent;
    TensorType type;
    std::optional<std::vector<Dim>> elements;
    Tensor exact;
  };
  auto Fields() {
    auto& [inputs, bound_inputs, named, guards] = *this;
    return std::tie(inputs, bound_inputs, named, guards);
  }

 private:
  // Makes `pattern` equal `actual` by defining the symbol in it, if that is the next one.
  static bool Unify(const Dim& pattern, int64_t actual, std::vector<int64_t>& symbols);

  std::vector<Input> inputs_;
  std::vector<int> bound_inputs_;  // In the order in which their symbols were made.
  std::vector<std::pair<std::string, Dim>> named_;
  std::vector<Guard> guards_;
};

}  // namespace ferrite::passes
