# The tests of the CUDA back end, under the label `cuda`. They use a real GPU if there is one, and otherwise the
# emulator. Those that always use the emulator have the label `emulator` too.
if(TARGET tensor_cuda)
  set(plugin $<TARGET_FILE:tensor_cuda>)
endif()
if(TARGET tensor_cuda_emulator)
  set(emulator $<TARGET_FILE:tensor_cuda_emulator>)
endif()
set(paths PLUGIN_PATH="${plugin}" EMULATOR_PATH="${emulator}")

tn_add_test(cuda-missing SOURCES missing.c LABELS cuda ENVIRONMENT CK_FORK=yes)
target_compile_definitions(test-cuda-missing PRIVATE ${paths})
if(NOT TARGET tensor_cuda AND NOT TARGET tensor_cuda_emulator)
  return()
endif()

add_executable(with-gpu with_gpu.c)
target_compile_definitions(with-gpu PRIVATE ${paths})
target_link_libraries(with-gpu PRIVATE tensor::tensor)

add_library(test-gpu OBJECT gpu.c)
target_link_libraries(test-gpu PUBLIC test-support ${CMAKE_DL_LIBS})

tn_add_test(cuda-kernels UNREGISTERED LIBRARIES test-gpu SOURCES
  kernels/fourier.c
  kernels/attention.c kernels/convolution.c kernels/copies.c kernels/ctc.c kernels/indexing.c kernels/norms.c
  kernels/optimizers.c kernels/order.c kernels/pointwise.c kernels/pooling.c kernels/products.c kernels/random.c
  kernels/recurrent.c kernels/reductions.c kernels/resampling.c kernels/scans.c kernels/softmax.c kernels/statistics.c
  kernels/systems.c)
tn_add_test(cuda-large UNREGISTERED LIBRARIES test-gpu SOURCES large.c)
tn_add_test(cuda-runtime UNREGISTERED LIBRARIES test-gpu SOURCES
  allocator.c graphs.c mixed_precision.c optimizers.c profiling.c streams.c trainer.c training.c transfers.c)
if(TARGET bench-workloads)
  target_sources(test-cuda-runtime PRIVATE steady_steps.c)
  target_link_libraries(test-cuda-runtime PRIVATE bench-workloads)
endif()
tn_add_test(cuda-vendors UNREGISTERED LIBRARIES test-gpu SOURCES spies.c vendor_attention.c vendor_recurrent.c vendors.c)
find_package(CUDAToolkit REQUIRED QUIET)
target_include_directories(test-cuda-vendors SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
set_target_properties(test-cuda-vendors PROPERTIES ENABLE_EXPORTS ON)

add_library(nvtx-spy MODULE nvtx_spy.c)
target_include_directories(nvtx-spy PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(nvtx-spy SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(test-cuda-runtime PRIVATE NVTX_SPY_PATH="$<TARGET_FILE:nvtx-spy>")
add_dependencies(test-cuda-runtime nvtx-spy)

# add_gpu_test(NAME PROGRAM [name=value...])
function(add_gpu_test name program)
  add_test(NAME ${name} COMMAND with-gpu $<TARGET_FILE:${program}>)
  set_tests_properties(${name} PROPERTIES LABELS cuda ENVIRONMENT "${ARGN}" SKIP_RETURN_CODE 77)
endfunction()

function(add_emulator_test name program)
  add_gpu_test(${name} ${program} TN_CUDA_PLUGIN=${emulator} ${ARGN})
  set_property(TEST ${name} APPEND PROPERTY LABELS emulator)
endfunction()

foreach(part kernels large runtime vendors)
  add_gpu_test(cuda-${part} test-cuda-${part})
endforeach()
add_gpu_test(cuda-runner test-runner)
add_gpu_test(cuda-checkpoints test-autograd CK_RUN_SUITE=checkpoints)

# Whatever can reach a vendor's library runs again with the plain kernels.
add_gpu_test(cuda-convolution-plain test-cuda-kernels TN_TEST_PLAIN=1 CK_RUN_SUITE=convolution)

# The tests above reach every family of kernels. The sanitizers would make the rest take many minutes.
if(TN_SANITIZE)
  return()
endif()

foreach(part ops traps transforms names graph packages nn layers optim schedules amp data io profiler resume distributions quant)
  add_gpu_test(cuda-${part} test-${part})
endforeach()
foreach(suite products windows)
  add_gpu_test(cuda-ops-${suite}-plain test-ops TN_TEST_PLAIN=1 CK_RUN_SUITE=${suite})
endforeach()
add_gpu_test(cuda-products-plain test-cuda-kernels TN_TEST_PLAIN=1 CK_RUN_SUITE=products)
add_gpu_test(cuda-graphs-plain test-cuda-runtime TN_TEST_PLAIN=1 CK_RUN_SUITE=graphs)
if(TN_BUILD_PROGRAMS)
  add_test(NAME cuda-gpt2 COMMAND with-gpu ${PROJECT_SOURCE_DIR}/tests/programs/gpt2-gpu.sh $<TARGET_FILE:gpt2>)
  set_tests_properties(cuda-gpt2 PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)
endif()

if(NOT TARGET tensor_cuda_emulator)
  return()
endif()

# A missing barrier may show in only one of the two orders of threads.
add_emulator_test(cuda-kernels-reversed test-cuda-kernels TN_EMULATOR_ORDER=reverse TN_TEST_PLAIN=1)

# The real NVRTC compiles each chain, and the emulator runs the same source.
if(TARGET CUDA::nvrtc)
  add_emulator_test(cuda-nvrtc test-runner TN_NVRTC_LIBRARY=$<TARGET_FILE:CUDA::nvrtc> CK_RUN_SUITE=chains)
endif()

# The real cuDNN lists engines without a GPU, if the toolkit's stub stands in for the driver.
find_library(CUDA_DRIVER_STUB cuda HINTS ${CUDAToolkit_LIBRARY_DIR}/stubs NO_DEFAULT_PATH)
mark_as_advanced(CUDA_DRIVER_STUB)
if(CUDA_DRIVER_STUB)
  set(stubs ${CMAKE_CURRENT_BINARY_DIR}/stubs)
  file(MAKE_DIRECTORY ${stubs})
  file(CREATE_LINK ${CUDA_DRIVER_STUB} ${stubs}/libcuda.so.1 SYMBOLIC)
  add_emulator_test(cuda-real-cudnn test-cuda-kernels TN_EMULATOR_CUDNN=${CUDNN_LIBRARY} CK_RUN_SUITE=convolution)
  add_emulator_test(cuda-real-cudnn-attention test-cuda-vendors TN_EMULATOR_CUDNN=${CUDNN_LIBRARY}
                    CK_RUN_SUITE=vendor_attention)
  set_tests_properties(cuda-real-cudnn cuda-real-cudnn-attention
                       PROPERTIES ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${stubs})
endif()
