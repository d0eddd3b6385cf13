#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/kernel/kernel.h"

namespace ferrite::kernel {

// A failed check on data.
struct Fault {
  int64_t check = 0;
  int64_t value = 0;
};

struct Invocation {
  std::span<const int64_t> grid;
  std::span<const int64_t> parameters;
  std::span<void* const> buffers;
  // For an epilogue: the native node's results, dense over the grid.
  const void* accumulator = nullptr;
};

// Runs a verified kernel over its whole grid in row-major order, and returns the first fault.
std::optional<Fault> Interpret(const Kernel& kernel, const Invocation& invocation);

}  // namespace ferrite::kernel
