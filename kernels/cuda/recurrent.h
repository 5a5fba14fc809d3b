/* The kernels that hand a stack of recurrent layers to cuDNN. */
#ifndef KERNELS_CUDA_RECURRENT_H
#define KERNELS_CUDA_RECURRENT_H

#include "cuda/device.h"
#include "math/recurrent.h"

namespace tensor_cuda {

/* Each declines if cuDNN has no plan, or if the settings rule it out. */
tn_kernel_result cudnn_rnn_reserve(const tn_kernel_call *call);
tn_kernel_result cudnn_rnn(const tn_kernel_call *call);
tn_kernel_result cudnn_rnn_backward(const tn_kernel_call *call);

} // namespace tensor_cuda

#endif
