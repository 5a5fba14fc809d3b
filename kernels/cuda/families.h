/* The routines that one family of kernels lends to the others. */
#ifndef KERNELS_CUDA_FAMILIES_H
#define KERNELS_CUDA_FAMILIES_H

#include "cuda/device.h"

namespace tensor_cuda {

/* Fills `to` from `from`, broadcast and converted, on the call's stream. */
tn_kernel_result copy_array(const tn_kernel_call *call, const tn_array *to, const tn_array *from);
/* Adds `addend`, broadcast, to `to`. */
tn_kernel_result add_to_array(const tn_kernel_call *call, const tn_array *to, const tn_array *addend);
/* Fills the dense memory of `to` with the sum of `from` over its first dimension. */
tn_kernel_result sum_first_dim(const tn_kernel_call *call, const tn_array *to, const tn_array *from);

} // namespace tensor_cuda

#endif
