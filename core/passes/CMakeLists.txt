ferrite_module(passes DEPS ferrite_graph ferrite_ops)
if(TARGET ferrite_passes_test)
  target_sources(ferrite_passes_test PRIVATE ../ops/tests/node_fixture.cc)
endif()
