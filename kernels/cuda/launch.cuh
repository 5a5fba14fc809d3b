/* The one way to start a kernel and to declare dynamic shared memory. The emulator supplies both in its own way. */
#ifndef KERNELS_CUDA_LAUNCH_CUH
#define KERNELS_CUDA_LAUNCH_CUH

/* From sm_90 on, a kernel can be set up while the one before it still runs, which hides most of the gap between two
   short ones. A kernel asks for that by taking this as its first parameter, and calls await_predecessor with it before
   it touches memory. */
struct EarlyStart {
    int allowed;
};

#ifdef TN_CUDA_EMULATOR
#include <emulator/device.h>

inline void await_predecessor(EarlyStart) {
}

template <class... P, class... A>
cudaError_t launch_kernel_early(void (*kernel)(EarlyStart, P...), int, dim3 grid, dim3 block, cudaStream_t stream,
                                A... args) {
    return launch_kernel(kernel, grid, block, 0, stream, EarlyStart{}, args...);
}
#else
#include <atomic>
#include <cstdint>
#include <cuda_runtime.h>

#define DYNAMIC_SHARED(type, name)                                                                                     \
    extern __shared__ __align__(16) unsigned char dynamic_shared_bytes[];                                              \
    type *name = reinterpret_cast<type *>(dynamic_shared_bytes)

/* The arguments are converted to the kernel's parameter types first, since the runtime copies their bytes. */
template <class... P, class... A>
cudaError_t launch_kernel(void (*kernel)(P...), dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
                          A... args) {
    auto launch_converted = [&](const P &...parameters) {
        void *addresses[] = {const_cast<P *>(&parameters)..., nullptr};
        return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, block, addresses, shared_bytes, stream);
    };
    return launch_converted(args...);
}

#ifdef __CUDACC__
/* The next kernel may start in turn, since it waits for all of this one in the same way. */
inline __device__ void await_predecessor([[maybe_unused]] EarlyStart start) {
#if __CUDA_ARCH__ >= 900
    if (start.allowed) {
        cudaGridDependencySynchronize();
        cudaTriggerProgrammaticLaunchCompletion();
    }
#endif
}
#endif

/* What counts is the code and not the chip: PTX for an older one runs on sm_90 too, but has no wait in it. */
inline bool can_start_early(const void *kernel, int device) {
    static std::atomic<uint32_t> asked, able;
    uint32_t bit = uint32_t{1} << device;
    if (!(asked & bit)) {
        cudaFuncAttributes attributes;
        if (cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess && attributes.ptxVersion >= 90)
            able |= bit;
        asked |= bit;
    }
    return able & bit;
}

template <class... P, class... A>
cudaError_t launch_kernel_early(void (*kernel)(EarlyStart, P...), int device, dim3 grid, dim3 block,
                                cudaStream_t stream, A... args) {
    EarlyStart start = {can_start_early(reinterpret_cast<const void *>(kernel), device)};
    cudaLaunchAttribute overlap = {};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {grid, block, 0, stream, &overlap, start.allowed ? 1u : 0u};
    return cudaLaunchKernelEx(&config, kernel, start, args...);
}
#endif

#endif
