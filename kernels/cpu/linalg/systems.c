/* BLAS on blocks of a matrix, and batches of small matrices in groups. */
#include "cpu/linalg/systems.h"

#include <string.h>

/* ---- Blocks ---- */

typedef void gemm_routine(const char *transa, const char *transb, const int *m, const int *n, const int *k,
                          const void *alpha, const void *a, const int *lda, const void *b, const int *ldb,
                          const void *beta, void *c, const int *ldc, size_t, size_t);
typedef void trsm_routine(const char *side, const char *uplo, const char *transa, const char *diag, const int *m,
                          const int *n, const void *alpha, const void *a, const int *lda, void *b, const int *ldb,
                          size_t, size_t, size_t, size_t);
typedef void trsv_routine(const char *uplo, const char *trans, const char *diag, const int *n, const void *a,
                          const int *lda, void *x, const int *incx, size_t, size_t, size_t);
gemm_routine sgemm_, dgemm_, cgemm_, zgemm_;
trsm_routine strsm_, dtrsm_, ctrsm_, ztrsm_;
trsv_routine strsv_, dtrsv_, ctrsv_, ztrsv_;

/* 1 or -1, as a number of any of the four dtypes. */
static const void *unit_of(tn_dtype dtype, bool negative) {
    static const tn_complex64 singles[] = {{1, 0}, {-1, 0}};
    static const tn_complex128 doubles[] = {{1, 0}, {-1, 0}};
    return part_dtype(dtype) == TN_FLOAT32 ? (const void *)&singles[negative] : &doubles[negative];
}

static const char *transposition(block matrix) {
    return matrix.transposed ? "T" : "N";
}

void subtract_product(block c, block a, block b, int rows, int columns, int depth) {
    gemm_routine *gemm = BY_DTYPE(c.dtype, sgemm_, dgemm_, cgemm_, zgemm_);
    gemm(transposition(a), transposition(b), &rows, &columns, &depth, unit_of(c.dtype, true), a.data, &a.leading,
         b.data, &b.leading, unit_of(c.dtype, false), c.data, &c.leading, 1, 1);
}

static const char *stored_half(triangle a) {
    return a.upper != a.elements.transposed ? "U" : "L";
}

static void call_trsm(const char *side, triangle a, block b, int rows, int columns) {
    trsm_routine *trsm = BY_DTYPE(b.dtype, strsm_, dtrsm_, ctrsm_, ztrsm_);
    trsm(side, stored_half(a), transposition(a.elements), a.unit ? "U" : "N", &rows, &columns, unit_of(b.dtype, false),
         a.elements.data, &a.elements.leading, b.data, &b.leading, 1, 1, 1, 1);
}

void divide_left(triangle a, block b, int rows, int columns) {
    if (columns > 1) {
        call_trsm("L", a, b, rows, columns);
        return;
    }
    trsv_routine *trsv = BY_DTYPE(b.dtype, strsv_, dtrsv_, ctrsv_, ztrsv_);
    trsv(stored_half(a), transposition(a.elements), a.unit ? "U" : "N", &rows, a.elements.data, &a.elements.leading,
         b.data, &(int){1}, 1, 1, 1);
}

void divide_right(triangle a, block b, int rows, int columns) {
    call_trsm("R", a, b, rows, columns);
}

double real_part_at(block matrix, int64_t row, int64_t column) {
    const void *element = block_at(matrix, row, column).data;
    return part_dtype(matrix.dtype) == TN_FLOAT32 ? *(const float *)element : *(const double *)element;
}

void clear_triangle(block square, int64_t order, bool above) {
    for (int64_t j = 0; j < order; j++) {
        int64_t first = above ? 0 : j + 1, end = above ? j : order;
        memset(block_at(square, first, j).data, 0, (size_t)((end - first) * element_size(square.dtype)));
    }
}

/* ---- Groups ---- */

/* A group costs the same however few of its lanes are used. */
#define FEWEST_MATRICES 4

const small_loops *small_loops_for(const tn_array *matrices, int64_t count) {
    if (count < FEWEST_MATRICES || larger(rows_of(matrices), columns_of(matrices)) > SMALL_ORDER ||
        !tuned_kernels_allowed())
        return NULL;
    return matrices->dtype == TN_FLOAT32   ? small_float_loops()
           : matrices->dtype == TN_FLOAT64 ? small_double_loops()
                                           : NULL;
}

lane_matrices lanes_of(const matrix_group *group, const tn_array *array) {
    lane_matrices lanes = {.down = array->strides[array->ndim - 2], .across = array->strides[array->ndim - 1]};
    for (int64_t lane = 0; lane < group->loops->lanes; lane++)
        lanes.at[lane] =
            lane < group->count ? broadcast_item(array, 2, group->call->results, group->first + lane) : lanes.at[0];
    /* The loops cross from matrix to matrix, which the chip's prefetcher cannot follow. In a dense batch, this is the
       next group. */
    int64_t bytes = group->loops->lanes * rows_of(array) * columns_of(array) * element_size(array->dtype);
    prefetch_ahead(lanes.at[0], bytes, bytes);
    return lanes;
}

typedef struct group_job {
    matrix_group whole;
    group_function function;
} group_job;

static void run_groups(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const group_job *job = data;
    matrix_group group = job->whole;
    for (int64_t index = begin; index < end; index++) {
        group.first = index * group.loops->lanes;
        group.count = smaller(group.loops->lanes, job->whole.count - group.first);
        job->function(&group);
    }
}

tn_kernel_result for_each_group(const tn_kernel_call *call, const small_loops *loops, group_function function) {
    const tn_array *result = call->results;
    group_job job = {{loops, 0, matrix_count(result), call}, function};
    int64_t groups = divide_up(job.whole.count, loops->lanes);
    int64_t parts = cpu_part_count(groups, grain_for(4 * loops->lanes * rows_of(result) * columns_of(result)));
    cpu_run_balanced(parts, groups, groups, run_groups, &job);
    return TN_KERNEL_DONE;
}
