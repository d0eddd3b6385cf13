ferrite_module(tensor DEPS ferrite_base ferrite_shape)
