ferrite_module(plugin DEPS ferrite_abi ferrite_base ferrite_tensor PRIVATE_DEPS ${CMAKE_DL_LIBS})
