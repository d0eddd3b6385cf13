add_library(ferrite_failing_provider SHARED failing_provider.cc)
target_link_libraries(ferrite_failing_provider PRIVATE ferrite_abi ${CMAKE_DL_LIBS})
target_compile_definitions(ferrite_failing_provider PRIVATE
  WRAPPED_PATH="$<TARGET_FILE:ferrite_provider_cpu>")
add_dependencies(ferrite_failing_provider ferrite_provider_cpu)

# It replaces operator new, so it is a program of its own. ThreadSanitizer has that operator too.
if(NOT FERRITE_SANITIZE STREQUAL "thread")
  ferrite_test(faults SOURCES allocator.cc faults_test.cc DEPS ferrite ferrite_failing_provider)
  target_compile_definitions(ferrite_faults_test PRIVATE
    FAILING_PROVIDER_PATH="$<TARGET_FILE:ferrite_failing_provider>"
    $<$<TARGET_EXISTS:ferrite_provider_vulkan>:WITH_VULKAN>
    $<$<TARGET_EXISTS:ferrite_provider_d3d12>:WITH_D3D12>)
  if(NOT FERRITE_SANITIZE)
    target_compile_definitions(ferrite_faults_test PRIVATE REPLACE_MALLOC)
  endif()
endif()
