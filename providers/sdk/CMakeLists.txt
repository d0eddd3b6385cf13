# The kit that is installed for provider authors. It needs nothing but the standard library.
add_library(ferrite_provider_sdk INTERFACE)
add_library(ferrite::provider_sdk ALIAS ferrite_provider_sdk)
set_target_properties(ferrite_provider_sdk PROPERTIES EXPORT_NAME provider_sdk)
target_compile_features(ferrite_provider_sdk INTERFACE cxx_std_20)
target_include_directories(ferrite_provider_sdk INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api/abi>
  $<INSTALL_INTERFACE:include>)

install(TARGETS ferrite_provider_sdk EXPORT ferrite)
install(DIRECTORY include/ DESTINATION include COMPONENT ferrite_development)
install(FILES ${PROJECT_SOURCE_DIR}/api/abi/steps.fbs
  DESTINATION include/ferrite_provider COMPONENT ferrite_development)
install(DIRECTORY ../example DESTINATION share/ferrite/providers COMPONENT ferrite_development
  PATTERN build EXCLUDE)

# What the built-in providers share, on top of Abseil and FlatBuffers.
ferrite_module(sdk DEPS ferrite_abi ferrite_base TEST_DEPS ferrite_kernel ferrite_provider_sdk)
