find_path(FERRITE_VULKAN_INCLUDE vulkan/vulkan_core.h)
find_path(FERRITE_SPIRV_INCLUDE spirv/unified1/spirv.h)
if(NOT FERRITE_VULKAN_INCLUDE OR NOT FERRITE_SPIRV_INCLUDE)
  message(STATUS "Leaving out the Vulkan provider: the Vulkan or SPIR-V headers are missing")
  return()
endif()

add_subdirectory(spirv)
ferrite_module(vulkan
  DEPS ferrite_gpu ferrite_spirv
  TEST_DEPS ferrite_differential ferrite_plugin)
target_include_directories(ferrite_vulkan SYSTEM PUBLIC ${FERRITE_VULKAN_INCLUDE})
ferrite_provider(vulkan DEPS ferrite_vulkan)

if(FERRITE_BUILD_TESTS)
  target_sources(ferrite_vulkan_test PRIVATE ${PROJECT_SOURCE_DIR}/core/kernel/tests/weak_device.cc)
  add_dependencies(ferrite_vulkan_test ferrite_provider_vulkan)

  set(fixtures ${CMAKE_CURRENT_BINARY_DIR}/fixtures)
  add_library(faulty_layer MODULE tests/faulty_layer.c)
  set_target_properties(faulty_layer PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${fixtures} C_VISIBILITY_PRESET default)
  target_include_directories(faulty_layer SYSTEM PRIVATE ${FERRITE_VULKAN_INCLUDE})
  configure_file(tests/faulty_layer.json ${fixtures}/faulty_layer.json COPYONLY)
endif()
