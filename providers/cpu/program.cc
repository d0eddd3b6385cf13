#include "providers/cpu/program.h"

#include <algorithm>

#include "core/kernel/serialise.h"

namespace ferrite::cpu {
namespace {

template <typename T>
std::vector<T> Copy(const flatbuffers::Vector<const T*>& stored) {
  std::vector<T> copy;
  copy.reserve(stored.size());
  for (const T* element : stored) copy.push_back(*element);
  return copy;
}

}  // namespace

StatusOr<std::unique_ptr<Program>> Program::Compile(Jit& jit, ferrite_bytes steps) {
  std::unique_ptr<Program> program(new Program(steps));
  FERRITE_TRY(program->stored_.CheckLanguage());
  for (const abi::Kernel* stored : *program->stored_->kernels()) {
    FERRITE_ASSIGN(kernel::Kernel kernel, kernel::Read(*stored));
    program->kernels_.push_back(std::move(kernel));
  }
  for (const abi::Step* stored : *program->stored_->steps()) {
    FERRITE_ASSIGN(Step step, program->CompileStep(jit, *stored));
    program->steps_.push_back(std::move(step));
  }
  program->kernels_.clear();
  return program;
}

StatusOr<LaunchStep> Program::CompileLaunch(Jit& jit, const abi::Launch& launch, bool is_epilogue) {
  kernel::Kernel kernel = kernels_[launch.kernel()];
  LaunchStep step{nullptr, WorkEstimate(kernel), Copy(*launch.grid()), Copy(*launch.parameters()),
                  Copy(*launch.bindings())};
  std::vector<int64_t> fixed;
  for (const abi::Size& size : step.grid) fixed.push_back(size.slot() < 0 ? size.value() : 0);
  if (!is_epilogue) step.tiling = Tiling::Apply(kernel, fixed);
  FERRITE_ASSIGN(step.function, jit.Compile(kernel, fixed.empty() ? 0 : fixed.back()));
  widest_ = std::max({widest_, step.grid.size(), step.parameters.size(), step.bindings.size()});
  return step;
}

StatusOr<Step> Program::CompileStep(Jit& jit, const abi::Step& step) {
  if (const abi::Launch* launch = step.work_as_Launch()) return CompileLaunch(jit, *launch);
  if (const abi::Repeat* repeat = step.work_as_Repeat()) {
    RepeatStep result{*repeat->count(), repeat->counter_slot()};
    for (const abi::Launch* launch : *repeat->launches()) {
      FERRITE_ASSIGN(LaunchStep compiled, CompileLaunch(jit, *launch));
      result.launches.push_back(std::move(compiled));
    }
    return Step(std::move(result));
  }
  const abi::Native* native = step.work_as_Native();
  if (native == nullptr) return Unsupported("a step is of a kind that this provider does not know");
  const abi::Node& node = *native->node();
  NativeStep result{.input_count = node.inputs()->size()};
  FERRITE_ASSIGN(result.op, CompileNative(jit, node));
  for (const abi::Operand* input : *node.inputs()) result.operands.push_back(input->binding());
  for (const abi::Operand* output : *node.outputs()) result.operands.push_back(output->binding());
  widest_ = std::max(widest_, result.operands.size());
  if (const abi::Launch* epilogue = native->epilogue()) {
    FERRITE_ASSIGN(result.epilogue, CompileLaunch(jit, *epilogue, /*is_epilogue=*/true));
    result.streams = StreamPattern(kernels_[epilogue->kernel()]);
  }
  return Step(std::move(result));
}

}  // namespace ferrite::cpu
