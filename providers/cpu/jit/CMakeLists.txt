ferrite_module(cpu_jit DEPS ferrite_kernel PRIVATE_DEPS asmjit::asmjit TEST_DEPS ferrite_differential)
