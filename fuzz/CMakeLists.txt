if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

include_directories(${PROJECT_SOURCE_DIR})

# Without libFuzzer, each program only replays the files that it is given.
add_custom_target(ferrite_fuzzers)
add_dependencies(ferrite_fuzzers ferrite_provider_cpu ferrite_provider_reference)

function(ferrite_fuzzer name)
  set(target ferrite_fuzz_${name})
  add_executable(${target} ${name}.cc)
  target_link_libraries(${target} PRIVATE ferrite ${ARGN})
  if(FERRITE_SANITIZE MATCHES "fuzzer")
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${target} PRIVATE ferrite_fuzz_replay)
  endif()
  add_dependencies(ferrite_fuzzers ${target})
endfunction()

add_library(ferrite_fuzz_replay STATIC replay.cc)
add_library(ferrite_fuzz_exercise STATIC exercise.cc)
target_link_libraries(ferrite_fuzz_exercise PUBLIC ferrite)
# The fuzzer links it to hand it the bytes, and the library loads it by its path.
add_library(ferrite_fuzz_babbler SHARED babbler.cc)
target_link_libraries(ferrite_fuzz_babbler PRIVATE ferrite_abi)

ferrite_fuzzer(model ferrite_fuzz_exercise)
target_sources(ferrite_fuzz_model PRIVATE proto_mutator.cc)
ferrite_fuzzer(plan ferrite_fuzz_exercise ferrite_base)
ferrite_fuzzer(arrays onnx_run_formats)
ferrite_fuzzer(replies ferrite_fuzz_exercise ferrite_fuzz_babbler)
target_compile_definitions(ferrite_fuzz_replies PRIVATE
  BABBLER_PATH="$<TARGET_FILE:ferrite_fuzz_babbler>")
