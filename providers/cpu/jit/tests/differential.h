#pragma once

#include <gtest/gtest.h>

#include "core/kernel/kernel.h"
#include "providers/cpu/jit/jit.h"
#include "providers/differential/case.h"

namespace ferrite::cpu {

using differential::Elements;
using differential::Launch;
using differential::RawKernel;

// Runs the launch on the interpreter and as machine code, with each buffer against an inaccessible
// page at one end and then the other. The two must agree on whether a check failed, and on every
// element. Any NaN equals any other, and the zeros are equal only if `either_zero`.
testing::AssertionResult MatchesInterpreter(Jit& jit, const kernel::Kernel& kernel,
                                            const Launch& launch, bool either_zero = false);
testing::AssertionResult MatchesInterpreter(Jit& jit, const differential::Case& test);

// The parameter is the number of lanes.
class EveryWidth : public testing::TestWithParam<int> {
 protected:
  void SetUp() override;

  Jit jit_{GetParam() == kAvx512.lanes ? kAvx512 : Isa{.lanes = GetParam()}};
};

}  // namespace ferrite::cpu
