ferrite_module(abi)
ferrite_schemas(ferrite_abi steps.fbs)

# Compiling this is the test.
if(FERRITE_BUILD_TESTS)
  add_library(ferrite_abi_layout OBJECT tests/layout.c)
  target_link_libraries(ferrite_abi_layout PRIVATE ferrite_abi)
  target_compile_options(ferrite_abi_layout PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-pedantic-errors>)
endif()
