#include "providers/gpu/backend.h"

#include <algorithm>

namespace ferrite::gpu {

Signature::Signature(const kernel::Kernel& kernel)
    : parameter_bytes(
          RoundUp(int64_t{std::max(kernel.parameter_count, 1)} * kernel.index_bits / 8, 16)),
      workgroup_size(kernel.workgroup_size) {
  for (const kernel::Buffer& buffer : kernel.buffers) {
    if (buffer.workgroup_elements == 0) written.push_back(buffer.written);
    workgroup_bytes += buffer.workgroup_elements * static_cast<int64_t>(ByteSize(buffer.dtype));
  }
}

}  // namespace ferrite::gpu
