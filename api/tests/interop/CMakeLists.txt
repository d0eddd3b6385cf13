# One program for each graphics API: the cases that all share, with that API's own.
if(TARGET ferrite_provider_vulkan)
  find_package(Vulkan)
endif()
if(Vulkan_FOUND)
  ferrite_test(vulkan_interop SOURCES cases.cc vulkan_application.cc vulkan_test.cc
    DEPS ferrite Vulkan::Vulkan Threads::Threads)
  add_dependencies(ferrite_vulkan_interop_test ferrite_provider_vulkan ferrite_provider_cpu)
endif()

if(TARGET ferrite_provider_d3d12 AND NOT WIN32)
  ferrite_test(d3d12_interop SOURCES cases.cc d3d12_application.cc d3d12_test.cc
    DEPS ferrite ${FERRITE_VKD3D_UTILS} Threads::Threads)
  target_include_directories(ferrite_d3d12_interop_test SYSTEM PRIVATE ${FERRITE_VKD3D_INCLUDE})
  add_dependencies(ferrite_d3d12_interop_test ferrite_provider_d3d12 ferrite_provider_cpu)
endif()
