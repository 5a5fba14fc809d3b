/* Applying factors to right-hand sides: triangular solves, and exchanges of rows. */
#include "cpu/linalg/systems.h"

#include <limits.h>
#include <string.h>

/* ---- Triangular solves ---- */

/* With more right-hand sides than this, BLAS fills its vectors from one matrix. */
#define MOST_LANE_COLUMNS 32
#define STRIPS 6
#define NARROWEST_STRIP 32

/* With its rows and columns in the opposite order, an upper triangle is a lower one. */
static void reverse_rows(lane_matrices *matrices, const matrix_group *group, bool columns_too) {
    const tn_array *x = group->call->results;
    int64_t last = (rows_of(x) - 1) * (matrices->down + (columns_too ? matrices->across : 0));
    for (int64_t lane = 0; lane < group->loops->lanes; lane++)
        matrices->at[lane] = (char *)matrices->at[lane] + last * element_size(x->dtype);
    matrices->down = -matrices->down;
    matrices->across = columns_too ? -matrices->across : matrices->across;
}

static void substitute_in_lanes(const matrix_group *group) {
    const tn_kernel_arg *args = group->call->args;
    const tn_array *result = group->call->results;
    lane_matrices a = lanes_of(group, args[0].array), b = lanes_of(group, args[1].array), x = lanes_of(group, result);
    if (args[2].integer) {
        reverse_rows(&a, group, true);
        reverse_rows(&b, group, false);
        reverse_rows(&x, group, false);
    }
    group->loops->substitute(&x, &a, &b, rows_of(result), columns_of(result), args[3].integer);
}

typedef struct blas_job {
    const tn_kernel_call *call;
    int64_t columns; /* of each call */
} blas_job;

/* The rows at the top that are zero in every one of these columns. */
static int leading_zero_rows(block x, int rows, int columns) {
    int64_t size = element_size(x.dtype), bytes = rows * size;
    for (int j = 0; j < columns && bytes > 0; j++) {
        const char *column = block_at(x, 0, j).data;
        int64_t zeros = 0;
        while (zeros < bytes && memcmp(column + zeros, &(uint32_t){0}, sizeof(uint32_t)) == 0)
            zeros += sizeof(uint32_t);
        bytes = zeros;
    }
    return (int)(bytes / size);
}

/* Under a lower triangle, zeros at the top of a right-hand side stay zeros. Where that is an identity, on the way to an
   inverse, taking it in strips saves more than half of the work. */
static void divide_in_strips(triangle a, block x, int order, int columns) {
    int width = (int)divide_up(columns, STRIPS);
    if (a.upper || width < NARROWEST_STRIP || leading_zero_rows(block_at(x, 0, columns - 1), order, 1) < order / 2) {
        divide_left(a, x, order, columns);
        return;
    }
    for (int64_t first = 0; first < columns; first += width) {
        int count = (int)smaller(width, columns - first), top = leading_zero_rows(block_at(x, 0, first), order, count);
        if (top < order)
            divide_left((triangle){block_at(a.elements, top, top), .unit = a.unit}, block_at(x, top, first),
                        order - top, count);
    }
}

static void substitute_by_blas(int64_t index, void *workspace, void *data) {
    (void)workspace;
    const blas_job *job = data;
    const tn_kernel_arg *args = job->call->args;
    const tn_array *a = args[0].array, *x = job->call->results;
    int64_t order = rows_of(a), down = a->strides[a->ndim - 2], across = a->strides[a->ndim - 1];
    block elements = {broadcast_item(a, 2, x, index), order == 1 ? 1 : (int)larger(down, across), a->dtype, down != 1};
    divide_in_strips((triangle){elements, args[2].integer, args[3].integer}, result_block(x, index), (int)order,
                     (int)job->columns);
}

static tn_kernel_result substitute(const tn_kernel_call *call) {
    const tn_array *a = call->args[0].array, *x = call->results;
    int64_t count = matrix_count(x), order = rows_of(x);
    blas_job job = {call, columns_of(x)};
    if (matrix_count(a) == 1 && x->numel <= INT_MAX) { /* then the batch is just more columns */
        job.columns *= count;
        count = 1;
    }
    const small_loops *loops = job.columns <= MOST_LANE_COLUMNS ? small_loops_for(a, count) : NULL;
    if (loops)
        return for_each_group(call, loops, substitute_in_lanes);
    if (!fits_lapack(call, order, larger(order, job.columns)))
        return TN_KERNEL_FAILED;
    cpu_copy(x, call->args[1].array);
    return for_each_matrix(call, count, (double)(order * order) * (double)job.columns / 2, 0, substitute_by_blas, &job);
}

