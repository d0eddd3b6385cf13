cmake_minimum_required(VERSION 3.25)
project(ferrite VERSION 0.1.0 LANGUAGES C CXX)

option(FERRITE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FERRITE_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
set(FERRITE_BATCH_SIZE 10 CACHE STRING "The most source files that are compiled together")

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

if(FERRITE_BUILD_TESTS)
  enable_testing()
endif()

# A module may depend only on those before it.
set(modules
  api/abi
  core/base
  core/shape
  core/tensor
  core/kernel
  core/graph
  core/ops
  core/import
  core/passes
  core/plan
  core/plugin
  core/partition
  core/schedule
  core/exec
  core/session
  providers/sdk
  providers/differential
  providers/gpu
  providers/cpu
  providers/vulkan
  providers/d3d12
  providers/reference
  api
  apps/onnx-run/conform
  apps/onnx-run
  examples
  bench
)
foreach(module IN LISTS modules)
  add_subdirectory(${module})
endforeach()

# What a user runs, without the tests.
add_custom_target(ferrite_product)
add_dependencies(ferrite_product ferrite onnx-run ferrite_provider_cpu ferrite_provider_reference)
foreach(provider vulkan d3d12)
  if(TARGET ferrite_provider_${provider})
    add_dependencies(ferrite_product ferrite_provider_${provider})
  endif()
endforeach()
