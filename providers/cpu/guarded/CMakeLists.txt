# A provider for tests, which is kept away from the folder where providers are found.
ferrite_provider(guarded DEPS ferrite_cpu)
target_sources(ferrite_provider_guarded PRIVATE
  guarded_block.cc guarded_step.cc planted_fault.cc scratch.cc ../plugin.cc)
set_source_files_properties(../plugin.cc PROPERTIES
  COMPILE_DEFINITIONS ferrite_provider_entry=ferrite_cpu_entry)
set_target_properties(ferrite_provider_guarded PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_providers)
