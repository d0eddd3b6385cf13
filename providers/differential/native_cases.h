#pragma once

#include <random>
#include <string>
#include <vector>

#include "providers/differential/native_node.h"

namespace ferrite::differential {

// Makes random nodes, and computes their results with plain loops. Random values are multiples of
// 1/64, so they are exact in float16, and products and their sums are exact in any order.
class NativeCases {
 public:
  explicit NativeCases(unsigned seed) : random_(seed) {}
  virtual ~NativeCases() = default;

 protected:
  struct ConvShape {
    int64_t groups, inputs, outputs;  // Channels of a group.
    Ints picture, kernel;
    bool plain = false;  // Without strides, dilations or padding.
  };

  // Runs the node on the provider under test.
  virtual void ExpectOutputs(const TestNode& node, const std::vector<Array>& expected) = 0;

  int64_t Between(int64_t low, int64_t high);
  int64_t OneOf(const Ints& choices) { return choices[Between(0, std::ssize(choices) - 1)]; }
  Array Random(const Ints& shape, bool constant = false);
  ConvShape RandomShape(int64_t groups, int64_t inputs, int64_t outputs);

  void CheckMatMul(const Ints& a_shape, const Ints& b_shape, const Ints& y_shape);
  void CheckBroadcastMatMul(int64_t m, int64_t k, int64_t n);
  // `same` is the value of auto_pad, if there is one.
  void CheckConv(const ConvShape& shape, bool transposed = false, const std::string& same = "");
  void CheckAttention(int64_t queries, int64_t keys);
  // `op` is RNN, GRU or LSTM.
  void CheckRecurrence(const std::string& op, int64_t steps, int64_t batch, int64_t units);

 private:
  std::mt19937 random_;
};

}  // namespace ferrite::differential
