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
if(MINGW)  # Both MinGW and MSVC find an import library by this name.
  set_target_properties(ferrite PROPERTIES IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
endif()

if(FERRITE_BUILD_TESTS)
  file(GLOB tests CONFIGURE_DEPENDS tests/*.cc tests/*.c)
  ferrite_test(api SOURCES ${tests} DEPS ferrite Threads::Threads)
  add_dependencies(ferrite_api_test ferrite_provider_cpu ferrite_provider_reference)
  add_subdirectory(tests/faults)
endif()
