#pragma once

#include "core/base/status.h"
#include "core/kernel/kernel.h"

namespace ferrite::kernel {

// What a target has, beyond bools and 32-bit integers and floats in buffers of 32-bit words.
struct Features {
  bool int64 = false;
  bool int64_atomics = false;
  bool float64 = false;    // Accurate in every operation. Used only together with `int64`.
  bool storage8 = false;   // Buffers of int8, uint8 and bool.
  bool storage16 = false;  // Buffers of int16 and uint16.
  // Buffers of float16, whose stores round to nearest even.
  bool storage_float16 = false;
  // Whether the target's own kDiv on kF32 is correctly rounded. If not, it is within 2.5 units.
  bool exact_division = false;

  friend bool operator==(const Features&, const Features&) = default;
};

// Rewrites a verified kernel into one with the same results that needs only `features`. Buffers
// keep their numbers, and their bytes their meaning; one of a missing type becomes kUint32, or
// kUint16 for a 16-bit float where there is `storage16`, or kUint64 for float64 where there is
// `int64`. Parameters keep their numbers too. A kUint32 buffer must start on a word, and
// have room up to the end of its last word. A narrow store leaves the rest of its word intact, even
// when another point stores there at once.
//
// The result also suits instruction sets whose corner cases are undefined:
// - There is no bfloat16 buffer, kFloorDiv or kFloorMod.
// - Integer kDiv and kRem have non-negative operands, and a divisor other than 0.
// - Every loop is serial.
// - A shift is by less than the width.
// - A float that is converted to an integer is inside that integer's range.
// Indices stay indices. Without `int64`, a kernel with 64-bit ones is refused, as are atomics and
// accumulators of a missing type. The operand of a kFault then stays a kI64, but is a constant or a
// conversion of the value, saturated to a kI32.
StatusOr<Kernel> Legalise(const Kernel& kernel, const Features& features);

}  // namespace ferrite::kernel
