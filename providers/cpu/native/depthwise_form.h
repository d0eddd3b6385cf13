#pragma once

#include <cstdint>

#include "providers/cpu/native/window.h"

namespace ferrite::cpu {

// A convolution whose groups each lie within a vector, and have as many outputs as inputs.
//
// Each lane multiplies its own input channel, and between turns the sums move one lane down within
// their group. So a sum meets each of its group's channels, and ends in its own lane. The filter is
// packed as floats: [vector of channels][turn][tap][lane].
struct DepthwiseForm {
  static StatusOr<DepthwiseForm> Of(const Isa& isa, const abi::Node& node);

  int64_t taps() const { return Volume(window.kernel); }
  int64_t packed_floats() const { return RoundUp(channels, lanes) * group * taps(); }

  // `dtype` is float32 or a byte.
  void Pack(DType dtype, const Picture& filter, const void* source, float* packed) const;
  // Copies a packed filter, less the zero point of each weight's output channel.
  void Centre(const float* packed, absl::FunctionRef<int32_t(int64_t)> zero_point,
              float* centred) const;

  Window window;
  int lanes;
  int64_t channels;
  int64_t group;  // The channels of each.
};

}  // namespace ferrite::cpu
