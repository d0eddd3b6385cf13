# The toolchain for the oneTBB of the preset tsan. ThreadSanitizer would take each hand-over of a
# task in an ordinary one for a race.
set(CMAKE_C_COMPILER clang)
set(CMAKE_CXX_COMPILER clang++)
add_compile_options(-fsanitize=thread -gline-tables-only)
add_link_options(-fsanitize=thread)
