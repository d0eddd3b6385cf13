#include "core/plan/region.h"

#include <algorithm>

namespace ferrite::plan {
namespace {

// No machine has this much, and sums of two such sizes cannot overflow.
constexpr int64_t kImpossibleBytes = int64_t{1} << 61;

// `step` is a Step, const or not.
void VisitAllocations(auto& step, const auto& visit) {
  const auto visit_launch = [&](auto& launch) { std::ranges::for_each(launch.buffers, visit); };
  if (auto* launch = std::get_if<Launch>(&step.work)) visit_launch(*launch);
  if (auto* repeat = std::get_if<Repeat>(&step.work)) {
    std::ranges::for_each(repeat->launches, visit_launch);
  }
  if (auto* native = std::get_if<Native>(&step.work)) {
    if (native->epilogue) visit_launch(*native->epilogue);
    for (auto* operands : {&native->node.inputs, &native->node.outputs}) {
      for (auto& operand : *operands) {
        if (operand.binding) visit(operand.binding->allocation);
      }
    }
  }
}

}  // namespace

void ForEachAllocation(const Step& step, const std::function<void(AllocationId)>& visit) {
  VisitAllocations(step, visit);
}

void RenameAllocations(Step& step, const std::function<void(AllocationId&)>& rename) {
  VisitAllocations(step, rename);
}

size_t Weight::ByteCount() const {
  if (packing) return packing->bytes;
  if (tensor.element_count() == 0) return 0;
  int64_t last = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
  }
  return static_cast<size_t>(last + 1) * ByteSize(tensor.dtype());
}

int64_t ArenaPlan::Place(std::vector<int64_t>& symbols) const {
  // The ends go in first, and turn into offsets once every block has been placed.
  const auto bytes = [&](const Block& block) {
    return std::clamp<int64_t>(block.bytes.Evaluate(symbols), 0, kImpossibleBytes);
  };
  int64_t total = 0;
  for (const Block& block : blocks) {
    int64_t offset = 0;
    for (const int lower : block.beneath) offset = std::max(offset, symbols[first_symbol + lower]);
    symbols.push_back(std::min(offset + bytes(block), kImpossibleBytes));
    total = std::max(total, symbols.back());
  }
  for (size_t k = 0; k < blocks.size(); ++k) symbols[first_symbol + k] -= bytes(blocks[k]);
  return total;
}

}  // namespace ferrite::plan
