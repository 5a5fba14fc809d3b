/* What the kernels of QR, singular values and eigenvalues share: workspaces, and the screening of input. */
#ifndef KERNELS_CPU_LINALG_SPECTRAL_H
#define KERNELS_CPU_LINALG_SPECTRAL_H

#include "cpu/linalg/lapack.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* The `info` of a matrix that was kept from LAPACK. */
enum { INFO_NOT_FINITE = -1 };

/* Sets a matrix's item of result `last`, which is the info. After a failure, its earlier results are zeros. */
static inline void set_info(const tn_array *results, int last, int64_t index, int info) {
    ((int32_t *)results[last].data)[index] = info;
    for (int i = 0; info != 0 && i < last; i++) {
        int64_t elements = results[i].numel / results[last].numel;
        if (elements > 0)
            memset(item_at(&results[i], index, elements), 0, (size_t)(elements * element_size(results[i].dtype)));
    }
}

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

/* Where a routine works on a column-major matrix: at its home, or in a part of the workspace. */
typedef struct working_matrix {
    int rows, columns, leading;
    tn_dtype dtype;
    bool moved;
    size_t offset;
} working_matrix;

static inline working_matrix at_home(int64_t rows, int64_t columns, tn_dtype dtype) {
    return (working_matrix){(int)rows, (int)columns, (int)larger(rows, 1), dtype, false, 0};
}

/* Moves a matrix to the workspace if it `must` go, or if its columns are a multiple of 1 KB apart. A row then falls in
   a few sets of the cache, and LAPACK walks along rows: a cache line between columns saves a quarter of an SVD. */
static inline void move_if_needed(working_matrix *matrix, size_t *bytes, bool must) {
    int64_t size = element_size(matrix->dtype), padded = matrix->rows + CACHE_LINE / size;
    bool crowded = matrix->rows * size % 1024 == 0 && matrix->columns >= 64 && padded * matrix->columns <= INT_MAX;
    if (matrix->rows == 0 || matrix->columns == 0 || !(must || crowded))
        return;
    matrix->moved = true;
    matrix->leading = crowded ? (int)padded : matrix->rows;
    matrix->offset = add_part(bytes, (int64_t)matrix->leading * matrix->columns, matrix->dtype);
}

static inline void *place_of(const working_matrix *matrix, char *space, void *home) {
    return matrix->moved ? space + matrix->offset : home;
}

static inline void copy_columns(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t bytes,
                                int64_t columns) {
    for (int64_t column = 0; column < columns; column++)
        memcpy((char *)to + column * to_step, (const char *)from + column * from_step, (size_t)bytes);
}

/* The matrix's place, filled from its home. */
static inline void *fetched(const working_matrix *matrix, char *space, void *home) {
    int64_t size = element_size(matrix->dtype), bytes = matrix->rows * size;
    if (matrix->moved)
        copy_columns(space + matrix->offset, matrix->leading * size, home, bytes, bytes, matrix->columns);
    return place_of(matrix, space, home);
}

static inline void send_home(const working_matrix *matrix, const char *space, void *home) {
    int64_t size = element_size(matrix->dtype), bytes = matrix->rows * size;
    if (matrix->moved)
        copy_columns(home, bytes, space + matrix->offset, matrix->leading * size, bytes, matrix->columns);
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

typedef struct syevd_workspace {
    char *work, *iwork;
    int lwork, liwork;
} syevd_workspace;

/* In symmetric.c. Does what syevd does with vectors and the lower triangle, but faster; or gives false. */
bool diagonalize_symmetric(const working_matrix *matrix, void *data, void *values, syevd_workspace space, int *info);

#endif
