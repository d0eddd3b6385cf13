#pragma once

#include "providers/cpu/jit/x86/machine.h"

// Instruction selection for the operations that have no effects.
namespace ferrite::cpu::jit {

// The operands are all scalars or all vectors.
struct Operation {
  Op op;
  Type type;
  Value a;
  Value b;
  Value c;
};

// Each returns a register that holds nothing else that is still needed.
Reg SelectScalar(Machine& m, const Operation& operation);
Reg SelectVector(Machine& m, const Operation& operation);
inline Reg Select(Machine& m, const Operation& operation) {
  return operation.a.vector ? SelectVector(m, operation) : SelectScalar(m, operation);
}

// Arithmetic on scalar or vector floats. A comparison gives a mask.
Reg SelectFloat(Machine& m, const Operation& operation);

Reg ConvertScalar(Machine& m, const Value& value, Type to);
Reg ConvertVector(Machine& m, const Value& value, Type to);

// The scalar in every lane.
Vec Broadcast(Machine& m, const Value& scalar);
// Combines the lanes of a vector into a scalar, always in the same order.
Reg CombineLanes(Machine& m, Op combine, Type type, Vec vector);

// The exponent, if the value is a constant and a positive power of two.
std::optional<int> ExactLog2(const Value& value);

}  // namespace ferrite::cpu::jit
