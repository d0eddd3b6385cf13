ferrite_module(kernel DEPS ferrite_abi ferrite_base ferrite_shape ferrite_tensor ALONE weak_device.cc)
