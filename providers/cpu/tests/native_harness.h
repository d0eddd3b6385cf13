#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"

// Runs one native operator as the scheduler would, for comparison with plain loops.
namespace ferrite::cpu::testing {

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

// The reason why the node is left to the generic kernels, or nothing if it is not.
std::string Refusal(const TestNode& node, const std::vector<Array>& outputs);

// Each test runs with several seeds, which also choose the threads, the strides, and whether sizes
// are given at run time.
class NativeTest : public ::testing::TestWithParam<int> {
 protected:
  int64_t Between(int64_t low, int64_t high);
  int64_t OneOf(const Ints& choices) { return choices[Between(0, std::ssize(choices) - 1)]; }
  Array Random(const Ints& shape, bool constant = false);

  void ExpectOutputs(const TestNode& node, const std::vector<Array>& expected);

 private:
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

}  // namespace ferrite::cpu::testing
