# An application that fetches Ferrite, for tests/test_packages.py. It records its own settings
# before and after.
cmake_minimum_required(VERSION 3.25)
project(app LANGUAGES C CXX)

function(write_settings file)
  get_cmake_property(names VARIABLES)
  list(FILTER names INCLUDE REGEX "^(BUILD_.*|CMAKE_.*|.*_DIR)$")
  file(WRITE ${file} "")
  foreach(name IN LISTS names)
    file(APPEND ${file} "${name}=${${name}}\n")
  endforeach()
endfunction()

write_settings(${CMAKE_BINARY_DIR}/before.txt)

include(FetchContent)
FetchContent_Declare(ferrite GIT_REPOSITORY ${FERRITE_URL} GIT_TAG ${FERRITE_COMMIT})
FetchContent_MakeAvailable(ferrite)

add_executable(app run_model.c)
target_link_libraries(app PRIVATE ferrite::ferrite)

write_settings(${CMAKE_BINARY_DIR}/after.txt)
