add_subdirectory(jit)
# The provider in guarded/ links its own definition of what scratch.cc holds.
ferrite_module(cpu ALONE scratch.cc
  DEPS ferrite_cpu_jit ferrite_sdk asmjit::asmjit TEST_DEPS ferrite_differential)
ferrite_provider(cpu DEPS ferrite_cpu)
if(FERRITE_BUILD_TESTS)
  add_subdirectory(guarded)
endif()
