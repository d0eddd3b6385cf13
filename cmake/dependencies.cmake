# Finds every library. Imported targets give system includes, so their warnings are not ours.

include(CMakeDependentOption)
cmake_dependent_option(FERRITE_BUILD_PREFIX
  "Take the static libraries from the cache, and build them there when they are missing" ON
  "NOT VCPKG_TOOLCHAIN" OFF)

# Sets `variable` to the folder of one of the recipes in tools/prefix.py, which is built if need be.
function(ferrite_ensure_prefix variable recipe)
  find_program(FERRITE_PYTHON python3 REQUIRED)
  execute_process(
    COMMAND ${FERRITE_PYTHON} -m tools.prefix ${recipe}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    OUTPUT_VARIABLE folder
    OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

if(FERRITE_BUILD_PREFIX)
  ferrite_ensure_prefix(FERRITE_PREFIX ${CMAKE_SYSTEM_NAME})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS deps/CMakeLists.txt)
  # Plain variables, since the cache is shared with a parent project that may want other versions.
  foreach(package absl asmjit ONNX re2 TBB)
    set(${package}_DIR ${FERRITE_PREFIX}/lib/cmake/${package})
  endforeach()
  set(Protobuf_DIR ${FERRITE_PREFIX}/lib/cmake/protobuf)
  if(FERRITE_SANITIZE STREQUAL "thread")
    ferrite_ensure_prefix(sanitized_prefix thread)
    set(TBB_DIR ${sanitized_prefix}/lib/cmake/TBB)
  endif()
  foreach(target absl::base asmjit::asmjit ONNX::onnx protobuf::libprotobuf-lite re2::re2 TBB::tbb)
    if(TARGET ${target})
      message(FATAL_ERROR "Ferrite links its own build of ${target}, but that target already "
        "exists. Add Ferrite before finding it, or use an installed Ferrite through find_package.")
    endif()
  endforeach()
endif()

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(asmjit CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)

if(CMAKE_CROSSCOMPILING AND FERRITE_BUILD_PREFIX)
  include(cmake/mingw/host_headers.cmake)
else()
  find_package(CLI11 CONFIG REQUIRED)
  find_package(FlatBuffers CONFIG REQUIRED)
  find_package(nlohmann_json CONFIG REQUIRED)
endif()
find_program(FERRITE_FLATC flatc REQUIRED)
find_path(FERRITE_XXHASH_INCLUDE xxhash.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)

if(FERRITE_BUILD_TESTS)
  find_package(GTest CONFIG REQUIRED)
  find_package(rapidcheck CONFIG REQUIRED)
  include(GoogleTest)
endif()
