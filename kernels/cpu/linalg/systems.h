/* What the kernels that factor and solve share: blocks for BLAS, and groups of small matrices. */
#ifndef KERNELS_CPU_LINALG_SYSTEMS_H
#define KERNELS_CPU_LINALG_SYSTEMS_H

#include "cpu/linalg/lapack.h"
#include "cpu/linalg/small.h"

/* ---- Blocks. These are for the inside of for_each_matrix, and no size is 0. ---- */

/* A part of a column-major matrix, or the transpose of one. */
typedef struct block {
    char *data;
    int leading;
    tn_dtype dtype;
    bool transposed;
} block;

static inline block block_at(block whole, int64_t row, int64_t column) {
    int64_t offset = whole.transposed ? column + row * whole.leading : row + column * whole.leading;
    whole.data += offset * element_size(whole.dtype);
    return whole;
}

/* Matrix `index` of a result. */
static inline block result_block(const tn_array *result, int64_t index) {
    int64_t rows = rows_of(result);
    return (block){item_at(result, index, rows * columns_of(result)), (int)rows, result->dtype, false};
}

typedef struct triangle {
    block elements;
    bool upper, unit;
} triangle;

/* c -= a b, where c is not transposed. */
void subtract_product(block c, block a, block b, int rows, int columns, int depth);
/* b becomes a^-1 b, or b a^-1. It is not transposed. */
void divide_left(triangle a, block b, int rows, int columns);
void divide_right(triangle a, block b, int rows, int columns);

/* The real part of an element. */
double real_part_at(block matrix, int64_t row, int64_t column);
/* Writes zeros above the diagonal of a square, or below it. */
void clear_triangle(block square, int64_t order, bool above);

/* ---- Groups ---- */

/* The loops for a batch with these matrices, or NULL if LAPACK serves it better. */
const small_loops *small_loops_for(const tn_array *matrices, int64_t count);

/* The matrices from `first` on, one for each lane. */
typedef struct matrix_group {
    const small_loops *loops;
    int64_t first, count;
    const tn_kernel_call *call;
} matrix_group;

/* Those of `array` that serve the group's, where the batch is that of the call's first result. */
lane_matrices lanes_of(const matrix_group *group, const tn_array *array);

typedef void (*group_function)(const matrix_group *group);
tn_kernel_result for_each_group(const tn_kernel_call *call, const small_loops *loops, group_function function);

#endif
