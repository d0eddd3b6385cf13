# A Windows program in a Linux build, so it has a command of its own.
set(helper ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ferrite_hlsl_helper.exe)
add_custom_command(
  OUTPUT ${helper}
  COMMAND ${FERRITE_MINGW_CXX} -std=c++20 -O1 -s -static -municode -Wall -Wextra
          -I ${PROJECT_SOURCE_DIR} main_windows.cc -o ${helper}
  DEPENDS main_windows.cc protocol.h ../d3dcompile.h
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_target(ferrite_hlsl_helper DEPENDS ${helper})
add_dependencies(ferrite_hlsl_compiler ferrite_hlsl_helper)
