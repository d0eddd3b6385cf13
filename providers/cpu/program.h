#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "providers/cpu/jit/jit.h"
#include "providers/cpu/native/native.h"
#include "providers/cpu/native/streams.h"
#include "providers/cpu/tiling.h"
#include "providers/cpu/work.h"
#include "providers/sdk/program.h"

namespace ferrite::cpu {

struct LaunchStep {
  KernelFunction function;
  WorkEstimate work;
  std::vector<abi::Size> grid;
  std::vector<abi::Size> parameters;
  std::vector<abi::Binding> bindings;
  std::optional<Tiling> tiling;
};

struct NativeStep {
  std::unique_ptr<NativeOp> op;
  std::vector<const abi::Binding*> operands;  // The inputs, then the outputs. Null when unbound.
  size_t input_count;
  std::optional<LaunchStep> epilogue;
  StreamPattern streams;
};

struct RepeatStep {
  abi::Size count;
  int counter_slot;
  std::vector<LaunchStep> launches;
};

using Step = std::variant<LaunchStep, NativeStep, RepeatStep>;

// Steps as machine code and plain arrays. Immutable.
class Program {
 public:
  // `jit` outlives the program.
  static StatusOr<std::unique_ptr<Program>> Compile(Jit& jit, ferrite_bytes steps);

  const std::vector<Step>& steps() const { return steps_; }
  size_t size_count() const { return stored_->size_count(); }
  // The length of the longest list in any step.
  size_t widest() const { return widest_; }

 private:
  explicit Program(ferrite_bytes steps) : stored_(steps) {}

  StatusOr<LaunchStep> CompileLaunch(Jit& jit, const abi::Launch& launch, bool is_epilogue = false);
  StatusOr<Step> CompileStep(Jit& jit, const abi::Step& step);

  sdk::StoredProgram stored_;
  std::vector<kernel::Kernel> kernels_;  // Only while compiling.
  std::vector<Step> steps_;
  size_t widest_ = 0;
};

}  // namespace ferrite::cpu
