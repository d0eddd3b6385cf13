ferrite_module(hlsl DEPS ferrite_kernel)
