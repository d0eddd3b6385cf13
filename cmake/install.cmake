# The installed tree. Nothing in it names the prefix, so it may be moved. A module may add its own
# targets to the export set "ferrite".

include(CMakePackageConfigHelpers)

install(TARGETS ferrite onnx-run EXPORT ferrite
  RUNTIME DESTINATION bin COMPONENT ferrite_runtime
  LIBRARY DESTINATION lib COMPONENT ferrite_runtime NAMELINK_COMPONENT ferrite_development
  ARCHIVE DESTINATION lib COMPONENT ferrite_development
  INCLUDES DESTINATION include)
# In the wheel, the tool lies beside the library.
set_target_properties(onnx-run PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")

set(beside_library $<IF:$<PLATFORM_ID:Windows>,bin,lib>)
install(TARGETS ${providers} EXPORT ferrite DESTINATION ${beside_library} COMPONENT ferrite_runtime)
if(TARGET ferrite_provider_d3d12 AND NOT WIN32)
  install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ferrite_hlsl_helper.exe
    DESTINATION lib COMPONENT ferrite_runtime)
endif()

file(GLOB headers CONFIGURE_DEPENDS api/ferrite*.h api/ferrite*.hpp)
install(FILES ${headers} api/abi/ferrite_provider.h
  DESTINATION include COMPONENT ferrite_development)
install(FILES README.md DESTINATION share/ferrite COMPONENT ferrite_development)
install(DIRECTORY docs examples DESTINATION share/ferrite COMPONENT ferrite_development
  PATTERN build EXCLUDE PATTERN __pycache__ EXCLUDE)

set(version_file ${PROJECT_BINARY_DIR}/package/ferrite-config-version.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
install(FILES ${version_file} DESTINATION lib/cmake/ferrite COMPONENT ferrite_development)
install(EXPORT ferrite NAMESPACE ferrite:: FILE ferrite-targets.cmake
  DESTINATION lib/cmake/ferrite COMPONENT ferrite_development)
install(FILES cmake/ferrite-config.cmake
  DESTINATION lib/cmake/ferrite COMPONENT ferrite_development)

# As with CMake, a program that was just linked finds the library wherever it was unpacked.
set(run_path_flag "")
if(NOT WIN32)
  set(run_path_flag " -Wl,-rpath,\${libdir}")
endif()
configure_file(cmake/ferrite.pc.in package/ferrite.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/ferrite.pc
  DESTINATION lib/pkgconfig COMPONENT ferrite_development)

# The licences of what THIRD_PARTY_NOTICES.md lists. Whoever supplies the libraries in another way
# supplies their licences too.
set(licences share/licenses/ferrite)
install(FILES LICENSE THIRD_PARTY_NOTICES.md DESTINATION ${licences} COMPONENT ferrite_runtime)
if(FERRITE_BUILD_PREFIX)
  install(DIRECTORY ${FERRITE_PREFIX}/share/licenses/
    DESTINATION ${licences} COMPONENT ferrite_runtime)
  foreach(pair
      cli11:libcli11-dev flatbuffers:libflatbuffers-dev gcc:gcc-mingw-w64-base
      json:nlohmann-json3-dev mingw-w64:mingw-w64-common spirv-headers:spirv-headers
      stb:libstb-dev unicode:unicode-data vulkan-headers:libvulkan-dev xxhash:libxxhash-dev)
    string(REGEX MATCH "(.+):(.+)" _ ${pair})
    install(FILES /usr/share/doc/${CMAKE_MATCH_2}/copyright OPTIONAL
      DESTINATION ${licences}/${CMAKE_MATCH_1} COMPONENT ferrite_runtime)
  endforeach()
endif()
