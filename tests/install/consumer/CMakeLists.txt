# A user's project, which the install test builds.
cmake_minimum_required(VERSION 3.22)
project(consumer C)
find_package(tensor 0.1 REQUIRED)
add_executable(program program.c)
target_link_libraries(program PRIVATE tensor::tensor)
