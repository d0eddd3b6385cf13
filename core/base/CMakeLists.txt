ferrite_module(base DEPS
  absl::cleanup absl::hash absl::inlined_vector
  absl::status absl::statusor absl::str_format absl::strings
  PRIVATE_DEPS ${CMAKE_DL_LIBS})
target_include_directories(ferrite_base SYSTEM PRIVATE ${FERRITE_XXHASH_INCLUDE})
