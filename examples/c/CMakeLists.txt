cmake_minimum_required(VERSION 3.20)
project(run_model LANGUAGES C)

find_package(ferrite REQUIRED)

add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE ferrite::ferrite)
