cmake_minimum_required(VERSION 3.20)
project(custom_operator LANGUAGES CXX)

find_package(ferrite REQUIRED)

add_executable(custom_operator custom_operator.cc)
target_compile_features(custom_operator PRIVATE cxx_std_17)
target_link_libraries(custom_operator PRIVATE ferrite::ferrite)
