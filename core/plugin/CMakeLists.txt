ferrite_module(plugin DEPS ferrite_abi ferrite_base ferrite_tensor)

if(FERRITE_BUILD_TESTS)
  set(fixtures ${CMAKE_CURRENT_BINARY_DIR}/fixtures)
  add_library(ferrite_provider_refusing MODULE tests/refusing_provider.c)
  set_target_properties(ferrite_provider_refusing PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${fixtures})
  target_link_libraries(ferrite_provider_refusing PRIVATE ferrite_abi)
  add_dependencies(ferrite_plugin_test ferrite_provider_refusing)
  target_compile_definitions(ferrite_plugin_test PRIVATE FIXTURES="${fixtures}")
endif()
