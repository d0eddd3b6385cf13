#pragma once

#include <cstdint>

#include "providers/gpu/backend.h"

namespace ferrite::d3d12 {

// The resource states that buffers are ever in.
enum class State : uint8_t { kCommon, kUnordered, kConstants, kCopySource, kCopyTarget, kUpload };

// A buffer, as far as scripts and their checker know it. All memory of the backend is one.
class Resource : public gpu::Memory {
 public:
  // Its state between command lists. Unless that is kCommon, its heap allows no other.
  State home() const { return home_; }
  bool is_fixed() const { return home_ != State::kCommon; }

 protected:
  explicit Resource(State home) : home_(home) {}

 private:
  State home_;
};

inline Resource& ResourceOf(const gpu::Slice& slice) {
  return static_cast<Resource&>(*slice.memory);
}

}  // namespace ferrite::d3d12
