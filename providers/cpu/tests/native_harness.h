#pragma once

#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "providers/cpu/jit/jit.h"
#include "providers/differential/native_cases.h"

// Runs one native operator as the scheduler would, for comparison with plain loops.
namespace ferrite::cpu::testing {

using differential::Array;
using differential::ForEachIndex;
using differential::Ints;
using differential::TestNode;
using differential::Zeros;

// The reason why the node is left to the generic kernels, or nothing if it is not.
std::string Refusal(const TestNode& node, const std::vector<Array>& outputs);

// Each test runs with several seeds, which also choose the threads, the strides, and whether sizes
// are given at run time. It runs on every instruction set that the processor has.
class NativeTest : public ::testing::TestWithParam<int>, public differential::NativeCases {
 protected:
  NativeTest() : NativeCases(GetParam()) {}

  void ExpectOutputs(const TestNode& node, const std::vector<Array>& expected) override;

 private:
  void ExpectOutputsFrom(Jit& jit, const TestNode& node, const std::vector<Array>& expected);
};

}  // namespace ferrite::cpu::testing
