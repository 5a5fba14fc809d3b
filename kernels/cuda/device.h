/* The host's side of a GPU: what is known of each device, errors, and how a kernel is registered and launched. */
#ifndef KERNELS_CUDA_DEVICE_H
#define KERNELS_CUDA_DEVICE_H

#include "cuda/launch.cuh"

#include <algorithm>
#include <initializer_list>
#include <tensor/backend.h>
#include <type_traits>

namespace tensor_cuda {

constexpr int max_devices = 16;
constexpr int warp_threads = 32;
constexpr int block_threads = 256; /* unless a kernel says otherwise */

/* ---- Devices and errors ---- */

/* Finds the devices, or records what the machine lacks. Nothing else here may be called before it succeeds. */
tn_status open_devices(int *count);
const char *device_name(int device);
int multiprocessor_count(int device);

/* Makes the device current on this thread. It fails in a forked child. */
tn_status enter_device(int device);
/* The same for clean-up, which records no error. */
bool try_enter_device(int device);

/* Records a runtime error as ours, in a message that starts with `what`. */
tn_status check(cudaError_t error, const char *what);
/* Keeps an error that has been dealt with from showing up in the program's own cudaGetLastError. */
void dismiss(cudaError_t error);

/* ---- Bad indices ---- */

/* Stands for an op's name on the device. indexed_op gives one for any name. */
enum class IndexedOp : int { cross_entropy };
IndexedOp indexed_op(const char *name);

/* The first bad index since the last report. It lies in pinned memory that the device writes directly. */
struct BadIndex {
    enum : int { none, claimed, written };
    int state;
    IndexedOp op;
    int64_t index, size;
};

/* NULL means that an error has been recorded. */
BadIndex *bad_index_flag(int device);
tn_status report_bad_index(int device);

/* ---- Kernels ---- */

struct NamedKernel {
    const char *op;
    tn_kernel kernel;
};

/* Each will run with its call's device current. Of two for one op, the later is tried first. */
tn_status register_kernels(std::initializer_list<NamedKernel> kernels);

inline cudaStream_t stream_of(const tn_kernel_call *call) {
    return static_cast<cudaStream_t>(call->stream);
}

template <class T>
T *scratch(const tn_kernel_call *call, int64_t count) {
    return static_cast<T *>(tn_kernel_scratch(call, static_cast<size_t>(count) * sizeof(T)));
}

inline bool is_on(tn_setting setting) {
    return tn_get_setting(setting) != 0;
}

/* Queues a kernel on the call's stream, in a one-dimensional grid. No blocks means no work. An EarlyStart
   parameter is filled in here, and is not among `args`. */
template <class... P, class... A>
tn_kernel_result launch(const tn_kernel_call *call, void (*kernel)(P...), int64_t blocks, int threads,
                        const A &...args) {
    if (blocks == 0)
        return TN_KERNEL_DONE;
    if (blocks > INT32_MAX)
        return tn_kernel_fail(call, TN_ERROR_UNSUPPORTED, "the work does not fit in one CUDA grid");
    dim3 grid(static_cast<unsigned>(blocks)), block(static_cast<unsigned>(threads));
    cudaError_t error;
    if constexpr ((std::is_same_v<P, EarlyStart> || ...))
        error = launch_kernel_early(kernel, call->device.index, grid, block, stream_of(call), args...);
    else
        error = launch_kernel(kernel, grid, block, 0, stream_of(call), args...);
    return error == cudaSuccess || check(error, call->op) == TN_OK ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

/* ---- Arithmetic on sizes ---- */

inline __host__ __device__ int64_t divide_up(int64_t count, int64_t divisor) {
    return (count + divisor - 1) / divisor;
}

/* The least power of two that is at least `count`, but no more than `limit`, which is one too. */
inline int power_of_two_above(int64_t count, int limit) {
    int power = 1;
    while (power < count && power < limit)
        power *= 2;
    return power;
}

inline __host__ __device__ bool is_aligned(const void *address, size_t bytes) {
    return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

/* The largest power of two, up to `limit`, that divides the address. */
inline uint32_t alignment_of(const void *address, uint32_t limit) {
    uintptr_t bits = reinterpret_cast<uintptr_t>(address) | limit;
    return static_cast<uint32_t>(bits & (~bits + 1));
}

inline int64_t element_bytes(const tn_array *array) {
    return static_cast<int64_t>(tn_dtype_size(array->dtype));
}

/* An array seen as [outer, length, inner] around one dimension. */
struct Around {
    int64_t outer, length, inner;
};

inline Around around(const tn_array *array, int64_t dim) {
    Around sizes = {1, 1, 1};
    for (int d = 0; d < array->ndim; d++)
        (d < dim ? sizes.outer : d == dim ? sizes.length : sizes.inner) *= array->shape[d];
    return sizes;
}

} // namespace tensor_cuda

#endif
