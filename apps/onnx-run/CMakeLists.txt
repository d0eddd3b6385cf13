file(GLOB sources CONFIGURE_DEPENDS *.cc)
ferrite_keep_platform_sources(sources)
add_executable(onnx-run ${sources})
target_link_libraries(onnx-run PRIVATE
  ferrite absl::statusor absl::str_format absl::strings CLI11::CLI11 nlohmann_json::nlohmann_json)
if(MINGW)
  target_link_options(onnx-run PRIVATE -municode)
endif()
if(NOT MSVC)
  # Optimising CLI11 and nlohmann-json takes long, and they run for a millisecond.
  set_source_files_properties(command_line.cc print.cc tolerance.cc PROPERTIES COMPILE_OPTIONS -O0)
endif()
