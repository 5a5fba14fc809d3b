# libtensor_cuda.so, the plug-in that libtensor opens on first use of a GPU. It is left out if a part is missing.
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No CUDA plug-in: nvcc was not found")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CXX CUDA)

find_package(CUDAToolkit 12 QUIET)
find_package(CUDNN 9 QUIET)
if(NOT TARGET CUDA::cublasLt)
  message(STATUS "No CUDA plug-in: cuBLAS from CUDA 12 or later was not found")
  return()
elseif(NOT TARGET CUDA::cufft)
  message(STATUS "No CUDA plug-in: cuFFT was not found")
  return()
elseif(NOT TARGET CUDA::cusolver)
  message(STATUS "No CUDA plug-in: cuSOLVER was not found")
  return()
elseif(NOT CUDNN_FOUND)
  message(STATUS "No CUDA plug-in: cuDNN 9 was not found; set CUDNN_ROOT")
  return()
endif()
message(STATUS "CUDA plug-in: CUDA ${CUDAToolkit_VERSION}, cuDNN ${CUDNN_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")

include(sources.cmake)
add_library(tensor_cuda MODULE ${TN_CUDA_SOURCES})
target_include_directories(tensor_cuda PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(tensor_cuda PRIVATE tensor CUDA::cudart CUDA::cublasLt CUDNN::cudnn)
target_link_libraries(tensor_cuda PRIVATE CUDA::cublas CUDA::cufft CUDA::cusolver ${CMAKE_DL_LIBS})

# Calling a host function from device code is otherwise a warning, and gives an empty kernel.
target_compile_options(tensor_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--Werror=cross-execution-space-call>
                                           $<$<COMPILE_LANGUAGE:CXX>:-Wno-unknown-pragmas>)
if(TN_WERROR)
  target_compile_options(tensor_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()

# Hidden visibility does not reach the standard library's templates, so a version script names the one export.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(tensor_cuda PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
set_target_properties(tensor_cuda PROPERTIES LINK_DEPENDS ${exports})
