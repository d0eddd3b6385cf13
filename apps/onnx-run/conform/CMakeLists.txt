ferrite_module(conform
  PRIVATE_DEPS ferrite ferrite_differential ferrite_plugin absl::str_format
    nlohmann_json::nlohmann_json Threads::Threads
  ALONE operator_cases.cc report.cc)
if(NOT MSVC)
  # Optimising these takes long, and they run for a millisecond.
  set_source_files_properties(operator_cases.cc report.cc PROPERTIES COMPILE_OPTIONS -O0)
endif()
