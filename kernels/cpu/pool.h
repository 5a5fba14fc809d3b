/* What the kernels of pooling share with their loops. An array is a number of images, each with its channels last; a
   contiguous one counts as images of one channel. */
#ifndef KERNELS_CPU_POOL_H
#define KERNELS_CPU_POOL_H

#include "cpu/loops.h"

/* ---- Geometry ---- */

typedef struct window_divider {
    int64_t divisor;
} window_divider;

static inline window_divider divider(int64_t divisor) {
    return (window_divider){divisor};
}

static inline int64_t window_divide(int64_t number, window_divider by) {
    return by.divisor == 1 ? number : number / by.divisor;
}

#define WINDOW_FUNCTION static ALWAYS_INLINE
#include "math/window.inc"

typedef struct pool_geometry {
    window_axis axes[WINDOW_AXES];
    int64_t images, channels;
    int64_t input_plane, output_plane; /* the pixels of an image */
} pool_geometry;

/* For any pooling primitive. In a backward pass, the arrays are the gradients. `dilation` may be NULL. */
pool_geometry pool_geometry_of(const tn_kernel_call *call, const tn_array *input, const tn_array *output,
                               const tn_dims *dilation);

tn_kernel_result cpu_avg_pool(const tn_kernel_call *call);
tn_kernel_result cpu_avg_pool_backward(const tn_kernel_call *call);

/* ---- Loops ---- */

/* The taps of a window that lie within an image, as positions in its plane. */
typedef struct pool_window {
    int64_t first, columns;
} pool_window;

/* The maximum of each of `count` neighbouring windows of one row, in each channel. */
typedef struct pool_maxima {
    void *out;
    int64_t *indices;
    const void *image;
    const pool_window *windows;
    int64_t count, channels;
    int64_t slices, rows, steps[WINDOW_AXES]; /* the windows have these in common */
    int64_t input_plane, output_plane;        /* the steps between channels; 0 if channels are last */
} pool_maxima;

/* `length` neighbouring results. Each sums `taps` terms, and starts one element after the one before it. */
typedef struct pool_run {
    int64_t first, length, taps, divisor;
} pool_run;

/* Some neighbouring rows, in each of some slices. */
typedef struct pool_rows {
    const void *first;
    int64_t slices, rows, slice_stride, length;
} pool_rows;

/* The runs that make a row of results. Terms are `channels` apart. */
typedef struct pool_runs {
    pool_run *at;
    int64_t count, channels;
} pool_runs;

typedef struct pool_loops {
    void (*maxima)(const pool_maxima *job);
    void (*add_rows)(void *out, const pool_rows *rows);
    /* Each result is divided by its run's divisor times this one. */
    void (*add_runs)(void *out, const void *row, const pool_runs *runs, int64_t divisor);
} pool_loops;

typedef struct pool_table {
    pool_loops integers, floats, doubles;
} pool_table;

CPU_ISA_TABLE(pool_table, cpu_pool_table)

/* For int64, float32 or float64. */
static inline const pool_loops *pool_loops_for(tn_dtype dtype) {
    const pool_table *table = cpu_pool_table();
    return dtype == TN_FLOAT32 ? &table->floats : dtype == TN_FLOAT64 ? &table->doubles : &table->integers;
}

#endif
