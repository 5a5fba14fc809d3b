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
list(TRANSFORM TN_CUDA_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
