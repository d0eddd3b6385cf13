#include <algorithm>

#include "core/kernel/legalise/passes.h"
#include "core/kernel/legalise/rewriter.h"

// A software sum or product takes some 200 instructions, and the language has no calls. So a run of
// them becomes a loop whose iteration j selects the operands of step j, applies the one kMulAdd,
// and keeps the result in a carry. The cheap operations between the steps are recomputed from the
// carries in every iteration: they mean nothing until their steps have run, but never trap.
namespace ferrite::kernel::legalise {
namespace {

constexpr size_t kFewestSteps = 3;
// Each iteration pays for the selections and carries of the whole run.
constexpr size_t kMostSteps = 32;

bool IsStep(const Instruction& in) {
  return in.type == Type::kF64 &&
         (in.op == Op::kAdd || in.op == Op::kSub || in.op == Op::kMul || in.op == Op::kMulAdd);
}

bool IsCheap(const Instruction& in) {
  return IsArithmetic(in.op) && in.op != Op::kDiv && in.op != Op::kRem && in.op != Op::kSqrt;
}

bool IsMovable(Op op) {
  return IsArithmetic(op) || op == Op::kConstant || op == Op::kParameter || op == Op::kGridIndex ||
         op == Op::kLocalIndex || op == Op::kLoad;
}

// Consecutive instructions without effects. Each list is in order.
struct Run {
  std::vector<ValueIndex> steps;
  std::vector<ValueIndex> dependent;    // Cheap operations that need a step of this run.
  std::vector<ValueIndex> independent;  // These can all go first.
  ValueIndex end = 0;
};

Run FindRun(const std::vector<Instruction>& code, ValueIndex begin) {
  Run run = {.end = begin};
  for (; run.end < std::ssize(code) && run.steps.size() < kMostSteps; ++run.end) {
    const Instruction& in = code[run.end];
    const bool needs_step = std::ranges::any_of(in.operands, [&](ValueIndex operand) {
      return operand >= begin && !std::ranges::binary_search(run.independent, operand);
    });
    if (needs_step ? !IsCheap(in) : !IsMovable(in.op)) break;
    (IsStep(in) ? run.steps : needs_step ? run.dependent : run.independent).push_back(run.end);
  }
  return run;
}

// The operands of the kMulAdd that gives exactly what `step` does.
std::array<Value, 3> AsMulAdd(Rewriter& out, const Instruction& step) {
  const Value a = out.Operand(step, 0);
  const Value b = out.Operand(step, 1);
  if (step.op == Op::kAdd) return {out.Float(Type::kF64, 1), a, b};
  if (step.op == Op::kSub) return {out.Float(Type::kF64, -1), b, a};
  return {a, b, step.op == Op::kMul ? out.Float(Type::kF64, -0.0) : out.Operand(step, 2)};
}

void EmitLoop(Rewriter& out, const std::vector<Instruction>& code, const Run& run) {
  const auto copy = [&](const std::vector<ValueIndex>& list) {
    for (ValueIndex at : list) out[at] = out.Copy(code[at]);
  };
  copy(run.independent);
  const int count = static_cast<int>(run.steps.size());
  const Value zero = out.Float(Type::kF64, 0);
  const Value counter = out.Emit(Op::kLoop, Type::kIndex, {out.Constant(Type::kIndex, count)});
  // A result that only the next step reads, as in a polynomial, leaves its own carry unused.
  const Value latest = out.Emit(Op::kCarry, Type::kF64, {zero});
  for (ValueIndex step : run.steps) out[step] = out.Emit(Op::kCarry, Type::kF64, {zero});
  copy(run.dependent);

  std::array<Value, 3> chosen, previous;
  for (int j = 0; j < count; ++j) {
    std::array<Value, 3> operands = AsMulAdd(out, code[run.steps[j]]);
    for (int k = 0; k < 3; ++k) {
      if (j > 0 && operands[k].at == out[run.steps[j - 1]].at) operands[k] = latest;
      if (operands[k].at == previous[k].at) continue;
      chosen[k] = j == 0 ? operands[k] : Select(counter >= j, operands[k], chosen[k]);
    }
    previous = operands;
  }
  const Value result = out.Emit(Op::kMulAdd, Type::kF64, {chosen[0], chosen[1], chosen[2]});
  out.Emit(Op::kNext, Type::kVoid, {latest, result});
  for (int j = 0; j < count; ++j) {
    const Value carry = out[run.steps[j]];
    out.Emit(Op::kNext, Type::kVoid, {carry, Select(counter == j, result, carry)});
  }
  out.Emit(Op::kEnd, Type::kVoid);
  out[run.steps.back()] = latest;
  copy(run.dependent);
}

}  // namespace

Kernel RollFloat64(const Kernel& kernel) {
  const std::vector<Instruction>& code = kernel.instructions;
  Rewriter out(kernel);
  for (ValueIndex at = 0; at < std::ssize(code);) {
    const Run run = IsStep(code[at]) ? FindRun(code, at) : Run{};
    if (run.steps.size() >= kFewestSteps) {
      EmitLoop(out, code, run);
      at = run.end;
    } else {
      out[at] = out.Copy(code[at]);
      ++at;
    }
  }
  return out.Finish();
}

}  // namespace ferrite::kernel::legalise
