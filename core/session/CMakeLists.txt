ferrite_module(session
  DEPS ferrite_exec ferrite_graph ferrite_import ferrite_plugin
  PRIVATE_DEPS ferrite_ops TBB::tbb nlohmann_json::nlohmann_json)
target_compile_definitions(ferrite_session PRIVATE FERRITE_VERSION="${PROJECT_VERSION}")
