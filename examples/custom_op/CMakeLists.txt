# A custom op as a project of its own, built against an installed libtensor.
cmake_minimum_required(VERSION 3.22)
project(soft_clip LANGUAGES C)
find_package(tensor REQUIRED)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80)
  endif()
  enable_language(CUDA)
endif()

add_library(soft_clip MODULE soft_clip.c)
target_link_libraries(soft_clip PRIVATE tensor::tensor)
if(CMAKE_CUDA_COMPILER)
  target_sources(soft_clip PRIVATE soft_clip_cuda.cu)
  target_compile_definitions(soft_clip PRIVATE SOFT_CLIP_CUDA)
endif()

add_executable(check_soft_clip check.c)
target_link_libraries(check_soft_clip PRIVATE tensor::tensor)

enable_testing()
add_test(NAME soft_clip COMMAND check_soft_clip $<TARGET_FILE:soft_clip>)
