/* The CUDA kernel of example::soft_clip. */
#include "soft_clip.h"

#include <algorithm>

template <class Real>
static __global__ void clip(const Real *in, Real *out, int64_t count, double limit) {
    int64_t stride = int64_t{gridDim.x} * blockDim.x;
    for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride)
        out[i] = static_cast<Real>(soft_clip(in[i], limit));
}

/* The work goes on the call's stream, and nothing waits for it. */
template <class Real>
static void launch(const tn_kernel_call *call) {
    constexpr int threads = 256, most_blocks = 4096;
    int64_t count = call->results[0].numel;
    auto blocks = static_cast<unsigned>(std::min<int64_t>((count + threads - 1) / threads, most_blocks));
    auto stream = static_cast<cudaStream_t>(call->stream);
    auto *in = static_cast<const Real *>(call->args[ARG_SELF].array->data);
    auto *out = static_cast<Real *>(call->results[0].data);
    clip<<<blocks, threads, 0, stream>>>(in, out, count, call->args[ARG_LIMIT].real);
}

tn_kernel_result soft_clip_cuda(const tn_kernel_call *call) {
    if (call->dtype != TN_FLOAT32 && call->dtype != TN_FLOAT64)
        return TN_KERNEL_DECLINED;
    if (cudaSetDevice(call->device.index) == cudaSuccess)
        call->dtype == TN_FLOAT32 ? launch<float>(call) : launch<double>(call);
    if (cudaError_t error = cudaGetLastError())
        return tn_kernel_fail(call, TN_ERROR_DEVICE, "%s", cudaGetErrorString(error));
    return TN_KERNEL_DONE;
}
