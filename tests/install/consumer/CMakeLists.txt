# A user's project, which the install test builds. COMPONENTS lists what the installed copy should have.
cmake_minimum_required(VERSION 3.22)
project(consumer C)
find_package(tensor 1.0 REQUIRED COMPONENTS ${COMPONENTS} OPTIONAL_COMPONENTS absent)

find_package(tensor QUIET COMPONENTS absent)
if(tensor_FOUND OR tensor_absent_FOUND)
  message(FATAL_ERROR "A component was found that does not exist")
endif()

include(programs.cmake)
