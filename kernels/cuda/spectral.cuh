/* What the kernels of QR, singular values and eigenvalues share. */
#ifndef KERNELS_CUDA_SPECTRAL_CUH
#define KERNELS_CUDA_SPECTRAL_CUH

#include "cuda/element.cuh"
#include "cuda/families.h"
#include "cuda/solver.h"

namespace tensor_cuda {

/* Our own kernels compute in this type whatever the dtype. They move little data, and so are compiled only once. */
using Number = tn_complex128;

static DEVICE Number conjugate_if(bool wanted, Number z) {
    return {z.real, wanted ? -z.imag : z.imag};
}

/* Item `index` of a dense batch, where each has `elements` elements. */
inline void *nth_item(void *data, tn_dtype dtype, int64_t index, int64_t elements) {
    return static_cast<char *>(data) + index * elements * static_cast<int64_t>(tn_dtype_size(dtype));
}

inline void *nth_item(const tn_array *array, int64_t index, int64_t elements) {
    return nth_item(array->data, array->dtype, index, elements);
}

inline void *scratch_of(const tn_kernel_call *call, tn_dtype dtype, int64_t elements) {
    return scratch<char>(call, std::max<int64_t>(elements, 1) * static_cast<int64_t>(tn_dtype_size(dtype)));
}

/* What a routine of the 64-bit interface asks for, and then gets. One serves a whole batch, whose calls are in order.
 */
struct Workspaces {
    size_t device_bytes = 0, host_bytes = 0;
    void *device = nullptr, *host = nullptr;

    /* False means that an error has been recorded. */
    bool allocate(const tn_kernel_call *call, const Solver &solver) {
        device = tn_kernel_scratch(call, std::max<size_t>(device_bytes, 1));
        host = device ? solver.host_workspace(host_bytes) : nullptr;
        return host != nullptr;
    }
};

} // namespace tensor_cuda

#endif
