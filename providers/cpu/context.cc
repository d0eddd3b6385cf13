#include "providers/cpu/context.h"

#include <algorithm>

#include "providers/sdk/sizes.h"

namespace ferrite::cpu {
namespace {

// Keeps the workers' boxes on different cache lines.
constexpr size_t kBoxPadding = 8;

}  // namespace

Context::Context(const Program& program, const Threads& threads)
    : program_(program),
      threads_(threads),
      nanoseconds_(program.steps().size()),
      sizes_(program.size_count()),
      grid_(program.widest()),
      tiles_(program.widest()),
      parameters_(program.widest()),
      addresses_(program.widest()),
      operands_(program.widest()),
      origin_(program.widest()),
      box_stride_(2 * program.widest() + kBoxPadding),
      boxes_(box_stride_ * threads.count()),
      worker_faults_(threads.count()) {}

Status Context::Run(const ferrite_submission& submission) {
  std::copy_n(submission.sizes, sizes_.size(), sizes_.begin());
  return sdk::RunSteps(submission, nanoseconds_, fault_, [&](size_t index) {
    return std::visit([&](const auto& step) { return Run(step, submission); },
                      program_.steps()[index]);
  });
}

void Context::Bind(const LaunchStep& step, const ferrite_submission& submission) {
  for (size_t k = 0; k < step.parameters.size(); ++k) {
    parameters_[k] = sdk::Evaluate(step.parameters[k], sizes_.data());
  }
  for (size_t k = 0; k < step.bindings.size(); ++k) {
    addresses_[k] = sdk::Resolve(step.bindings[k], sizes_.data(), submission.buffers);
  }
}

void Context::CollectFaults() {
  for (FaultRecord& record : worker_faults_) {
    if (record.check < 0) continue;
    if (fault_.check < 0) {
      fault_.check = static_cast<int32_t>(record.check);
      fault_.value = record.value;
    }
    record = {};
  }
}

Status Context::Run(const LaunchStep& step, const ferrite_submission& submission) {
  const size_t rank = step.grid.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    grid_[axis] = sdk::Evaluate(step.grid[axis], sizes_.data());
    if (grid_[axis] <= 0) return OkStatus();
  }
  Bind(step, submission);
  const std::span<const int64_t> grid(grid_.data(), rank);
  const auto run_box = [&](const int64_t* begin, const int64_t* end, int worker) {
    const KernelArguments arguments{.buffers = addresses_.data(),
                                    .parameters = parameters_.data(),
                                    .begin = begin,
                                    .end = end,
                                    .fault = &worker_faults_[worker]};
    step.tiling ? step.tiling->Run(step.function, arguments, grid) : step.function(&arguments);
  };
  // Threads share out whole tiles, where there are any.
  double work = step.work.PerPoint(parameters_.data());
  if (step.tiling) work *= static_cast<double>(step.tiling->Count(grid, tiles_.data()));
  const int64_t* units = step.tiling ? tiles_.data() : grid_.data();
  const GridSplit split({units, rank}, work, threads_.count());
  if (split.count() == 1) {
    run_box(origin_.data(), units, 0);
  } else {
    threads_.ForEach(split.count(), [&](int64_t piece, int worker) {
      int64_t* begin = &boxes_[worker * box_stride_];
      split.Box(piece, begin, begin + rank);
      run_box(begin, begin + rank, worker);
    });
  }
  CollectFaults();
  return OkStatus();
}

Status Context::Run(const NativeStep& step, const ferrite_submission& submission) {
  for (size_t k = 0; k < step.operands.size(); ++k) {
    const abi::Binding* binding = step.operands[k];
    operands_[k] = binding ? sdk::Resolve(*binding, sizes_.data(), submission.buffers) : nullptr;
  }
  Epilogue epilogue;
  if (step.epilogue) {
    Bind(*step.epilogue, submission);
    epilogue = {step.epilogue->function, addresses_.data(), parameters_.data(),
                worker_faults_.data(), step.streams.Bind(addresses_.data())};
  }
  const std::span<void* const> operands(operands_.data(), step.operands.size());
  Status status = step.op->Run({sizes_.data(), operands.first(step.input_count),
                                operands.subspan(step.input_count), epilogue, threads_, scratch_});
  CollectFaults();
  return status;
}

Status Context::Run(const RepeatStep& step, const ferrite_submission& submission) {
  const int64_t count = sdk::Evaluate(step.count, sizes_.data());
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    FERRITE_TRY(sdk::CheckCancelled(submission));
    sizes_[step.counter_slot] = iteration;
    for (const LaunchStep& launch : step.launches) {
      FERRITE_TRY(Run(launch, submission));
      if (fault_.check >= 0) return OkStatus();
    }
  }
  return OkStatus();
}

}  // namespace ferrite::cpu
