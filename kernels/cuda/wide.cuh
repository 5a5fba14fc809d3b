/* Loads and stores for kernels that compute float32 in double precision. */
#ifndef KERNELS_CUDA_WIDE_CUH
#define KERNELS_CUDA_WIDE_CUH

#include "cuda/element.cuh"

namespace tensor_cuda {

/* As Elements::load and Elements::store, but with no call for float32. */
template <class C>
static DEVICE C load_wide(Elements elements, int64_t index) {
    if constexpr (std::is_same_v<C, double>)
        if (elements.dtype == TN_FLOAT32)
            return static_cast<const float *>(elements.data)[index];
    return elements.load<C>(index);
}

template <class C>
static DEVICE void store_wide(Elements elements, int64_t index, C value) {
    if constexpr (std::is_same_v<C, double>)
        if (elements.dtype == TN_FLOAT32) {
            static_cast<float *>(elements.data)[index] = static_cast<float>(value);
            return;
        }
    elements.store(index, value);
}

} // namespace tensor_cuda

#endif
