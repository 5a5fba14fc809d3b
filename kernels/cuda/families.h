/* The families of kernels. Each registers its ops, and some lend a routine to the others. */
#ifndef KERNELS_CUDA_FAMILIES_H
#define KERNELS_CUDA_FAMILIES_H

#include "cuda/device.h"

namespace tensor_cuda {

tn_status register_conv();
tn_status register_copy();
tn_status register_cross_entropy();
tn_status register_extremes();
tn_status register_indexing();
tn_status register_matmul();
tn_status register_optimizers();
tn_status register_pointwise();
tn_status register_pooling();
tn_status register_random();
tn_status register_softmax();
tn_status register_sums();

/* Fills `to` from `from`, broadcast and converted, on the call's stream. */
tn_kernel_result copy_array(const tn_kernel_call *call, const tn_array *to, const tn_array *from);
/* Adds `addend`, broadcast, to `to`. */
tn_kernel_result add_to_array(const tn_kernel_call *call, const tn_array *to, const tn_array *addend);
/* Fills the dense memory of `to` with the sum of `from` over its first dimension. */
tn_kernel_result sum_first_dim(const tn_kernel_call *call, const tn_array *to, const tn_array *from);

} // namespace tensor_cuda

#endif
