# What find_package(ferrite) reads. The library needs no other package.
include("${CMAKE_CURRENT_LIST_DIR}/ferrite-targets.cmake")
