#include "core/schedule/in_place.h"

#include <algorithm>

#include "core/base/hash.h"

namespace ferrite::schedule {
namespace {

bool TouchesMemory(const kernel::Instruction& instruction) {
  return instruction.op == kernel::Op::kLoad || instruction.op == kernel::Op::kStore;
}

// The store of a kernel that has one, and no loop.
const kernel::Instruction* OnlyStore(const kernel::Kernel& kernel) {
  const auto& code = kernel.instructions;
  if (std::ranges::count(code, kernel::Op::kLoop, &kernel::Instruction::op) != 0 ||
      std::ranges::count(code, kernel::Op::kStore, &kernel::Instruction::op) != 1) {
    return nullptr;
  }
  return &*std::ranges::find(code, kernel::Op::kStore, &kernel::Instruction::op);
}

bool ReadsOnlyWhatItReplaces(const kernel::Kernel& kernel, int buffer,
                             const kernel::Instruction& store) {
  return kernel.buffers[buffer].dtype == kernel.buffers[store.immediate].dtype &&
         std::ranges::all_of(kernel.instructions, [&](const kernel::Instruction& each) {
           return !TouchesMemory(each) || each.immediate != buffer ||
                  (each.operands[0] == store.operands[0] && &each < &store);
         });
}

// `kernel` with one buffer, that of `target`, for both.
kernel::Kernel Merged(kernel::Kernel kernel, int source, int64_t target) {
  for (kernel::Instruction& instruction : kernel.instructions) {
    if (!TouchesMemory(instruction)) continue;
    if (instruction.immediate == source) instruction.immediate = target;
    if (instruction.immediate > source) --instruction.immediate;
  }
  kernel.buffers.erase(kernel.buffers.begin() + source);
  return kernel;
}

class Overwriter {
 public:
  explicit Overwriter(plan::Region& region) : region_(region), spans_(region.allocations.size()) {
    for (size_t step = 0; step < region.steps.size(); ++step) {
      plan::ForEachAllocation(region.steps[step], [&](plan::AllocationId id) {
        Span& span = spans_[id.index()];
        span.first = std::min(span.first, step);
        span.uses_in_last = step == span.last ? span.uses_in_last + 1 : 1;
        span.last = step;
      });
    }
  }

  void Visit(size_t step) {
    auto& work = region_.steps[step].work;
    auto* native = std::get_if<plan::Native>(&work);
    plan::Launch& launch = native != nullptr ? *native->epilogue : std::get<plan::Launch>(work);
    const kernel::Kernel& kernel = region_.kernels[launch.kernel];
    const kernel::Instruction* store = OnlyStore(kernel);
    if (store == nullptr) return;
    const plan::AllocationId target = launch.buffers[store->immediate];
    if (!IsTemporary(target) || spans_[target.index()].first != step) return;
    for (int k = 0; k < std::ssize(launch.buffers); ++k) {
      const plan::AllocationId source = launch.buffers[k];
      const Span& span = spans_[source.index()];
      if (source == target || !IsTemporary(source) || span.last != step || span.uses_in_last != 1 ||
          region_.allocations[source.index()].bytes != region_.allocations[target.index()].bytes ||
          !ReadsOnlyWhatItReplaces(kernel, k, *store)) {
        continue;
      }
      const auto [merged, is_new] = merged_kernels_.try_emplace({launch.kernel, k});
      if (is_new) {
        merged->second = static_cast<int>(region_.kernels.size());
        region_.kernels.push_back(Merged(kernel, k, store->immediate));
      }
      launch.kernel = merged->second;
      launch.buffers.erase(launch.buffers.begin() + k);
      const auto earlier = replaced_.find(source);
      const plan::AllocationId first = earlier != replaced_.end() ? earlier->second : source;
      replaced_[target] = first;
      return;
    }
  }

  void Finish() {
    for (plan::Step& step : region_.steps) {
      plan::RenameAllocations(step, [&](plan::AllocationId& id) {
        if (const auto found = replaced_.find(id); found != replaced_.end()) id = found->second;
      });
    }
  }

 private:
  struct Span {
    size_t first = SIZE_MAX;
    size_t last = SIZE_MAX;
    int uses_in_last = 0;
  };

  bool IsTemporary(plan::AllocationId id) const {
    return region_.allocations[id.index()].kind == plan::Allocation::Kind::kTemporary;
  }

  plan::Region& region_;
  std::vector<Span> spans_;
  HashMap<std::pair<int, int>, int> merged_kernels_;
  HashMap<plan::AllocationId, plan::AllocationId> replaced_;
};

}  // namespace

void OverwriteDeadInputs(plan::Region& region, std::span<const size_t> defining_steps) {
  Overwriter overwriter(region);
  for (const size_t step : defining_steps) overwriter.Visit(step);
  overwriter.Finish();
}

}  // namespace ferrite::schedule
