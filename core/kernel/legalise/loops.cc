#include "core/kernel/legalise/passes.h"
#include "core/kernel/legalise/rewriter.h"

namespace ferrite::kernel::legalise {

Kernel SerialiseLoops(const Kernel& kernel) {
  static_assert(static_cast<int>(LoopKind::kSerial) == 0);
  Rewriter out(kernel);
  return out.Run([&](const Instruction& in, ValueIndex) {
    if (in.op == Op::kLoop || in.op == Op::kCarry)
      return out.Emit(in.op, in.type, {out.Operand(in, 0)});
    if (in.op != Op::kNext) return out.Copy(in);
    const auto combine = static_cast<Op>(kernel.instructions[in.operands[0]].immediate);
    if (!IsCombiner(combine)) return out.Copy(in);
    const Value carry = out.Operand(in, 0);
    return out.Emit(Op::kNext, Type::kVoid, {carry, Apply(combine, carry, out.Operand(in, 1))});
  });
}

}  // namespace ferrite::kernel::legalise
