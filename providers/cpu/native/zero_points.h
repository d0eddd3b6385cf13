#pragma once

#include <cstdint>

#include "providers/cpu/native/node.h"

// The zero points of ConvInteger and MatMulInteger.
namespace ferrite::cpu {

enum { kActivations, kWeights, kActivationZero, kWeightZeros };

// Passes one for the activations, and one for the weights or for each of their columns.
inline Status CheckZeroPoints(const abi::Node& node) {
  for (const int input : {kActivationZero, kWeightZeros}) {
    if (!HasInput(node, input)) continue;
    const View zeros = ViewOf(Input(node, input));
    const bool per_column = input == kWeightZeros && zeros.rank == 1;
    if (!HasFixedShape(Input(node, input)) || (ElementCount(zeros) != 1 && !per_column)) {
      return Unsupported("its zero points vary along more than its columns");
    }
  }
  return OkStatus();
}

// How many the weights have. One that is omitted counts.
inline int64_t WeightZeroCount(const abi::Node& node) {
  return HasInput(node, kWeightZeros) ? ElementCount(ViewOf(Input(node, kWeightZeros))) : 1;
}

}  // namespace ferrite::cpu
