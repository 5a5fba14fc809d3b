/* A batch of matrix products as its kernels see it. */
#ifndef KERNELS_CUDA_MATMUL_H
#define KERNELS_CUDA_MATMUL_H

#include "cuda/device.h"

namespace tensor_cuda {

/* Matrices whose transposition, if any, has been applied to their strides. */
struct Matrices {
    void *data;
    int64_t batch_stride, row_stride, column_stride;
};

/* The result is contiguous: [batch, rows, depth] times [batch, depth, columns], plus a bias for each column. */
struct Product {
    Matrices a, b;
    void *result, *bias;
    int64_t batch, rows, columns, depth;
};

/* For real dtypes, and a depth above 0. Declines if cuBLASLt has no algorithm. */
tn_kernel_result multiply_with_cublas(const tn_kernel_call *call, Product product);

} // namespace tensor_cuda

#endif
