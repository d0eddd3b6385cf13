file(GLOB sources CONFIGURE_DEPENDS *.cc)
ferrite_batch_sources(ferrite sources)
add_library(ferrite SHARED ${sources})
add_library(ferrite::ferrite ALIAS ferrite)
target_include_directories(ferrite
  PRIVATE ${PROJECT_SOURCE_DIR} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_compile_definitions(ferrite PRIVATE FERRITE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ferrite PRIVATE ferrite_session)
ferrite_export_only(ferrite "ferrite_*")
set_target_properties(ferrite PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(MINGW)
  # An import library with Microsoft's name and format serves both MinGW and MSVC.
  set_target_properties(ferrite PROPERTIES IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
  find_program(FERRITE_LLD_LINK lld-link)
  if(FERRITE_LLD_LINK)
    set(exports ${CMAKE_CURRENT_BINARY_DIR}/ferrite.def)
    target_link_options(ferrite PRIVATE LINKER:--output-def,${exports})
    add_custom_command(TARGET ferrite POST_BUILD VERBATIM COMMAND
      ${FERRITE_LLD_LINK} -def:${exports} -machine:x64 -out:$<TARGET_LINKER_FILE:ferrite>)
  endif()
endif()

if(FERRITE_BUILD_TESTS)
  file(GLOB tests CONFIGURE_DEPENDS tests/*.cc tests/*.c)
  ferrite_test(api SOURCES ${tests} DEPS ferrite Threads::Threads)
  add_dependencies(ferrite_api_test ferrite_provider_cpu ferrite_provider_reference)
  add_subdirectory(tests/faults)
endif()
