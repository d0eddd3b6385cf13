#include "providers/cpu/native/streams.h"

#include <algorithm>
#include <optional>

namespace ferrite::cpu {
namespace {

using kernel::Op;

// offset + row * the row + column * the column. It wraps, as the kernel's integers do.
struct Affine {
  uint64_t offset = 0;
  uint64_t row = 0;
  uint64_t column = 0;
};

std::optional<Affine> FormOf(const kernel::Instruction& instruction,
                             const std::vector<std::optional<Affine>>& earlier) {
  if (instruction.type != kernel::Type::kIndex) return std::nullopt;
  const auto immediate = static_cast<uint64_t>(instruction.immediate);
  if (instruction.op == Op::kConstant) return Affine{immediate};
  if (instruction.op == Op::kGridIndex) return Affine{0, immediate == 0, immediate == 1};
  if (instruction.op != Op::kAdd && instruction.op != Op::kMul) return std::nullopt;
  std::optional<Affine> a = earlier[instruction.operands[0]];
  std::optional<Affine> b = earlier[instruction.operands[1]];
  if (!a || !b) return std::nullopt;
  if (instruction.op == Op::kAdd) {
    return Affine{a->offset + b->offset, a->row + b->row, a->column + b->column};
  }
  if (b->row || b->column) std::swap(a, b);
  if (b->row || b->column) return std::nullopt;
  return Affine{a->offset * b->offset, a->row * b->offset, a->column * b->offset};
}

}  // namespace

StreamPattern::StreamPattern(const kernel::Kernel& epilogue) {
  std::vector<std::optional<Affine>> forms;
  for (const kernel::Instruction& instruction : epilogue.instructions) {
    forms.push_back(FormOf(instruction, forms));
  }
  for (const Op access : {Op::kStore, Op::kLoad}) {
    for (const kernel::Instruction& instruction : epilogue.instructions) {
      if (instruction.op != access || walks_.size() == std::tuple_size_v<Streams>) continue;
      const int64_t buffer = instruction.immediate;
      const std::optional<Affine>& index = forms[instruction.operands[0]];
      if (index && index->row != 0 && index->column == 1 &&
          epilogue.buffers[buffer].dtype == DType::kFloat32 &&
          std::ranges::count(walks_, buffer, &Walk::buffer) == 0) {
        walks_.push_back(
            {buffer, static_cast<int64_t>(index->offset), static_cast<int64_t>(index->row)});
      }
    }
  }
}

Streams StreamPattern::Bind(void* const* buffers) const {
  Streams streams{};
  for (size_t index = 0; index < walks_.size(); ++index) {
    const Walk& walk = walks_[index];
    streams[index] = {static_cast<const float*>(buffers[walk.buffer]) + walk.offset, walk.stride};
  }
  return streams;
}

}  // namespace ferrite::cpu
