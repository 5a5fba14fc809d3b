# The plug-in's sources: .cu for files that see device code, .cpp for the rest. The emulator builds this same list.
set(TN_CUDA_SOURCES
  attention.cu attention_backward.cu attention_cudnn.cu attention_graph.cpp backend.cpp conv.cu conv_cudnn.cu
  conv_shallow.cu copy.cu cross_entropy.cu ctc.cu cudnn_graph.cpp device.cpp embedding.cu index.cu loss_scaling.cu
  matmul.cu matmul_cublas.cpp norm.cu optimizer.cu order.cu pointwise.cu pointwise_bfloat16.cu pointwise_complex.cu
  pointwise_float16.cu pointwise_float32.cu pointwise_float64.cu pointwise_integer.cu pool.cu random.cu recurrent.cu
  recurrent_cudnn.cpp reduce.cu reduce_extreme.cu reduce_sum.cu resample.cu sampling.cu scan.cu scatter.cu search.cu
  select.cu softmax.cu special.cu statistics.cu window.cu)
list(APPEND TN_CUDA_SOURCES fft.cu fft_cufft.cpp)
list(APPEND TN_CUDA_SOURCES solver.cpp systems.cu systems_cusolver.cpp)
list(APPEND TN_CUDA_SOURCES householder.cu spectral.cu)
list(APPEND TN_CUDA_SOURCES chain.cu runtime_compiler.cpp)
list(TRANSFORM TN_CUDA_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)

# The assembler embeds these for NVRTC, unseen by the compiler's list of dependencies.
set(embedded cuda/chain_loop.h cuda/chain_source.inc math/ordered.inc math/real.inc math/pointwise/activation.inc
  math/pointwise/elementary.inc math/pointwise/ordered.inc math/pointwise/reals.inc math/pointwise/representation.inc
  math/pointwise/special.inc)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/kernels/)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/runtime_compiler.cpp PROPERTIES
  OBJECT_DEPENDS "${embedded}" COMPILE_DEFINITIONS KERNELS_FOLDER="${PROJECT_SOURCE_DIR}/kernels")
