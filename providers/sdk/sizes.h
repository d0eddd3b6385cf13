#pragma once

#include <cstddef>
#include <cstdint>

#include "api/abi/steps_generated.h"

// Turns the symbolic parts of a step into the numbers and addresses of one run.
namespace ferrite::sdk {

inline int64_t Evaluate(const abi::Size& size, const int64_t* sizes) {
  return size.slot() < 0 ? size.value() : sizes[size.slot()];
}

// For a provider whose buffer handles are host addresses.
inline void* Resolve(const abi::Binding& binding, const int64_t* sizes, void* const* buffers) {
  return static_cast<std::byte*>(buffers[binding.buffer()]) + Evaluate(binding.offset(), sizes);
}

}  // namespace ferrite::sdk
