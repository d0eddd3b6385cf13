#pragma once

#include "core/kernel/kernel.h"

namespace ferrite::kernel {

// Makes the interpreter run a kernel as the least capable GPU may.
struct Weaknesses {
  bool flushes_denormals = false;  // In the operands and results of kF32 arithmetic.
  bool unfused = false;            // A kMulAdd rounds twice.
  // Units in the last place added to each normal kF32 quotient.
  int division_error = 0;
  int root_error = 0;  // The same for square roots.
};

// The result also faults, with the instruction's position as the check, where a division, a shift
// or a conversion has operands that Legalise promises to avoid.
Kernel OnWeakDevice(const Kernel& kernel, const Weaknesses& weaknesses);
// Only rounds each kMulAdd twice.
Kernel Unfused(const Kernel& kernel);

}  // namespace ferrite::kernel
