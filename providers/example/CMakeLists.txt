cmake_minimum_required(VERSION 3.20)
project(example_provider LANGUAGES CXX)

find_package(ferrite CONFIG REQUIRED)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Ferrite finds the provider NAME in the file ferrite_provider_NAME.so or .dll.
add_library(ferrite_provider_example MODULE arithmetic.cc elements.cc evaluator.cc plugin.cc)
target_link_libraries(ferrite_provider_example PRIVATE ferrite::provider_sdk)
set_target_properties(ferrite_provider_example PROPERTIES
  PREFIX "" CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# The language lets only `mul_add` be fused.
target_compile_options(ferrite_provider_example PRIVATE
  $<$<CXX_COMPILER_ID:GNU,Clang>:-ffp-contract=off>)
