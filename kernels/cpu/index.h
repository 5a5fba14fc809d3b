/* What the files of indexing kernels share. */
#ifndef KERNELS_CPU_INDEX_H
#define KERNELS_CPU_INDEX_H

#include "cpu/walk.h"
#include "math/scatter.h"

/* The elements in a tile of a gather or a scatter. */
#define INDEX_TILE 4096
/* Neighbours that share an index are moved as a row if there are this many. */
#define SHORTEST_ROW 8

static inline bool index_fits(int64_t index, int64_t size) {
    return (uint64_t)index < (uint64_t)size;
}

tn_kernel_result report_bad_index(const char *op, int64_t index, int64_t size);
/* Whether all of an int64 array is in [0, size). If not, it records an error about one that is not. */
bool indices_fit(const tn_kernel_call *call, const tn_array *index, int64_t size);

/* Fills the call's contiguous result with the slices of argument 0 that a contiguous `index` names. */
tn_kernel_result select_along(const tn_kernel_call *call, int dim, const tn_array *index);

static inline cpu_patch patch_row_at(const cpu_patch *patch, int64_t row) {
    return (cpu_patch){patch->data + row * patch->row_stride, patch->columns, 1, patch->column_stride, 0, patch->dtype};
}

static inline int64_t index_in_row(const cpu_patch *row, int64_t column) {
    return *(const int64_t *)(row->data + column * row->column_stride);
}

static inline bool is_one_index(const cpu_patch *row) {
    return row->column_stride == 0 && row->columns >= SHORTEST_ROW;
}

/* Where each column has a lane and indices of its own, every element is in another cache line. The lanes of a narrow
   band stay in the cache from row to row. */
static inline void keep_lanes_cached(cpu_walk *walk, int lanes, int indices) {
    const tn_loop *loop = &walk->loop;
    if (loop->strides[0][lanes] != 0 && loop->strides[0][indices] != 0 && loop->strides[1][lanes] == 0)
        walk_in_bands(walk, 256, INDEX_TILE);
}

/* If a short row of indices all name places in one lane, the next rows are likely to visit the lanes after it, in an
   order that the chip cannot foresee. */
static ALWAYS_INLINE void prefetch_lanes(const cpu_patch *lanes, const cpu_patch *indices, int64_t step, int64_t size) {
    int64_t bytes = step * size, index_bytes = indices->columns * indices->column_stride;
    if (lanes->column_stride == 0 && larger(bytes, index_bytes) <= CPU_TILE_BYTES && bytes <= 2 * index_bytes) {
        prefetch_ahead(lanes->data, bytes, CPU_TILE_BYTES);
        prefetch_ahead(indices->data, index_bytes, CPU_TILE_BYTES);
    }
}

/* The arguments of _scatter, with indices that have been checked. */
typedef struct scatter_job {
    tn_array self, index, source;
    int dim;
    scatter_rule rule;
} scatter_job;

/* Combines `count` terms into as many totals, both of the loops' compute type. */
void combine_values(const cpu_loops *loops, scatter_rule rule, void *totals, const void *terms, int64_t count);

/* Reduces in the compute type, and rounds each element of `self` once. */
tn_kernel_result scatter_by_groups(const tn_kernel_call *call, const scatter_job *job);

tn_kernel_result cpu_nonzero(const tn_kernel_call *call);

#endif
