#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/kernel/kernel.h"

namespace ferrite::kernel {

// A failed check on data.
struct Fault {
  // The invocations of a workgroup did not all reach the same collective.
  static constexpr int64_t kDiverged = -2;

  int64_t check = 0;
  int64_t value = 0;
};

struct Invocation {
  std::span<const int64_t> grid;
  std::span<const int64_t> parameters;
  std::span<void* const> buffers;  // None for workgroup memory.
  // For an epilogue: the native node's results, dense over the grid.
  const void* accumulator = nullptr;
};

// Runs a verified kernel over its whole grid in row-major order, and returns the first fault. The
// invocations of a workgroup run in turn up to each collective, and its memory starts as NaNs.
std::optional<Fault> Interpret(const Kernel& kernel, const Invocation& invocation);

}  // namespace ferrite::kernel