/* ---- Exchanges ---- */

/* So many columns are gathered together, so that a row-major source is read by cache lines. More would evict each
   other when their length is a power of two. */
#define GATHERED_COLUMNS 8

typedef struct exchange_job {
    const tn_kernel_call *call;
    int64_t *sources; /* for each part and row, the offset of the row that it takes */
    int64_t bands;    /* of columns, in a matrix */
} exchange_job;

static void find_sources(int64_t *sources, const tn_kernel_call *call, int64_t matrix) {
    const tn_array *b = call->args[0].array, *all_pivots = call->args[1].array;
    const int32_t *pivots = (const int32_t *)broadcast_item(all_pivots, 1, call->results, matrix);
    int64_t steps = all_pivots->shape[all_pivots->ndim - 1];
    fill_steps(sources, rows_of(b), b->strides[b->ndim - 2]);
    for (int64_t step = 0; step < steps; step++) {
        int64_t row = call->args[2].integer ? steps - 1 - step : step, leaving = sources[row];
        sources[row] = sources[pivots[row] - 1];
        sources[pivots[row] - 1] = leaving;
    }
}

/* `size` is a constant. */
static ALWAYS_INLINE void gather_band(char *to, const char *from, const int64_t *sources, int64_t rows, int64_t columns,
                                      int64_t across, int64_t size) {
    for (int64_t i = 0; i < rows; i++) {
        const char *row = from + sources[i] * size;
        UNROLLED for (int64_t j = 0; j < GATHERED_COLUMNS; j++) {
            if (j < columns)
                memcpy(to + (i + j * rows) * size, row + j * across * size, (size_t)size);
        }
    }
}

static void exchange_bands(int64_t part, int64_t begin, int64_t end, void *data) {
    const exchange_job *job = data;
    const tn_array *b = job->call->args[0].array, *result = job->call->results;
    int64_t rows = rows_of(b), columns = columns_of(b), across = b->strides[b->ndim - 1], size = element_size(b->dtype);
    int64_t *sources = job->sources + part * round_up(rows, CACHE_LINE);
    for (int64_t band = begin; band < end; band++) {
        int64_t matrix = band / job->bands, first = band % job->bands * GATHERED_COLUMNS;
        if (band == begin || first == 0)
            find_sources(sources, job->call, matrix);
        char *to = item_at(result, matrix * columns + first, rows);
        const char *from = broadcast_item(b, 2, result, matrix) + first * across * size;
        if (size == 4)
            gather_band(to, from, sources, rows, columns - first, across, 4);
        else if (size == 8)
            gather_band(to, from, sources, rows, columns - first, across, 8);
        else
            gather_band(to, from, sources, rows, columns - first, across, 16);
    }
}

static tn_kernel_result exchange_rows(const tn_kernel_call *call) {
    const tn_array *pivots = call->args[1].array, *result = call->results;
    int64_t rows = rows_of(result);
    for (int64_t i = 0; i < pivots->numel; i++) {
        int32_t pivot = ((const int32_t *)pivots->data)[i];
        if (pivot < 1 || pivot > rows)
            return tn_kernel_fail(call, TN_ERROR_INDEX, "pivot %d is out of range; expected 1 to %lld", (int)pivot,
                                  (long long)rows);
    }
    exchange_job job = {call, NULL, divide_up(columns_of(result), GATHERED_COLUMNS)};
    int64_t bands = matrix_count(result) * job.bands, parts = cpu_part_count(bands, grain_for(rows * GATHERED_COLUMNS));
    job.sources = tn_kernel_scratch(call, (size_t)(parts * round_up(rows, CACHE_LINE)) * sizeof *job.sources);
    if (!job.sources)
        return TN_KERNEL_FAILED;
    cpu_run_parts(parts, bands, exchange_bands, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_substitute_kernels[] = {
    {"_solve_triangular", substitute, NULL}, {"_exchange_rows", exchange_rows, NULL}, {0}};
