add_subdirectory(jit)
ferrite_module(cpu DEPS ferrite_cpu_jit ferrite_sdk asmjit::asmjit)
ferrite_provider(cpu DEPS ferrite_cpu)
