cmake_minimum_required(VERSION 3.25)
project(ferrite VERSION 0.1.0 DESCRIPTION "An ONNX inference runtime" LANGUAGES C CXX)

option(FERRITE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
set(is_tested_compiler OFF)  # Another may warn of new things, which must not stop a user's build.
if(PROJECT_IS_TOP_LEVEL AND "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" MATCHES "^GNU 12")
  set(is_tested_compiler ON)
endif()
option(FERRITE_WARNINGS_AS_ERRORS "Fail on compiler warnings" ${is_tested_compiler})
set(FERRITE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")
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
  providers/example
  providers/example/native
  api
  apps/onnx-run/conform
  apps/onnx-run
  examples
  bench
  fuzz
)
if(FERRITE_BUILD_TESTS)
  # The examples' find_package(ferrite) is answered by the targets of this build.
  file(CONFIGURE OUTPUT ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/ferrite-config.cmake CONTENT "")
  file(CONFIGURE OUTPUT ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/ferrite-config-version.cmake
    CONTENT "set(PACKAGE_VERSION_COMPATIBLE TRUE)")
else()
  list(REMOVE_ITEM modules providers/example providers/example/native examples bench fuzz)
endif()
foreach(module IN LISTS modules)
  add_subdirectory(${module})
endforeach()

set(providers "")
foreach(name cpu reference vulkan d3d12)
  if(TARGET ferrite_provider_${name})
    list(APPEND providers ferrite_provider_${name})
    add_library(ferrite::provider_${name} ALIAS ferrite_provider_${name})
    set_target_properties(ferrite_provider_${name} PROPERTIES EXPORT_NAME provider_${name})
  endif()
endforeach()
add_executable(ferrite::onnx-run ALIAS onnx-run)

# What a user runs, without the tests.
add_custom_target(ferrite_product)
add_dependencies(ferrite_product ferrite onnx-run ${providers})
if(NOT PROJECT_IS_TOP_LEVEL)
  # A program that links the library cannot run without them.
  add_dependencies(ferrite ${providers})
endif()

include(cmake/install.cmake)
