if(FERRITE_BUILD_TESTS)
  ferrite_module(differential DEPS ferrite_kernel)
endif()
