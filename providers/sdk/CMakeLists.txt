ferrite_module(sdk DEPS ferrite_abi ferrite_base)
