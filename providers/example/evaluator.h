// Runs kernels by walking their instructions. A real provider generates code here.
#pragma once

#include <optional>
#include <vector>

#include "elements.h"

namespace example {

struct CompiledKernel {
  explicit CompiledKernel(const Kernel& kernel);

  std::vector<Instruction> code;
  // For an `if`, an `else` or a `loop`: the position of the `else` or `end` that closes it.
  std::vector<int> closers;
};

struct Arguments {
  std::vector<int64_t> grid;
  std::vector<int64_t> parameters;
  std::vector<Buffer> buffers;
};

// Runs the whole grid on the session's threads. Gives one of the faults, if there were any.
std::optional<Fault> RunKernel(const CompiledKernel& kernel, const Arguments& arguments,
                               const ferrite_services& services);

}  // namespace example
