/* What the Fourier transforms of every device share. */
#ifndef KERNELS_MATH_FFT_H
#define KERNELS_MATH_FFT_H

#include <math.h>
#include <stdint.h>

typedef enum fft_kind { FFT_FORWARD, FFT_BACKWARD, FFT_FROM_REAL, FFT_TO_REAL } fft_kind;

/* The factor that a primitive's `normalization` asks for. */
static inline double fft_scale(int64_t normalization, int64_t points) {
    return normalization == 0 ? 1 : 1 / (normalization == 1 ? sqrt((double)points) : (double)points);
}

#endif
