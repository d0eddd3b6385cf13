#include "providers/cpu/guarded/guarded_step.h"

#include <algorithm>
#include <numeric>

#include "providers/cpu/guarded/guarded_block.h"
#include "providers/cpu/guarded/planted_fault.h"
#include "providers/sdk/sizes.h"

namespace ferrite::cpu::guarded {
namespace {

// Bindings that overlap, as those of a kernel that works in place do, share one of these.
struct Stretch {
  std::byte* home;
  size_t size = 0;
  bool written = false;
  std::shared_ptr<std::byte> copy;
};

}  // namespace

GuardedStep::GuardedStep(ferrite_bytes program, size_t index) {
  // The new root refers to tables in a copy of the old program.
  flatbuffers::FlatBufferBuilder builder;
  builder.PreAlign(program.size, alignof(abi::Size));
  builder.PushBytes(static_cast<const uint8_t*>(program.data), program.size);
  const uint8_t* copy = builder.GetCurrentBufferPointer();
  const auto offset_of = [&]<typename T>(const T* object) {
    const ptrdiff_t position = reinterpret_cast<const uint8_t*>(object) - copy;
    return flatbuffers::Offset<T>(builder.GetSize() - position);
  };
  const abi::Program& old = *abi::GetProgram(copy);
  const abi::Step* step = old.steps()->Get(index);
  PlantFault(old, *step);

  Rebind(old, step->work_as_Launch());
  if (const abi::Repeat* repeat = step->work_as_Repeat()) {
    for (const abi::Launch* launch : *repeat->launches()) Rebind(old, launch);
  }
  if (const abi::Native* native = step->work_as_Native()) {
    for (const abi::Operand* input : *native->node()->inputs()) Rebind(input->binding(), false);
    for (const abi::Operand* output : *native->node()->outputs()) Rebind(output->binding(), true);
    Rebind(old, native->epilogue());
  }

  // Adding to the builder moves the copy, so all is read from it first.
  const int32_t language = old.kernel_language();
  const int32_t size_count = old.size_count();
  const auto kernels = offset_of(old.kernels());
  const auto only_step = offset_of(step);
  const auto steps = builder.CreateVector(&only_step, 1);
  builder.Finish(abi::CreateProgram(builder, language, size_count,
                                    static_cast<int32_t>(uses_.size()), kernels, steps));
  program_ = builder.Release();
}

void GuardedStep::Rebind(const abi::Binding* binding, bool written) {
  if (binding == nullptr) return;
  const abi::Binding whole({0, -1}, binding->bytes(), static_cast<int32_t>(uses_.size()));
  uses_.push_back({*binding, written});
  const_cast<abi::Binding&>(*binding) = whole;
}

void GuardedStep::Rebind(const abi::Program& program, const abi::Launch* launch) {
  if (launch == nullptr) return;
  const auto& buffers = *program.kernels()->Get(launch->kernel())->buffers();
  for (flatbuffers::uoffset_t k = 0; k < buffers.size(); ++k) {
    Rebind(launch->bindings()->Get(k), buffers[k]->written());
  }
}

Status GuardedStep::Run(const ferrite_submission& submission,
                        absl::FunctionRef<Status(void* const*)> run) const {
  const auto home_of = [&](size_t use) {
    return static_cast<std::byte*>(
        sdk::Resolve(uses_[use].binding, submission.sizes, submission.buffers));
  };
  std::vector<size_t> order(uses_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, home_of);

  std::vector<Stretch> stretches;
  std::vector<size_t> stretch_of(uses_.size());
  for (const size_t use : order) {
    std::byte* home = home_of(use);
    if (stretches.empty() || home >= stretches.back().home + stretches.back().size) {
      stretches.push_back({home});
    }
    Stretch& stretch = stretches.back();
    const int64_t bytes = sdk::Evaluate(uses_[use].binding.bytes(), submission.sizes);
    stretch.size =
        std::max<size_t>(stretch.size, home - stretch.home + std::max<int64_t>(bytes, 0));
    stretch.written |= uses_[use].written;
    stretch_of[use] = stretches.size() - 1;
  }

  std::vector<void*> buffers(uses_.size());
  for (const Side side : kSides) {
    current_side = side;
    for (Stretch& stretch : stretches) {
      stretch.copy = GuardedBlock(stretch.size);
      std::copy_n(stretch.home, stretch.size, stretch.copy.get());
    }
    for (size_t use = 0; use < uses_.size(); ++use) {
      const Stretch& stretch = stretches[stretch_of[use]];
      buffers[use] = stretch.copy.get() + (home_of(use) - stretch.home) - IsPlanted("underrun");
    }
    FERRITE_TRY(run(buffers.data()));
  }
  for (const Stretch& stretch : stretches) {
    if (stretch.written) {
      std::copy_n(stretch.copy.get(), stretch.size, stretch.home);
    } else if (!std::equal(stretch.home, stretch.home + stretch.size, stretch.copy.get())) {
      return Internal("a step wrote to a tensor that it may only read");
    }
  }
  return OkStatus();
}

}  // namespace ferrite::cpu::guarded
