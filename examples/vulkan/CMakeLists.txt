cmake_minimum_required(VERSION 3.20)
project(shared_buffers LANGUAGES C)

find_package(ferrite REQUIRED)
find_package(Vulkan)
if(NOT Vulkan_FOUND)
  message(STATUS "Leaving out the Vulkan example: Vulkan's headers or loader are missing")
  return()
endif()

add_executable(shared_buffers shared_buffers.c gpu.c)
target_link_libraries(shared_buffers PRIVATE ferrite::ferrite Vulkan::Vulkan)
