# Language levels, flags and output folders for every target.

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FERRITE_WARNINGS_AS_ERRORS})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Without this, a project that chose no build type would get a runtime that is many times slower.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT MSVC)
  string(PREPEND CMAKE_CXX_FLAGS "-O2 -DNDEBUG ")
endif()

if(WIN32)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  set(CMAKE_SHARED_LIBRARY_PREFIX "")
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
endif()
if(MINGW)
  add_compile_options(-Wa,-mbig-obj)
  add_link_options(-static LINKER:--gc-sections $<$<CONFIG:Release>:-s>)
endif()

if(NOT MSVC)
  # Contraction would make the interpreter's results depend on the compiler.
  add_compile_options(-ffp-contract=off -ffunction-sections)
  if(NOT MINGW)  # There it would store zero-filled arrays in the file.
    add_compile_options(-fdata-sections)
  endif()
  add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
  find_program(FERRITE_LLD ld.lld)
  if(FERRITE_LLD AND NOT CMAKE_CROSSCOMPILING)  # Debian's MinGW always runs its own linker.
    add_link_options(-fuse-ld=lld)
  endif()
endif()

if(FERRITE_SANITIZE)
  # These two checks need the type information of the static libraries, which is hidden.
  set(sanitize -fsanitize=${FERRITE_SANITIZE} -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  add_compile_options(${sanitize} -fno-omit-frame-pointer)
  add_link_options(${sanitize})
  if(FERRITE_SANITIZE MATCHES "fuzzer")
    # A call for every comparison would cost the compiler and each run more than it finds.
    add_compile_options(-fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth)
  endif()
  # Abseil was built without a sanitizer, so its containers must keep that layout.
  add_compile_definitions(NDEBUG_SANITIZER)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 reports these falsely inside the standard library when it optimises.
  add_compile_options(
    -Wno-array-bounds -Wno-free-nonheap-object -Wno-maybe-uninitialized -Wno-restrict
    -Wno-stringop-overflow -Wno-stringop-overread -Wno-stringop-truncation)
  # It takes a source file in a batch for a header.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()

# With paths relative to the checkout, every clone shares the same cached objects.
find_program(FERRITE_CCACHE ccache)
if(FERRITE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1 CCACHE_NOHASHDIR=1 ${FERRITE_CCACHE})
endif()
