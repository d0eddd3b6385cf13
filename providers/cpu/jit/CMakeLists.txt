ferrite_module(cpu_jit DEPS ferrite_kernel PRIVATE_DEPS asmjit::asmjit)
