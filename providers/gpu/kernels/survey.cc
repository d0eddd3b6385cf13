#include "providers/gpu/kernels/survey.h"

#include <algorithm>

#include "core/kernel/operations.h"

namespace ferrite::gpu {
namespace {

using kernel::kNoValue;
using kernel::Op;

// An index beyond this is left opaque, which keeps the survey linear in the kernel's length.
constexpr int64_t kMaxComplexity = 32;

}  // namespace

Survey::Survey(const kernel::Kernel& kernel, std::span<const Dim> parameters)
    : code_(kernel.instructions) {
  ValueIndex parent = kNoValue;
  for (ValueIndex at = 0; at < std::ssize(code_); ++at) {
    const kernel::Instruction& in = code_[at];
    parents_.push_back(parent);
    if (in.op == Op::kIf || in.op == Op::kLoop) parent = at;
    if (in.op == Op::kEnd) parent = parents_[parent];
    const auto is_uniform = [&](ValueIndex value) { return value == kNoValue || uniform_[value]; };
    uniform_.push_back(in.op == Op::kConstant || in.op == Op::kParameter ||
                       (IsArithmetic(in.op) && std::ranges::all_of(in.operands, is_uniform)));
    indices_.push_back(in.type == kernel::Type::kIndex ? Index(at, parameters) : Dim());
  }
}

Dim Survey::Index(ValueIndex at, std::span<const Dim> parameters) const {
  const kernel::Instruction& in = code_[at];
  if (in.op == Op::kConstant) return in.immediate;
  if (in.op == Op::kParameter) return parameters[in.immediate];
  if (IsArithmetic(in.op) && OperandCount(in.op) == 2) {
    const Dim& a = indices_[in.operands[0]];
    const Dim& b = indices_[in.operands[1]];
    if (a.Complexity() + b.Complexity() <= kMaxComplexity) {
      if (in.op == Op::kAdd) return a + b;
      if (in.op == Op::kSub) return a - b;
      if (in.op == Op::kMul) return a * b;
      if (in.op == Op::kDiv || in.op == Op::kFloorDiv) return a / b;
      if (in.op == Op::kMin) return Min(a, b);
      if (in.op == Op::kMax) return Max(a, b);
    }
  }
  return Dim::Counter(at, INT32_MAX);
}

bool Survey::IsInside(ValueIndex at, ValueIndex construct) const {
  while (at > construct) at = parents_[at];
  return at == construct;
}

Dim Survey::Count(ValueIndex loop) const {
  return Max(indices_[code_[loop].operands[0]].SubstituteCounters([](int) { return Dim(); }), 1);
}

bool Survey::IsContiguous(ValueIndex loop) const {
  for (ValueIndex at = loop + 1; at < std::ssize(code_) && IsInside(at, loop); ++at) {
    if (IsAccess(code_[at].op) && indices_[code_[at].operands[0]].Coefficient(loop) == Dim(1))
      return true;
  }
  return false;
}

Dim Survey::Work(const std::function<int(ValueIndex)>& parts) const {
  std::vector<Dim> open(1);
  for (ValueIndex at = 0; at < std::ssize(code_); ++at) {
    if (code_[at].op == Op::kLoop) open.emplace_back();
    open.back() = open.back() + 1;
    const ValueIndex head = parents_[at];
    if (code_[at].op != Op::kEnd || code_[head].op != Op::kLoop) continue;
    const Dim loop = open.back() * CeilDiv(Count(head), parts ? parts(head) : 1);
    open.pop_back();
    open.back() = open.back() + loop;
  }
  return open.front();
}

}  // namespace ferrite::gpu
