#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/graph/graph.h"
#include "core/tensor/value.h"

namespace ferrite::exec {

// The part of a Loop's body that makes its condition, where that is only arithmetic on single
// integers. The host runs it ahead of the loop, and so never waits for a device's answer.
class Counting {
 public:
  struct Register {
    int64_t value = 0;
    DType dtype = DType::kInt64;
  };
  using Registers = std::vector<Register>;

  // Nothing when the condition depends on anything else.
  static std::optional<Counting> Of(const Graph& body, size_t state_count);

  // From the body's inputs in the first iteration. Nothing unless it reads only single integers.
  StatusOr<std::optional<Registers>> Start(std::span<const Value> inputs) const;
  // Passes the iterations for which the condition holds, up to `most`, and returns their number.
  int64_t Advance(Registers& registers, int64_t most) const;

  struct Operation;

 private:
  struct Instruction {
    const Operation* operation;
    size_t result;
    size_t a;
    size_t b;
    DType dtype;  // Of the result; undefined when it is that of `a`.
  };

  // The iteration number and the condition come first, as they do among the body's inputs.
  size_t register_count_ = 0;
  std::vector<std::pair<size_t, size_t>> inputs_;  // A register, and the body's input for it.
  std::vector<std::pair<size_t, Tensor>> constants_;
  std::vector<Instruction> instructions_;
  std::vector<std::pair<size_t, size_t>> carried_;  // A register, and where its next value is.
};

}  // namespace ferrite::exec
