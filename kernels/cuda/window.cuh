/* The formulas of windows, as the device computes them. */
#ifndef KERNELS_CUDA_WINDOW_CUH
#define KERNELS_CUDA_WINDOW_CUH

#include "cuda/indexer.cuh"

namespace tensor_cuda {

using window_divider = Divider;

static DEVICE int64_t window_divide(int64_t number, Divider by) {
    return by.divide(number);
}

#define WINDOW_FUNCTION static DEVICE __attribute__((unused))
#include "math/window.inc"

} // namespace tensor_cuda

#endif
