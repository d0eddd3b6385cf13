find_package(SPIRV-Headers CONFIG REQUIRED)
ferrite_module(spirv DEPS ferrite_kernel PRIVATE_DEPS SPIRV-Headers::SPIRV-Headers)
