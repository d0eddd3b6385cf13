#include "providers/vulkan/spirv/patterns.h"

#include <span>

#include "core/kernel/operations.h"

namespace ferrite::spirv {
namespace {

using kernel::Instruction;
using kernel::Op;
using kernel::ValueIndex;

constexpr int64_t kMostUnrolledInstructions = 4096;

// By instruction: the integers that are certainly multiples of four.
std::vector<bool> FindAligned(std::span<const Instruction> code) {
  std::vector<bool> aligned(code.size());
  for (size_t at = 0; at < code.size(); ++at) {
    const auto& [op, type, operands, immediate] = code[at];
    if (type != kernel::Type::kIndex && type != kernel::Type::kI32) continue;
    if (op == Op::kConstant) aligned[at] = immediate % 4 == 0;
    if (op == Op::kConvert) aligned[at] = aligned[operands[0]];
    if (op == Op::kMul) aligned[at] = aligned[operands[0]] || aligned[operands[1]];
    if (op == Op::kAdd || op == Op::kSub)
      aligned[at] = aligned[operands[0]] && aligned[operands[1]];
  }
  return aligned;
}

QuadLane SplitIndex(std::span<const Instruction> code, ValueIndex index) {
  const Instruction& in = code[index];
  if (in.op == Op::kConstant) return {kernel::kNoValue, in.immediate};
  for (int k = 0; in.op == Op::kAdd && k < 2; ++k) {
    const Instruction& term = code[in.operands[k]];
    if (term.op == Op::kConstant && term.immediate >= 0)
      return {in.operands[1 - k], term.immediate};
  }
  return {index, 0};
}

bool IsPure(Op op) { return kernel::IsArithmetic(op) || op == Op::kConstant; }

}  // namespace

std::vector<std::optional<QuadLane>> FindQuadLanes(const kernel::Kernel& kernel) {
  const std::span<const Instruction> code = kernel.instructions;
  const std::vector<bool> aligned = FindAligned(code);
  const auto place = [&](size_t at) { return SplitIndex(code, code[at].operands[0]); };
  const auto may_be_lane = [&](size_t at) {
    if (code[at].op != Op::kLoad && code[at].op != Op::kStore) return false;
    const kernel::Buffer& buffer = kernel.buffers[code[at].immediate];
    return buffer.workgroup_elements > 0 && buffer.dtype == DType::kFloat32 &&
           (place(at).base == kernel::kNoValue || aligned[place(at).base]);
  };
  const auto follows = [&](size_t at, size_t last) {
    return code[at].op == code[last].op && code[at].immediate == code[last].immediate &&
           place(at).base == place(last).base && place(at).offset == place(last).offset + 1;
  };

  std::vector<std::optional<QuadLane>> lanes(code.size());
  std::vector<size_t> run;
  for (size_t at = 0; at < code.size(); ++at) {
    if (IsPure(code[at].op)) continue;
    const bool candidate = may_be_lane(at);
    if (!candidate || (!run.empty() && !follows(at, run.back()))) run.clear();
    if (candidate && place(at).offset % 4 == std::ssize(run)) run.push_back(at);
    if (run.size() < 4) continue;
    for (const size_t lane : run) lanes[lane] = place(lane);
    run.clear();
  }
  return lanes;
}

bool RepaysUnrolling(const kernel::Kernel& kernel, ValueIndex loop) {
  const std::span<const Instruction> code = kernel.instructions;
  const Instruction& count = code[code[loop].operands[0]];
  bool loads = false;
  ValueIndex at = loop + 1;
  for (; code[at].op != Op::kEnd; ++at) {
    const Op op = code[at].op;
    if (op == Op::kLoad && kernel.buffers[code[at].immediate].workgroup_elements > 0) {
      loads = true;
    } else if (!IsPure(op) && op != Op::kCarry && op != Op::kNext) {
      return false;
    }
  }
  return loads && count.op == Op::kConstant &&
         count.immediate <= kMostUnrolledInstructions / (at - loop);
}

}  // namespace ferrite::spirv
