#pragma once

#include <cstdint>
#include <vector>

#include "core/kernel/kernel.h"
#include "providers/cpu/native/native.h"

namespace ferrite::cpu {

// The float matrices that an epilogue walks in step with its results, such as its output and a
// residual. Those that it writes come first.
class StreamPattern {
 public:
  StreamPattern() = default;
  explicit StreamPattern(const kernel::Kernel& epilogue);

  Streams Bind(void* const* buffers) const;

 private:
  struct Walk {
    int64_t buffer;
    int64_t offset;
    int64_t stride;
  };

  std::vector<Walk> walks_;
};

}  // namespace ferrite::cpu
