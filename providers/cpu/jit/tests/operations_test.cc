// Each operation, each kind of memory access, and random kernels, against the interpreter.

#include "providers/cpu/jit/tests/differential.h"
#include "providers/differential/cases.h"

namespace ferrite::cpu {
namespace {

using differential::Case;

TEST_P(EveryWidth, EveryOperationMatchesTheInterpreterOnEdgeValues) {
  for (const Case& test : differential::OperationCases())
    ASSERT_TRUE(MatchesInterpreter(jit_, test));
}

TEST_P(EveryWidth, EveryOperationMatchesTheInterpreterWithAConstantOperand) {
  for (const Case& test : differential::ConstantOperandCases())
    ASSERT_TRUE(MatchesInterpreter(jit_, test));
}

TEST_P(EveryWidth, EveryElementTypeLoadsAndStoresInEveryPatternWithinItsBuffer) {
  for (const Case& test : differential::AccessCases()) ASSERT_TRUE(MatchesInterpreter(jit_, test));
}

TEST_P(EveryWidth, AtomicsMatchTheInterpreter) {
  for (const Case& test : differential::AtomicCases()) ASSERT_TRUE(MatchesInterpreter(jit_, test));
}

TEST_P(EveryWidth, ReductionsOfEveryLengthMatchTheInterpreter) {
  for (const Case& test : differential::ReductionCases())
    ASSERT_TRUE(MatchesInterpreter(jit_, test));
}

TEST_P(EveryWidth, RandomKernelsMatchTheInterpreter) {
  const StatusOr<differential::Seeds> seeds = differential::RandomCaseSeeds(150);
  ASSERT_TRUE(seeds.ok()) << seeds.status();
  for (uint32_t seed = seeds->first; seed < seeds->end; ++seed) {
    Jit jit(jit_.isa());  // A long run must not keep every kernel's code.
    ASSERT_TRUE(MatchesInterpreter(jit, differential::RandomCase(seed * 10 + GetParam())))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace ferrite::cpu
