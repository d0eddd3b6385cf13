# The functions that each module's CMakeLists.txt calls.

# ferrite_keep_platform_sources(LIST)
#
# Drops NAME_posix.cc from the list when building for Windows, and NAME_windows.cc otherwise.
function(ferrite_keep_platform_sources list)
  if(WIN32)
    list(FILTER ${list} EXCLUDE REGEX "_posix\\.cc$")
  else()
    list(FILTER ${list} EXCLUDE REGEX "_windows\\.cc$")
  endif()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()

# ferrite_batch_sources(TARGET LIST)
#
# Replaces the C++ files in the list with a few that include them, since most of a small file's
# compile time goes to its headers. CMake's own unity build names them by absolute paths, which
# would keep checkouts from sharing a ccache.
function(ferrite_batch_sources target list)
  set(files ${${list}})
  list(FILTER files INCLUDE REGEX "\\.cc$")
  list(LENGTH files count)
  if(FERRITE_BATCH_SIZE LESS 2 OR count LESS 2)
    return()
  endif()
  list(REMOVE_ITEM ${list} ${files})
  math(EXPR batches "(${count} + ${FERRITE_BATCH_SIZE} - 1) / ${FERRITE_BATCH_SIZE}")
  set(position 0)
  foreach(file IN LISTS files)
    cmake_path(ABSOLUTE_PATH file)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    math(EXPR batch "${position} * ${batches} / ${count} + 1")
    math(EXPR position "${position} + 1")
    string(APPEND includes_${batch} "#include \"${file}\"\n")
  endforeach()
  foreach(batch RANGE 1 ${batches})
    set(file ${PROJECT_BINARY_DIR}/batches/${target}_${batch}.cc)
    file(CONFIGURE OUTPUT ${file} CONTENT "${includes_${batch}}")
    list(APPEND ${list} ${file})
  endforeach()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()

# ferrite_module(NAME [DEPS targets...] [PRIVATE_DEPS targets...] [TEST_DEPS targets...]
#                [ALONE files...])
#
# Makes the static library ferrite_NAME from the .cc files under the current folder, or a
# header-only one when there are none. It leaves out plugin.cc, tests/ and nested modules.
# The files in tests/ become the GoogleTest program ferrite_NAME_test. ALONE files join no batch.
function(ferrite_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "DEPS;PRIVATE_DEPS;TEST_DEPS;ALONE")
  set(target ferrite_${name})

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  list(FILTER sources EXCLUDE REGEX "^plugin\\.cc$|(^|/)tests/")
  ferrite_keep_platform_sources(sources)
  file(GLOB nested RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
  foreach(file IN LISTS nested)
    cmake_path(GET file PARENT_PATH folder)
    list(FILTER sources EXCLUDE REGEX "^${folder}/")
  endforeach()

  if(sources)
    list(REMOVE_ITEM sources ${arg_ALONE})
    ferrite_batch_sources(${target} sources)
    add_library(${target} STATIC ${sources} ${arg_ALONE})
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
    target_link_libraries(${target} PUBLIC ${arg_DEPS} PRIVATE ${arg_PRIVATE_DEPS})
  else()
    add_library(${target} INTERFACE)
    target_include_directories(${target} INTERFACE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${target} INTERFACE ${arg_DEPS})
  endif()

  file(GLOB tests CONFIGURE_DEPENDS tests/*.cc)
  if(tests)
    ferrite_test(${name} SOURCES ${tests} DEPS ${target} ${arg_PRIVATE_DEPS} ${arg_TEST_DEPS})
  endif()
endfunction()

# ferrite_test(NAME SOURCES files... [DEPS targets...])
#
# Makes the program ferrite_NAME_test with GoogleTest, GoogleMock and RapidCheck, and registers its
# tests with CTest.
function(ferrite_test name)
  if(NOT FERRITE_BUILD_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  set(target ferrite_${name}_test)
  ferrite_batch_sources(${target} arg_SOURCES)
  add_executable(${target} ${arg_SOURCES})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE ${arg_DEPS} GTest::gmock_main rapidcheck)
  # Optimising the matchers' templates costs far more time than it saves.
  target_compile_options(${target} PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-O0>)
  gtest_discover_tests(${target}
    TEST_PREFIX ${name}. NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
    PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
endfunction()

# ferrite_export_only(TARGET PATTERN)
#
# Makes a shared library or plugin self-contained: it exports only the symbols that match PATTERN,
# leaves none undefined, and is never unloaded, because oneTBB's workers outlive a dlclose.
# Nor are its static objects destroyed.
# A DLL exports only what its source marks, and is pinned by core/base/shared_library.h.
function(ferrite_export_only target pattern)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/core/base/keep_statics.c)
    set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
    file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${pattern}; local: *; };\n")
    target_link_options(${target} PRIVATE
      LINKER:--version-script=${script},--gc-sections,-z,nodelete)
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
    if(NOT FERRITE_SANITIZE)  # A sanitizer's runtime is in the program.
      target_link_options(${target} PRIVATE LINKER:--no-undefined)
    endif()
    # Identical functions share one address, so never tell two apart by theirs.
    if(FERRITE_LLD AND NOT CMAKE_CROSSCOMPILING)
      target_link_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:LINKER:--icf=all,-O2>)
    endif()
  endif()
endfunction()

# ferrite_provider(NAME DEPS targets...)
#
# Makes the plugin ferrite_provider_NAME from plugin.cc in the current folder.
function(ferrite_provider name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "DEPS")
  set(target ferrite_provider_${name})
  add_library(${target} MODULE plugin.cc)
  set_target_properties(${target} PROPERTIES PREFIX "")
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE ${arg_DEPS})
  ferrite_export_only(${target} ferrite_provider_entry)
endfunction()

# Every generated header, for tools that read the sources without building them.
add_custom_target(ferrite_all_schemas)

# ferrite_schemas(TARGET files.fbs...)
#
# Lets the users of TARGET include "FOLDER/NAME_generated.h" for each FOLDER/NAME.fbs. TARGET
# becomes a header-only library unless it exists.
function(ferrite_schemas target)
  set(root ${PROJECT_BINARY_DIR}/generated)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  list(TRANSFORM ARGN REPLACE "(.+)\\.fbs$" "${root}/${folder}/\\1_generated.h"
    OUTPUT_VARIABLE headers)
  add_custom_command(
    OUTPUT ${headers}
    COMMAND ${FERRITE_FLATC} --cpp --scoped-enums --cpp-std c++17 -I ${PROJECT_SOURCE_DIR}
            -o ${root}/${folder} ${ARGN}
    DEPENDS ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

  add_library(${target}_generated INTERFACE ${headers})
  target_include_directories(${target}_generated SYSTEM INTERFACE ${root})
  target_link_libraries(${target}_generated INTERFACE flatbuffers::flatbuffers)
  if(NOT TARGET ${target})
    add_library(${target} INTERFACE)
  endif()
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "INTERFACE_LIBRARY")
    target_link_libraries(${target} INTERFACE ${target}_generated)
  else()
    target_link_libraries(${target} PUBLIC ${target}_generated)
  endif()
  add_dependencies(ferrite_all_schemas ${target}_generated)
endfunction()
