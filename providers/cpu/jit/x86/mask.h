#pragma once

#include "providers/cpu/jit/x86/machine.h"

// A mask holds a bool for each lane. That of a ZMM register is a K register, and that of any other
// is a vector whose true lanes have every bit set.
namespace ferrite::cpu::jit {

Reg MaskOf(Machine& m, const Value& condition);

Reg CompareFloats(Machine& m, const Vec& a, Predicate predicate, const Operand& b);
// `op` is one of the kernel language's comparisons.
Reg CompareIntegers(Machine& m, Op op, const Value& a, const Value& b);

// `op` is kAnd, kOr or kXor.
Reg CombineMasks(Machine& m, Op op, const Reg& a, const Reg& b);
Reg InvertMask(Machine& m, const Reg& mask);
void JumpIfEmpty(Machine& m, const Reg& mask, const Label& target);
// Bit k of the result is lane k.
Gp MaskBits(Machine& m, const Reg& mask);

// Leaves the other lanes of `to` as they are.
void MoveWhere(Machine& m, const Reg& mask, const Vec& to, const Operand& from);
Vec Choose(Machine& m, const Value& condition, const Value& if_true, const Value& if_false);

}  // namespace ferrite::cpu::jit
