#include "providers/gpu/compile.h"

#include "api/abi/steps_generated.h"
#include "core/kernel/serialise.h"
#include "providers/gpu/kernels/writer.h"
#include "providers/sdk/program.h"

namespace ferrite::gpu {
namespace {

// Collects the typical value that the steps give for each slot.
class TypicalSizes {
 public:
  explicit TypicalSizes(size_t count) : values_(count) {}

  const std::vector<int64_t>& values() const { return values_; }

  void Add(const abi::Size* size) {
    if (size->slot() >= 0) values_[size->slot()] = size->value();
  }
  void Add(const abi::Binding* binding) {
    if (binding == nullptr) return;
    Add(&binding->offset());
    Add(&binding->bytes());
  }
  void Add(const abi::Launch* launch) {
    if (launch == nullptr) return;
    Add(launch->grid());
    Add(launch->parameters());
    Add(launch->bindings());
  }
  void Add(const abi::Operand* operand) {
    Add(operand->shape());
    Add(operand->strides());
    Add(operand->binding());
  }
  void Add(const abi::Step* step) {
    Add(step->work_as_Launch());
    if (const abi::Repeat* repeat = step->work_as_Repeat()) {
      Add(repeat->count());
      Add(repeat->launches());
    }
    if (const abi::Native* native = step->work_as_Native()) {
      Add(native->node()->inputs());
      Add(native->node()->outputs());
      Add(native->epilogue());
    }
  }
  template <typename T>
  void Add(const flatbuffers::Vector<T>* items) {
    if (items == nullptr) return;
    for (const auto* item : *items) Add(item);
  }

 private:
  std::vector<int64_t> values_;
};

StatusOr<StepDispatches> CompileStep(const Capabilities& device,
                                     const std::vector<kernel::Kernel>& kernels,
                                     const abi::Step& source, int choice = 0) {
  StepDispatches step;
  const auto spread = [&](const abi::Launch& launch) -> Status {
    FERRITE_ASSIGN(step.dispatches.emplace_back(),
                   Spread(device, kernels[launch.kernel()], launch));
    return OkStatus();
  };
  if (const abi::Launch* launch = source.work_as_Launch()) {
    FERRITE_TRY(spread(*launch));
  } else if (const abi::Repeat* repeat = source.work_as_Repeat()) {
    step.repetition = {0, repeat->launches()->size(), NumberOf(*repeat->count()),
                       repeat->counter_slot()};
    for (const abi::Launch* each : *repeat->launches()) FERRITE_TRY(spread(*each));
  } else if (const abi::Native* native = source.work_as_Native()) {
    const abi::Launch* epilogue = native->epilogue();
    return CompileNative(device, *native, epilogue ? &kernels[epilogue->kernel()] : nullptr,
                         choice);
  } else {
    return Unsupported("it is of a kind that this provider does not know");
  }
  return step;
}

}  // namespace

StatusOr<std::unique_ptr<Program>> Compile(Device& device, ferrite_bytes steps) {
  const sdk::StoredProgram source(steps);
  FERRITE_TRY(source.CheckLanguage());
  std::vector<kernel::Kernel> kernels;
  for (const abi::Kernel* stored : *source->kernels()) {
    FERRITE_ASSIGN(kernels.emplace_back(), kernel::Read(*stored));
  }
  std::vector<StepDispatches> compiled(source->steps()->size());
  FERRITE_TRY(device.ParallelFor(compiled.size(), [&](size_t k) {
    StatusOr<StepDispatches> step =
        CompileStep(device.capabilities(), kernels, *source->steps()->Get(k));
    if (!step.ok()) return Within(absl::StrCat("compiling step ", k), step.status());
    compiled[k] = *std::move(step);
    return OkStatus();
  }));
  TypicalSizes typical(source->size_count() + 1);
  typical.Add(source->steps());
  for (size_t k = 0; device.tuner && k < compiled.size(); ++k) {
    const auto compile = [&](int choice) {
      return CompileStep(device.capabilities(), kernels, *source->steps()->Get(k), choice);
    };
    FERRITE_TRY(device.tuner->Tune(device, compile, typical.values(), compiled[k]));
  }
  auto program = std::make_unique<Program>(device, std::move(compiled), source->size_count(),
                                           source->buffer_count());
  std::vector<Fit> fits;
  FERRITE_TRY(program->Specialise(typical.values(), fits));
  return program;
}

}  // namespace ferrite::gpu
