/* Cuts a loop over several arrays into tiles, each a patch of every array. */
#ifndef KERNELS_CPU_WALK_H
#define KERNELS_CPU_WALK_H

#include "cpu/loops.h"

#define CPU_WALK_OPERANDS TN_LOOP_MAX_OPERANDS

typedef struct cpu_walk {
    tn_loop loop; /* with two dimensions at least: the columns and the rows of a tile */
    tn_dtype dtypes[CPU_WALK_OPERANDS];
    int64_t columns, rows; /* of a whole tile */
    int64_t tiles;
    int turn_of_rows; /* tiles step through the dimensions in order, but for the rows, which swap with this one */
    bool transposes;  /* an input lies along the rows, where the first operand lies along the columns */
    bool streams;     /* the first operand is too large for the cache, and is written without being read */
} cpu_walk;

typedef struct cpu_cursor {
    cpu_patch patches[CPU_WALK_OPERANDS];
    int64_t at[TN_MAX_DIMS];
} cpu_cursor;

/* Plans tiles of at most `capacity` elements over operands[0], which is written and is not empty. */
void walk_plan(cpu_walk *walk, const tn_array *const *operands, int count, int64_t capacity);
/* Replans tiles that are wider than `columns`, to go down one band of that width after another. */
void walk_in_bands(cpu_walk *walk, int64_t columns, int64_t capacity);
void walk_seek(const cpu_walk *walk, cpu_cursor *cursor, int64_t tile);
void walk_advance(const cpu_walk *walk, cpu_cursor *cursor);

/* Whether a buffer that was filled from `held` also serves `wanted`, as it does for a number or a broadcast row. */
static inline bool still_holds(const cpu_patch *held, const cpu_patch *wanted) {
    return held->data == wanted->data && held->columns == wanted->columns && held->rows >= wanted->rows;
}

/* Whether the elements lie in row-major order. This is tn_array_is_contiguous, inline for the sake of small ops. */
static inline bool is_flat(const tn_array *array) {
    int64_t expected = 1;
    for (int d = array->ndim - 1; d >= 0; d--) {
        if (array->strides[d] != expected && array->shape[d] != 1)
            return false;
        expected *= array->shape[d];
    }
    return true;
}

#endif
