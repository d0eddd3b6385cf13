#pragma once

#include <optional>
#include <span>

#include "providers/cpu/jit/x86/machine.h"

// Loads, stores and atomics, with the conversions between storage and compute types.
namespace ferrite::cpu::jit {

// The lanes of a vector that count. Memory is never touched for the others.
struct ActiveLanes {
  std::optional<Reg> mask;  // All count without it.
  // Present when the active lanes are simply the first `count`, which may exceed the vector.
  std::optional<Gp> count;
};

ActiveLanes FirstLanes(Machine& m, const Gp& count);

// Lane k is `stride` * k elements from `address`, or `indices`[k] elements from it.
struct VectorAccess {
  DType dtype;
  Mem address;
  int64_t stride = 0;
  std::optional<Vec> indices;
  ActiveLanes active;
  bool nearby = false;  // A hint that the indices are often within one vector.
};

Reg LoadScalar(Machine& m, DType dtype, Mem address);
void StoreScalar(Machine& m, DType dtype, Mem address, const Value& value);
// Returns the old value. Only kAtomicCompareSwap uses `replacement`.
Gp Atomic(Machine& m, Op op, Mem address, const Value& value, const Value& replacement);

Reg LoadVector(Machine& m, const VectorAccess& access);
void StoreVector(Machine& m, const VectorAccess& access, const Vec& value);

// The rest are for eight lanes.
// Lane k is element (phase + k) / repeats, of four bytes. `phase` is less than `repeats`.
Vec LoadRepeated(Machine& m, VectorAccess access, int64_t repeats, const Gp& phase);
// Two or four whole vectors of one-byte elements, side by side.
void StoreBytes(Machine& m, DType dtype, const Mem& address, std::span<const Vec> vectors);
void StoreMasked(Machine& m, const Mem& address, const Vec& value, const Vec& mask);

}  // namespace ferrite::cpu::jit
