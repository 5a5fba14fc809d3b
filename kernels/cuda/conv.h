/* A convolution as its kernels see it: three arrays, of which one is computed from the other two. */
#ifndef KERNELS_CUDA_CONV_H
#define KERNELS_CUDA_CONV_H

#include "cuda/image.cuh"

namespace tensor_cuda {

/* The output is the input convolved with the weight. In a backward pass, the two arrays that are not named `result`
   are the output's gradient and one operand, and the result is the other operand's gradient. */
struct Convolution {
    enum Role { input, weight, output, roles };

    Role result;
    const tn_array *arrays[roles];
    const tn_array *bias; /* for the channels of the result; may be NULL */
    Window window;
    int64_t groups;
    bool channels_last;

    Images images(Role role) const {
        return images_of(arrays[role], channels_last);
    }
};

/* These two decline what they cannot do. The arrays are real, and none is empty. */
tn_kernel_result convolve_if_shallow(const tn_kernel_call *call, const Convolution &convolution);
tn_kernel_result convolve_with_cudnn(const tn_kernel_call *call, const Convolution &convolution);

} // namespace tensor_cuda

#endif
