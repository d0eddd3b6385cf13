# Lends the build machine's header-only libraries to a cross build. Their own package files would
# add all of /usr/include, so each gets a link in a folder that holds nothing else.

set(host_headers ${PROJECT_BINARY_DIR}/host-include)
file(MAKE_DIRECTORY ${host_headers})
foreach(folder CLI flatbuffers nlohmann spirv stb vk_video vulkan xxhash.h)
  if(EXISTS /usr/include/${folder})
    file(CREATE_LINK /usr/include/${folder} ${host_headers}/${folder} SYMBOLIC)
  endif()
endforeach()
include_directories(SYSTEM ${host_headers})
list(APPEND CMAKE_INCLUDE_PATH ${host_headers})

foreach(target CLI11::CLI11 flatbuffers::flatbuffers nlohmann_json::nlohmann_json)
  add_library(${target} INTERFACE IMPORTED)
endforeach()
