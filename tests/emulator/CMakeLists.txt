# libtensor_cuda_emulator.so: the CUDA plug-in's own sources, built by the host compiler to run on the CPU.
# It is for tests alone, and is never installed.
option(TN_EMULATOR "Build the CUDA emulator if the toolkit's headers are found" ${TN_CUDA})
if(NOT TN_EMULATOR)
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
find_package(CUDNN 9 QUIET)
if(NOT TARGET CUDA::cublasLt OR NOT TARGET CUDA::cufft OR NOT TARGET CUDA::cusolver OR NOT CUDNN_FOUND)
  message(STATUS "No CUDA emulator: the headers of CUDA, cuBLAS, cuFFT, cuSOLVER and cuDNN were not all found")
  return()
endif()
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  message(STATUS "No CUDA emulator: it needs g++")
  return()
endif()

# -O1 gives the least time for compiling and running together. Kernels read elements as wider packs and let
# integers wrap, as nvcc allows.
add_library(emulator-runtime OBJECT
  access.cpp capture.cpp convolution.cpp cublas.cpp cudnn.cpp cudnn_rnn.cpp cufft.cpp fiber.cpp fusion.cpp memory.cpp
  real_cudnn.cpp recurrent.cpp runtime.cpp streams.cpp threads.cpp)
target_compile_options(emulator-runtime PUBLIC -O1 -fno-strict-aliasing -fwrapv -Wno-unknown-pragmas)
if(TN_SANITIZE)
  # These checks would double the time to compile. Those of bounds, alignment, shifts and leaks stay.
  target_compile_options(emulator-runtime PUBLIC -fno-sanitize=null,object-size,pointer-overflow,vptr
                                                 -fno-sanitize-address-use-after-scope)
endif()
target_include_directories(emulator-runtime PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(emulator-runtime SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(emulator-runtime PUBLIC tensor::tensor Threads::Threads ${CMAKE_DL_LIBS})

include(${PROJECT_SOURCE_DIR}/kernels/cuda/sources.cmake)
set_source_files_properties(${TN_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
add_library(tensor_cuda_emulator MODULE ${TN_CUDA_SOURCES})
target_compile_definitions(tensor_cuda_emulator PRIVATE TN_CUDA_EMULATOR)
target_compile_options(tensor_cuda_emulator PRIVATE -Wno-unused-variable) # some serve only nvcc's pragmas
target_include_directories(tensor_cuda_emulator PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(tensor_cuda_emulator PRIVATE emulator-runtime)
target_link_options(tensor_cuda_emulator PRIVATE LINKER:--no-undefined)
# The stand-ins for cuSOLVER compute with LAPACK.
target_link_libraries(tensor_cuda_emulator PRIVATE OpenBLAS::OpenBLAS)
target_sources(tensor_cuda_emulator PRIVATE cusolver.cpp cusolver_systems.cpp)
target_sources(tensor_cuda_emulator PRIVATE cusolver_spectral.cpp)
# What NVRTC compiles is built again for the host, while the tests run.
target_sources(tensor_cuda_emulator PRIVATE modules.cpp)
set_source_files_properties(modules.cpp PROPERTIES
  COMPILE_DEFINITIONS "HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";PROJECT_FOLDER=\"${PROJECT_SOURCE_DIR}\"")
if(NCCL_INCLUDE_DIR)
  target_sources(tensor_cuda_emulator PRIVATE nccl.cpp)
  target_include_directories(tensor_cuda_emulator SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
endif()

tn_add_test(emulator SOURCES checks/fixture.cpp checks/kernels.cpp checks/memory.cpp checks/streams.cpp
                             checks/vendors.cpp
            LIBRARIES emulator-runtime LABELS cuda emulator)
