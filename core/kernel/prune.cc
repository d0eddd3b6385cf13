#include "core/kernel/prune.h"

#include <utility>

#include "core/kernel/operations.h"

namespace ferrite::kernel {
namespace {

std::vector<bool> FindLive(const std::vector<Instruction>& code) {
  // Besides its operands, an instruction needs the if or loop that it belongs to, and a list of
  // followers: a construct's else, end and breaks, or a carry's next.
  struct Needs {
    ValueIndex construct = kNoValue;
    ValueIndex follower = kNoValue;
  };
  std::vector<Needs> needs(code.size());
  std::vector<ValueIndex> open = {kNoValue};
  std::vector<ValueIndex> pending;
  ValueIndex closed = kNoValue;
  for (ValueIndex at = 0; at < std::ssize(code); ++at) {
    const Op op = code[at].op;
    needs[at].construct = op == Op::kPhi ? closed : open.back();
    if (op == Op::kElse || op == Op::kEnd || op == Op::kBreakIf || op == Op::kNext) {
      const ValueIndex leader = op == Op::kNext ? code[at].operands[0] : open.back();
      needs[at].follower = std::exchange(needs[leader].follower, at);
    }
    if (op == Op::kIf || op == Op::kLoop) open.push_back(at);
    if (op == Op::kEnd) {
      closed = open.back();
      open.pop_back();
    }
    if (HasEffect(op)) pending.push_back(at);
  }

  std::vector<bool> live(code.size());
  while (!pending.empty()) {
    const ValueIndex at = pending.back();
    pending.pop_back();
    if (at == kNoValue || live[at]) continue;
    live[at] = true;
    const auto& [a, b, c] = code[at].operands;
    for (ValueIndex needed : {a, b, c, needs[at].construct, needs[at].follower})
      pending.push_back(needed);
  }
  return live;
}

}  // namespace

std::vector<int> Prune(Kernel& kernel) {
  const std::vector<bool> live = FindLive(kernel.instructions);
  std::vector<ValueIndex> moved_to(live.size(), kNoValue);
  std::vector<Instruction> kept;
  kept.reserve(live.size());
  std::vector<int> parameters;
  for (size_t at = 0; at < live.size(); ++at) {
    if (!live[at]) continue;
    Instruction in = kernel.instructions[at];
    for (ValueIndex& operand : in.operands) {
      if (operand != kNoValue) operand = moved_to[operand];
    }
    if (in.op == Op::kParameter) {
      parameters.push_back(static_cast<int>(in.immediate));
      in.immediate = std::ssize(parameters) - 1;
    }
    if (in.op == Op::kEnd && kept.back().op == Op::kElse) kept.pop_back();
    moved_to[at] = static_cast<ValueIndex>(kept.size());
    kept.push_back(in);
  }
  kernel.instructions = std::move(kept);
  kernel.parameter_count = static_cast<int>(parameters.size());
  return parameters;
}

}  // namespace ferrite::kernel
