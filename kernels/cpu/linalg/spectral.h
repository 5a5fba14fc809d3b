/* What the kernels of QR, singular values and eigenvalues share: workspaces, and the screening of input. */
#ifndef KERNELS_CPU_LINALG_SPECTRAL_H
#define KERNELS_CPU_LINALG_SPECTRAL_H

#include "cpu/linalg/lapack.h"

#include <math.h>

/* The `info` of a matrix that was kept from LAPACK. */
enum { INFO_NOT_FINITE = -1 };

/* The most reflectors that LAPACK applies at once. */
enum { LARGEST_BLOCK = 64 };

/* An iterative method takes about this many times the multiplications of a product of the same size. */
#define ITERATION_COST 8.0

/* Adds a part to a workspace of `*bytes`, and gives its offset. */
static inline size_t add_part(size_t *bytes, int64_t count, tn_dtype dtype) {
    size_t offset = *bytes;
    *bytes += (size_t)round_up(count * element_size(dtype), CACHE_LINE);
    return offset;
}

/* Ends a workspace with a spare column, for the reason that column_major_copy gives. */
static inline size_t with_spare_column(size_t bytes, const tn_array *matrices) {
    add_part(&bytes, larger(rows_of(matrices), columns_of(matrices)), matrices->dtype);
    return bytes;
}

/* LAPACK works out a workspace's size in 32 bits, so one of about this size must fit before it is asked. If it does
   not, this records an error. */
static inline bool workspace_fits(const tn_kernel_call *call, double elements) {
    return workspace_elements(call, &elements, TN_FLOAT64) > 0;
}

static inline bool is_complex_dtype(tn_dtype dtype) {
    return part_dtype(dtype) != dtype;
}

/* The drivers scale a matrix by its largest magnitude, which can overflow even if both parts are finite. */
static inline bool all_magnitudes_finite(const void *data, tn_dtype dtype, int64_t count) {
    if (!is_complex_dtype(dtype))
        return all_finite(data, dtype, count);
    const tn_complex64 *narrow = data;
    const tn_complex128 *wide = data;
    for (int64_t i = 0; i < count; i++) {
        bool finite = dtype == TN_COMPLEX64 ? isfinite(fabsf(narrow[i].real) + fabsf(narrow[i].imag)) ||
                                                  isfinite(hypotf(narrow[i].real, narrow[i].imag))
                                            : isfinite(fabs(wide[i].real) + fabs(wide[i].imag)) ||
                                                  isfinite(hypot(wide[i].real, wide[i].imag));
        if (!finite)
            return false;
    }
    return true;
}

#endif
