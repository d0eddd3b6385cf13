ferrite_module(shape PRIVATE_DEPS absl::strings)
