/* The factorizations and triangular solves that go to cuSOLVER and cuBLAS. Each works in place on the call's first
   result, one matrix after another. */
#ifndef KERNELS_CUDA_SYSTEMS_H
#define KERNELS_CUDA_SYSTEMS_H

#include "cuda/solver.h"

namespace tensor_cuda {

/* Where the matrices of an operand lie, for each matrix of the result that its batch broadcasts to. */
struct BatchOffsets {
    int64_t sizes[TN_MAX_DIMS], strides[TN_MAX_DIMS]; /* from the last dimension of the batch backwards */
    int64_t ndim;

    /* In elements. */
    __host__ __device__ int64_t of(int64_t matrix) const {
        int64_t offset = 0;
        for (int d = 0; d < ndim; d++) {
            offset += matrix % sizes[d] * strides[d];
            matrix /= sizes[d];
        }
        return offset;
    }
};

/* The operand's batch is all but its last `item_dims` dimensions. */
inline BatchOffsets batch_offsets(const tn_array *operand, int item_dims, const tn_array *result) {
    BatchOffsets offsets = {};
    offsets.ndim = operand->ndim - item_dims;
    for (int d = 0; d < offsets.ndim; d++) {
        int64_t own = offsets.ndim - 1 - d;
        offsets.sizes[d] = result->shape[result->ndim - 3 - d];
        offsets.strides[d] = operand->shape[own] == 1 ? 0 : operand->strides[own];
    }
    return offsets;
}

/* It leaves the other triangle as it was. */
tn_kernel_result cholesky_by_cusolver(const tn_kernel_call *call);
/* With pivoting. */
tn_kernel_result lu_by_cusolver(const tn_kernel_call *call);
/* The result is taken as `count` matrices of `columns` columns. */
tn_kernel_result substitute_by_cublas(const tn_kernel_call *call, int64_t count, int64_t columns);

} // namespace tensor_cuda

#endif
