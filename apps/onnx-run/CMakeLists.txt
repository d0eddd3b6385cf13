# Bytes to values and back. It knows no files and no command line, so it links without the rest.
file(GLOB formats CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} formats/*.cc)
set(alone formats/json.cc formats/stb.cc)
list(REMOVE_ITEM formats ${alone})
ferrite_batch_sources(onnx_run_formats formats)
add_library(onnx_run_formats STATIC ${formats} ${alone})
target_include_directories(onnx_run_formats PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(onnx_run_formats
  PUBLIC ferrite absl::statusor absl::str_format absl::strings
  PRIVATE nlohmann_json::nlohmann_json)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  *.cc command_line/*.cc commands/*.cc inputs/*.cc pictures/*.cc results/*.cc)
ferrite_keep_platform_sources(sources)
# Optimising CLI11 and nlohmann-json takes long, and they run for a millisecond.
set(unoptimised command_line/parse.cc results/page.cc results/print.cc results/tolerance.cc)
# The macros of windows.h would reach the rest of a batch.
set(system ${sources})
list(FILTER system INCLUDE REGEX "^system_")
list(REMOVE_ITEM sources ${unoptimised} ${system})
ferrite_batch_sources(onnx-run sources)
add_executable(onnx-run ${sources} ${unoptimised} ${system})
target_link_libraries(onnx-run PRIVATE
  onnx_run_formats ferrite_conform CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
if(MINGW)
  target_link_options(onnx-run PRIVATE -municode)
endif()
if(NOT MSVC)
  set_source_files_properties(${unoptimised} PROPERTIES COMPILE_OPTIONS -O0)
endif()
