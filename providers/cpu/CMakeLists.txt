add_subdirectory(jit)
ferrite_module(cpu DEPS ferrite_cpu_jit ferrite_sdk asmjit::asmjit TEST_DEPS ferrite_differential)
ferrite_provider(cpu DEPS ferrite_cpu)
