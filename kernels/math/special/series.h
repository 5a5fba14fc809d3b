/* What the special functions share. Each is one formula in double, which serves every dtype and device. They branch
   and loop, so unlike the pointwise formulas they are not vectorised, and every loop in them has a bound. */
#ifndef KERNELS_MATH_SPECIAL_SERIES_H
#define KERNELS_MATH_SPECIAL_SERIES_H

#include "math/formula.h"

/* Inlined at every use, they would take several times as long to compile for a GPU. */
#ifdef __CUDACC__
#define SPECIAL_FORMULA static __host__ __device__ __attribute__((noinline, unused))
#else
#define SPECIAL_FORMULA static inline __attribute__((unused))
#endif

#define SPECIAL_INFINITY ((double)INFINITY)
#define SPECIAL_NAN ((double)NAN)
/* A term below this share of a sum does not change it. */
#define SPECIAL_NEGLIGIBLE 0x1p-54

/* The sum of terms[k] T_k(t) by Clenshaw's recurrence, where t goes from -1 to 1 as u goes from `low` to `high`. */
FORMULA double chebyshev_series(const double *terms, int count, double u, double low, double high) {
    double twice = (u - (low + high) / 2) * (4 / (high - low)), last = 0, before = 0;
    for (int k = count - 1; k > 0; k--) {
        double next = twice * last + (terms[k] - before);
        before = last;
        last = next;
    }
    return twice / 2 * last + (terms[0] - before);
}

/* For a whole number. */
FORMULA bool whole_is_odd(double n) {
    return floor(n / 2) != n / 2;
}

#endif
