#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace ferrite::cpu {

// Pages for machine code, which are writable first and executable afterwards, and never both. So
// each piece of code has whole pages of its own. Not safe to share between threads.
class CodeMemory {
 public:
  CodeMemory() = default;
  CodeMemory(const CodeMemory&) = delete;
  CodeMemory& operator=(const CodeMemory&) = delete;
  ~CodeMemory();

  // Has `write` fill `size` bytes at their final address, and then makes them executable.
  // Unavailable means that the system forbids that.
  StatusOr<void*> Add(size_t size, absl::FunctionRef<Status(std::span<std::byte>)> write);

 private:
  std::vector<std::span<std::byte>> mappings_;
  std::span<std::byte> unused_;  // The end of the last mapping.
};

// Whether this process may make memory executable. Each call tries it, because a process may enter
// a sandbox at any time.
Status CheckCodeIsAllowed();

}  // namespace ferrite::cpu
