# The plug-in's sources: .cu for files that see device code, .cpp for the rest. The emulator builds this same list.
set(TN_CUDA_SOURCES
    backend.cpp
    conv.cu
    conv_cudnn.cu
    conv_shallow.cu
    copy.cu
    cross_entropy.cu
    cudnn_graph.cpp
    device.cpp
    index.cu
    matmul.cu
    matmul_cublas.cpp
    optimizer.cu
    pointwise.cu
    pointwise_bfloat16.cu
    pointwise_complex.cu
    pointwise_float16.cu
    pointwise_float32.cu
    pointwise_float64.cu
    pointwise_integer.cu
    pool.cu
    random.cu
    reduce.cu
    reduce_extreme.cu
    reduce_sum.cu
    softmax.cu)
list(TRANSFORM TN_CUDA_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
