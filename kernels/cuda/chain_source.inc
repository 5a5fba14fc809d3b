/* What the source of every chain starts with, after it has defined SCALAR and ARRAYS. Only NVRTC compiles this. */
#include "cuda/chain_loop.h"

#define DEVICE static __device__ __forceinline__

/* ---- The formulas, as element.cuh and pointwise_formulas.cuh give them to nvcc ---- */

#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#define FORMULA DEVICE
#define NAME(name) formula_##name
#define LIBRARY(function) ::function
#define math_abs ::fabs
#define math_copysign ::copysign
#define math_cos ::cos
#define math_erf ::erf
#define math_exp ::exp
#define math_expm1 ::expm1
#define math_floor ::floor
#define math_fmod ::fmod
#define math_log ::log
#define math_logb ::logb
#define math_nextafter ::nextafter
#define math_pow ::pow
#define math_rint ::rint
#define math_sin ::sin
#define math_sqrt ::sqrt
#define math_tanh ::tanh

#include "math/ordered.inc"

#include "math/real.inc"

#include "math/pointwise/reals.inc"

/* ---- Elements. cuda_fp16.h may not be installed where this runs. ---- */

struct Float16 {
    unsigned short bits;

    __device__ __forceinline__ explicit operator SCALAR() const {
#ifdef __CUDA_ARCH__
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
#else
        return tn_float16_to_float(bits);
#endif
    }
};

struct BFloat16 {
    unsigned short bits;

    __device__ __forceinline__ explicit operator SCALAR() const {
        return __uint_as_float(static_cast<unsigned>(bits) << 16);
    }
};

template <class T>
DEVICE void narrow(SCALAR value, T *element) {
    *element = static_cast<T>(value);
}

DEVICE void narrow(SCALAR value, Float16 *element) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(element->bits) : "f"(static_cast<float>(value)));
#else
    element->bits = tn_float16_from_float(static_cast<float>(value));
#endif
}

/* To the nearest, and ties to even. */
DEVICE void narrow(SCALAR value, BFloat16 *element) {
    unsigned bits = __float_as_uint(static_cast<float>(value));
    element->bits = static_cast<unsigned short>(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* The value as it would be after a trip through memory. */
template <class T>
DEVICE SCALAR rounded(SCALAR value) {
    T element;
    narrow(value, &element);
    return static_cast<SCALAR>(element);
}

/* ---- One thread's elements ---- */

template <class T, int WIDTH>
struct alignas(WIDTH * sizeof(T) < 16 ? WIDTH * sizeof(T) : 16) Pack {
    T at[WIDTH];
};

/* Gives false for a thread past the end. A division of 32 bits costs a fifth of one of 64. */
template <int WIDTH>
DEVICE bool locate(const ChainLoop &loop, long long *offsets) {
    long long rest = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
    if (rest >= loop.threads)
        return false;
    for (int d = 0; d < loop.ndim; d++) {
        long long outer = d + 1 == loop.ndim ? 0
                          : loop.threads <= 0xffffffff
                              ? static_cast<unsigned>(rest) / static_cast<unsigned>(loop.shape[d])
                              : rest / loop.shape[d];
        long long position = (rest - outer * loop.shape[d]) * (d == 0 ? WIDTH : 1);
#pragma unroll
        for (int k = 0; k < ARRAYS; k++)
            offsets[k] += position * loop.strides[d][k];
        rest = outer;
    }
    return true;
}

template <class T, int WIDTH>
DEVICE void load(const ChainLoop &loop, const long long *offsets, int array, SCALAR *values) {
    const T *first = static_cast<const T *>(loop.data[array]) + offsets[array];
    Pack<T, WIDTH> pack;
    if (WIDTH > 1 && loop.strides[0][array] == 0) {
        for (int i = 0; i < WIDTH; i++)
            pack.at[i] = *first;
    } else {
        pack = *reinterpret_cast<const Pack<T, WIDTH> *>(first);
    }
    for (int i = 0; i < WIDTH; i++)
        values[i] = static_cast<SCALAR>(pack.at[i]);
}

template <class T, int WIDTH>
DEVICE void store(const ChainLoop &loop, const long long *offsets, int array, const SCALAR *values) {
    Pack<T, WIDTH> pack;
    for (int i = 0; i < WIDTH; i++)
        narrow(values[i], &pack.at[i]);
    *reinterpret_cast<Pack<T, WIDTH> *>(static_cast<T *>(loop.data[array]) + offsets[array]) = pack;
}

/* The chain's own source defines this. */
template <int WIDTH>
DEVICE void run_links(const ChainLoop &loop, const long long *offsets);

template <int WIDTH>
DEVICE void run_thread(const ChainLoop &loop) {
    long long offsets[ARRAYS] = {};
    if (locate<WIDTH>(loop, offsets))
        run_links<WIDTH>(loop, offsets);
}

extern "C" __global__ void chain_of_elements(ChainLoop loop) {
    run_thread<1>(loop);
}

extern "C" __global__ void chain_of_packs(ChainLoop loop) {
    run_thread<chain_pack_width>(loop);
}
