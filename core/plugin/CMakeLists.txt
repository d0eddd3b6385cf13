ferrite_module(plugin DEPS ferrite_abi ferrite_base ferrite_tensor PRIVATE_DEPS ferrite_kernel)

if(FERRITE_BUILD_TESTS)
  set(fixtures ${CMAKE_CURRENT_BINARY_DIR}/fixtures)
  add_library(ferrite_provider_refusing MODULE tests/refusing_provider.c)
  set_target_properties(ferrite_provider_refusing PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${fixtures})
  target_link_libraries(ferrite_provider_refusing PRIVATE ferrite_abi)
  add_dependencies(ferrite_plugin_test ferrite_provider_refusing)
  target_compile_definitions(ferrite_plugin_test PRIVATE FIXTURES="${fixtures}")

  # For tests/test_provider_kit.py. The second has its entry point under a wrong name.
  foreach(name flawed misnamed)
    add_library(${name}_provider MODULE tests/flawed_provider.c)
    set_target_properties(${name}_provider PROPERTIES
      PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${fixtures})
    target_link_libraries(${name}_provider PRIVATE ferrite_abi ${CMAKE_DL_LIBS})
  endforeach()
  target_compile_definitions(misnamed_provider PRIVATE ferrite_provider_entry=provider_entry)
endif()
