#pragma once

#include "core/kernel/kernel.h"
#include "core/kernel/legalise.h"

// The legaliser's passes, in the order in which they run. Each takes and gives a verified kernel,
// and brings back nothing that an earlier one removed.
namespace ferrite::kernel::legalise {

// Makes every loop serial, so that later passes may split carries and share words between stores.
Kernel SerialiseLoops(const Kernel& kernel);
// Keeps 8- and 16-bit elements in buffers that the target has.
Kernel WidenStorage(const Kernel& kernel, const Features& features);
// Spells out the corner cases of integer division, shifts and conversions from floats.
Kernel DefineCornerCases(const Kernel& kernel);
// Rounds each kF32 quotient correctly, given a division that is within 2.5 units of the last place.
Kernel RoundDivisions(const Kernel& kernel);
// Turns each run of kF64 sums and products into a loop around one kMulAdd.
Kernel RollFloat64(const Kernel& kernel);
// Replaces kF64 with integer arithmetic on its bits. A kMulAdd rounds twice. With
// `native_arithmetic`, sums, products and quotients are still the target's own.
Kernel SoftenFloat64(const Kernel& kernel, bool native_arithmetic);
// Replaces kI64 and kU64 with pairs of kU32, except to cast from or to kF64. Indices have 32 bits.
Kernel SplitInt64(const Kernel& kernel);

}  // namespace ferrite::kernel::legalise
