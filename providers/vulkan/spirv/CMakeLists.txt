ferrite_module(spirv DEPS ferrite_kernel TEST_DEPS ferrite_differential)
target_include_directories(ferrite_spirv SYSTEM PRIVATE ${FERRITE_SPIRV_INCLUDE})
