/* What the two kernels share. */
#ifndef SOFT_CLIP_H
#define SOFT_CLIP_H

#include <tensor/backend.h>

enum { ARG_SELF, ARG_LIMIT };

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__
extern "C"
#else
#define ON_BOTH
#endif
    tn_kernel_result
    soft_clip_cuda(const tn_kernel_call *call);

/* Close to x near 0, and never past the limit. */
ON_BOTH static inline double soft_clip(double x, double limit) {
    return x * limit / (limit + (x < 0 ? -x : x));
}

#endif
