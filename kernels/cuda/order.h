/* The sort, for other kernels. */
#ifndef KERNELS_CUDA_ORDER_H
#define KERNELS_CUDA_ORDER_H

#include "cuda/device.h"

namespace tensor_cuda {

/* Sorts each row of the contiguous matrix `keys` stably, and gives the positions within the rows, in scratch memory.
   The matrix is not empty. NULL means that an error has been recorded. */
const int64_t *stable_order(const tn_kernel_call *call, const int64_t *keys, int64_t rows, int64_t length);

} // namespace tensor_cuda

#endif
