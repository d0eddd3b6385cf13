ferrite_module(hlsl_compiler DEPS ferrite_base)
if(NOT WIN32)
  add_subdirectory(helper)
endif()
