add_subdirectory(kernels)
ferrite_module(gpu DEPS ferrite_gpu_kernels ferrite_kernel ferrite_sdk)

# ferrite_gpu_driver_test(NAME)
#
# Adds the comparison with the interpreter to the tests of the GPU provider NAME.
function(ferrite_gpu_driver_test name)
  if(NOT FERRITE_BUILD_TESTS)
    return()
  endif()
  set(target ferrite_${name}_test)
  target_sources(${target} PRIVATE
    ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tests/drivers/differential_test.cc)
  target_compile_definitions(${target} PRIVATE FERRITE_TESTED_PROVIDER="${name}")
  target_link_libraries(${target} PRIVATE ferrite_differential ferrite_plugin)
  add_dependencies(${target} ferrite_provider_${name})
endfunction()
