/* What the Fourier kernels ask of cuFFT. */
#ifndef KERNELS_CUDA_FFT_H
#define KERNELS_CUDA_FFT_H

#include "cuda/device.h"
#include "math/fft.h"

#include <array>

namespace tensor_cuda {

constexpr int max_fft_rank = 3;

/* Transforms over the last dimensions of a contiguous array. */
struct FftBatch {
    fft_kind kind;
    bool is_double;
    int rank;
    std::array<long long, max_fft_rank> lengths; /* of the signal */
    long long count;
};

/* Queues them, with no scaling. Both arrays are aligned to a complex number, and a complex transform may be in place.
   FFT_TO_REAL overwrites its input, which must be Hermitian. */
bool run_cufft(const tn_kernel_call *call, const FftBatch &batch, void *to, void *from);

} // namespace tensor_cuda

#endif
