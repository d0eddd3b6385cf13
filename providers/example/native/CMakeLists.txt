cmake_minimum_required(VERSION 3.20)
project(softsign_provider LANGUAGES CXX)

find_package(ferrite CONFIG REQUIRED)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_library(ferrite_provider_softsign MODULE plugin.cc)
target_link_libraries(ferrite_provider_softsign PRIVATE ferrite::provider_sdk)
set_target_properties(ferrite_provider_softsign PROPERTIES
  PREFIX "" CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
