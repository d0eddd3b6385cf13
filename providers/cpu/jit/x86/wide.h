#pragma once

#include "providers/cpu/jit/x86/memory.h"
#include "providers/cpu/jit/x86/select.h"

// Eight lanes of 64 bits, which take two YMM registers. Their conditions are ordinary vectors.
namespace ferrite::cpu::jit {

// The registers of any value. Only a wide vector has `upper`.
struct Place {
  Reg reg;
  Reg upper;
};

inline bool IsWide(const Value& value) { return value.vector && IsWide(value.type); }
inline Value ValueAt(const Place& place, Type type, bool vector) {
  return {.type = type, .vector = vector, .reg = place.reg, .upper = place.upper};
}

// These take scalars and ordinary vectors too.
Place NewPlace(Machine& m, Type type, bool vector);
void MoveTo(Machine& m, const Place& to, const Value& from);
void MoveWhere(Machine& m, const Reg& mask, const Place& to, const Value& from);
Place Evaluate(Machine& m, const Operation& operation);

Place BroadcastWide(Machine& m, const Value& scalar);
// Combines the lanes into a scalar, always in the same order.
Reg CombineWideLanes(Machine& m, Op combine, const Value& vector);
// Lane number `lane` of a vector of integers.
Gp WideLane(Machine& m, const Value& vector, const Gp& lane);

Place LoadWide(Machine& m, const VectorAccess& access);
// The elements must lie side by side.
void StoreWide(Machine& m, const VectorAccess& access, const Value& value);

}  // namespace ferrite::cpu::jit
