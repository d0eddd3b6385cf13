# Builds the libraries that Ferrite links statically, as position-independent code, into
# CMAKE_INSTALL_PREFIX. SOURCES is a folder with one subfolder per library (tools/sources.py).
cmake_minimum_required(VERSION 3.26)
project(ferrite_deps LANGUAGES CXX)
include(ExternalProject)

find_program(PROTOC protoc REQUIRED)

set(flags "-w -ffunction-sections -fdata-sections")
if(MINGW)
  set(flags "-w -ffunction-sections -Wa,-mbig-obj")
endif()

# dependency(NAME [ARGS cache settings...] [other ExternalProject_Add options...])
function(dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ARGS")
  ExternalProject_Add(${name}
    SOURCE_DIR ${SOURCES}/${name}
    USES_TERMINAL_BUILD ON  # One library at a time, since each build uses every core.
    ${arg_UNPARSED_ARGUMENTS}
    CMAKE_ARGS
      -Wno-dev --no-warn-unused-cli --log-level=WARNING
      -DBUILD_SHARED_LIBS=OFF
      -DBUILD_TESTING=OFF
      -DCMAKE_BUILD_TYPE=Release
      -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
      -DCMAKE_CXX_FLAGS=${flags}
      "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG"
      -DCMAKE_CXX_STANDARD=20
      -DCMAKE_CXX_VISIBILITY_PRESET=hidden
      -DCMAKE_INSTALL_LIBDIR=lib
      -DCMAKE_INSTALL_MESSAGE=NEVER
      -DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX}
      -DCMAKE_POLICY_DEFAULT_CMP0063=NEW
      -DCMAKE_POSITION_INDEPENDENT_CODE=ON
      -DCMAKE_PREFIX_PATH=${CMAKE_INSTALL_PREFIX}
      -DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE}
      ${arg_ARGS})
endfunction()

function(patch file pattern replacement)
  file(READ ${SOURCES}/${file} text)
  string(REGEX REPLACE "${pattern}" "${replacement}" text "${text}")
  file(WRITE ${SOURCES}/${file} "${text}")
endfunction()

# Debian pins Abseil to its own string_view, optional and variant. Ferrite uses the standard ones.
patch(abseil/absl/base/options.h "(#define ABSL_OPTION_USE_STD_[A-Z_]+) [02]" "\\1 1")
dependency(abseil ARGS -DABSL_PROPAGATE_CXX_STD=ON)

dependency(asmjit ARGS -DASMJIT_STATIC=ON)

# With MinGW, a static oneTBB would have the DLL that links it export all of its functions.
patch(onetbb/include/oneapi/tbb/detail/_export.h "__declspec.dllexport." "")
# If its own guard met a failed allocation, every later call would spin. A static is tried again.
patch(onetbb/src/tbb/misc_ex.cpp "atomic_do_once[^\n]+(\n +return theNumProcs)"
  "static const bool once = (initialize_hardware_concurrency_info(), true);\\1")
dependency(onetbb ARGS
  -DTBB_DISABLE_HWLOC_AUTOMATIC_SEARCH=ON -DTBB_ENABLE_IPO=OFF -DTBB_STRICT=OFF -DTBB_TEST=OFF
  -DTBBMALLOC_BUILD=OFF)

dependency(re2 ARGS -DRE2_BUILD_TESTING=OFF)

# Only the lite runtime is built. Protobuf's own package file insists on the full one as well.
dependency(protobuf
  BUILD_COMMAND ${CMAKE_COMMAND} --build . --target libprotobuf-lite
  INSTALL_COMMAND ${CMAKE_COMMAND} --install . --component libprotobuf-lite
  COMMAND ${CMAKE_COMMAND} --install . --component protobuf-headers
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/protobuf-config.cmake
          ${CMAKE_INSTALL_PREFIX}/lib/cmake/protobuf/protobuf-config.cmake
  ARGS -Dprotobuf_BUILD_PROTOC_BINARIES=OFF -Dprotobuf_BUILD_TESTS=OFF -Dprotobuf_WITH_ZLIB=OFF)

# MinGW's C runtime has no locale objects. ONNX's parser wants one only for literals that underflow.
patch(onnx/onnx/defs/parser.cc "_create_locale\\([^)]*\\)|_free_locale\\(loc\\)" "{}")
patch(onnx/onnx/defs/parser.cc "_strtof_l" "_strtod_l")

# ONNX runs only while a model is imported, so it is built for size.
dependency(onnx DEPENDS protobuf ARGS
  "-DCMAKE_CXX_FLAGS_RELEASE=-Os -DNDEBUG"
  -DCMAKE_PROJECT_onnx_INCLUDE=${CMAKE_INSTALL_PREFIX}/lib/cmake/protobuf/protobuf-config.cmake
  -DONNX_CUSTOM_PROTOC_EXECUTABLE=${PROTOC}
  -DONNX_GEN_PB_TYPE_STUBS=OFF -DONNX_ML=ON -DONNX_NAMESPACE=ferrite_onnx -DONNX_USE_LITE_PROTO=ON)
