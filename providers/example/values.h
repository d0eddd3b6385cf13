// How the evaluator holds a kernel's values.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <ferrite_provider.hpp>

namespace example {

using namespace ferrite::provider;

// A value of any type, as a constant's immediate holds it: an integer, or the bits of a float.
using Bits = int64_t;

template <typename T>
Bits ToBits(T value) {
  if constexpr (std::same_as<T, float>) {
    return std::bit_cast<uint32_t>(value);
  } else if constexpr (std::same_as<T, double>) {
    return std::bit_cast<Bits>(value);
  } else {
    return static_cast<Bits>(value);
  }
}

template <typename T>
T FromBits(Bits bits) {
  if constexpr (std::same_as<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::same_as<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

}  // namespace example
