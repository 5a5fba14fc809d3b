cmake_minimum_required(VERSION 3.22)

file(STRINGS include/tensor/base.h version_lines REGEX "^#define TN_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts "." version)
project(tensor VERSION ${version} DESCRIPTION "Tensors, autograd and training for C" LANGUAGES C)

option(TN_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TN_BUILD_PROGRAMS "Build the examples and tensor-bench" ${PROJECT_IS_TOP_LEVEL})
option(TN_CUDA "Build the CUDA plug-in if the toolkit is found" ON)
option(TN_WERROR "Treat warnings as errors" OFF)
option(TN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)

add_library(tensor SHARED)
add_library(tensor::tensor ALIAS tensor)
target_include_directories(tensor PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(tensor PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

add_subdirectory(src)
add_subdirectory(kernels/cpu)
if(TN_CUDA)
  add_subdirectory(kernels/cuda)
endif()
if(TN_BUILD_PROGRAMS)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(TN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
