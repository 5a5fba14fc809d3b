/* The loops that factor and solve small real matrices, one matrix in each lane of a vector. */
#ifndef KERNELS_CPU_LINALG_SMALL_H
#define KERNELS_CPU_LINALG_SMALL_H

#include "cpu/loops.h"

/* Two matrices of this order, in 64-byte vectors, fill the L1 cache. */
enum { SMALL_ORDER = 16, MOST_LANES = 16 };

/* One matrix for each lane. A lane that is not needed repeats another's, so it computes and stores the same values. */
typedef struct lane_matrices {
    void *at[MOST_LANES];
    int64_t down, across; /* the strides from row to row and from column to column, in elements */
} lane_matrices;

/* Each of `info` and `pivots` has an item for each lane. */
typedef struct small_loops {
    int64_t lanes;
    /* It reads the lower triangle, and writes zeros above the diagonal. */
    void (*cholesky)(const lane_matrices *factor, const lane_matrices *a, int64_t order, int32_t *info);
    void (*lu)(const lane_matrices *lu, const lane_matrices *a, int64_t rows, int64_t columns, bool pivot,
               int32_t (*pivots)[SMALL_ORDER], int32_t *info);
    /* For a lower-triangular `a`. Any number of columns will do. */
    void (*substitute)(const lane_matrices *x, const lane_matrices *a, const lane_matrices *b, int64_t order,
                       int64_t columns, bool unit);
} small_loops;

CPU_ISA_TABLE(small_loops, small_float_loops)
CPU_ISA_TABLE(small_loops, small_double_loops)

#endif
