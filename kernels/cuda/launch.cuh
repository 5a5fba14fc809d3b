/* The one way to start a kernel and to declare dynamic shared memory. The emulator supplies both in its own way. */
#ifndef KERNELS_CUDA_LAUNCH_CUH
#define KERNELS_CUDA_LAUNCH_CUH

#ifdef TN_CUDA_EMULATOR
#include <emulator/device.h>
#else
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
#endif

#endif
