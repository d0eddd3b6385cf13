# The package file of the lite Protobuf runtime in the prefix.
if(NOT TARGET protobuf::libprotobuf-lite)
  find_package(Threads REQUIRED)
  cmake_path(SET protobuf_root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")
  add_library(protobuf::libprotobuf-lite STATIC IMPORTED)
  set_target_properties(protobuf::libprotobuf-lite PROPERTIES
    IMPORTED_LOCATION "${protobuf_root}lib/libprotobuf-lite.a"
    INTERFACE_INCLUDE_DIRECTORIES "${protobuf_root}include"
    INTERFACE_LINK_LIBRARIES Threads::Threads)
endif()
