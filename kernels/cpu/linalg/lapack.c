/* Batches of matrices, and how their calls of LAPACK share the threads. */
#include "cpu/linalg/lapack.h"
#include "cpu/blas.h"

#include <float.h>
#include <limits.h>
#include <math.h>

/* The multiplications that are worth waking a thread for, and those at which one matrix is worth sharing out. */
#define BATCH_GRAIN 3e4
#define SHARED_MATRIX 2e6
/* What a call costs, as multiplications, however small its matrix. */
#define CALL_COST 200

/* ---- Batches ---- */

int64_t matrix_count(const tn_array *matrices) {
    int64_t count = 1;
    for (int d = 0; d < matrices->ndim - 2; d++)
        count *= matrices->shape[d];
    return count;
}

char *broadcast_item(const tn_array *array, int item_dims, const tn_array *result, int64_t index) {
    int64_t offset = 0;
    for (int d = array->ndim - item_dims - 1, own = result->ndim - 3; d >= 0; d--, own--) {
        int64_t position = index;
        if (own > 0) {
            position = index % result->shape[own];
            index /= result->shape[own];
        }
        offset += array->shape[d] == 1 ? 0 : position * array->strides[d];
    }
    return (char *)array->data + offset * element_size(array->dtype);
}

void *column_major_copy(const tn_kernel_call *call, const tn_array *matrices) {
    int ndim = matrices->ndim;
    int64_t strides[TN_MAX_DIMS], step = rows_of(matrices) * columns_of(matrices);
    strides[ndim - 2] = 1;
    strides[ndim - 1] = rows_of(matrices);
    for (int d = ndim - 3; d >= 0; d--) {
        strides[d] = step;
        step *= matrices->shape[d];
    }
    size_t bytes;
    uint64_t with_spare_column = (uint64_t)matrices->numel + (uint64_t)larger(rows_of(matrices), 1);
    if (__builtin_mul_overflow(with_spare_column, element_size(matrices->dtype), &bytes))
        bytes = SIZE_MAX;
    tn_array copy = *matrices;
    copy.strides = strides;
    copy.data = tn_kernel_scratch(call, bytes);
    if (copy.data)
        cpu_copy(&copy, matrices);
    return copy.data;
}

/* ---- Values ---- */

static int64_t part_count(tn_dtype dtype, int64_t count) {
    return part_dtype(dtype) == dtype ? count : 2 * count;
}

/* The loops have no early exit, so that they become vector code. An exponent of all ones carries into the top bit. */
bool all_finite(const void *data, tn_dtype dtype, int64_t count) {
    int64_t parts = part_count(dtype, count);
    if (part_dtype(dtype) == TN_FLOAT32) {
        int flaws = 0;
        for (int64_t i = 0; i < parts; i++)
            flaws |= !(fabsf(((const float *)data)[i]) <= FLT_MAX);
        return !flaws;
    }
    typedef uint64_t __attribute__((may_alias)) double_bits;
    const uint64_t exponent = UINT64_C(0x7ff) << 52, carry = UINT64_C(1) << 52;
    uint64_t flaws = 0;
    for (int64_t i = 0; i < parts; i++)
        flaws |= (((const double_bits *)data)[i] & exponent) + carry;
    return flaws >> 63 == 0;
}

void fill_with_nan(void *data, tn_dtype dtype, int64_t count) {
    for (int64_t i = 0; i < part_count(dtype, count); i++) {
        if (part_dtype(dtype) == TN_FLOAT32)
            ((float *)data)[i] = NAN;
        else
            ((double *)data)[i] = NAN;
    }
}

int workspace_elements(const tn_kernel_call *call, const void *answer, tn_dtype dtype) {
    double size =
        part_dtype(dtype) == TN_FLOAT32 ? nextafterf(*(const float *)answer, INFINITY) : *(const double *)answer;
    if (size >= 0 && size <= INT_MAX)
        return size < 1 ? 1 : (int)size;
    tn_kernel_fail(call, TN_ERROR_UNSUPPORTED, "the matrix needs a workspace too large for LAPACK's 32-bit integers");
    return 0;
}

/* ---- Calls ---- */

bool fits_lapack(const tn_kernel_call *call, int64_t rows, int64_t columns) {
    if (larger(rows, columns) <= INT_MAX && rows * columns <= INT_MAX)
        return true;
    tn_kernel_fail(call, TN_ERROR_UNSUPPORTED, "a matrix can have at most %d elements, but this one is [%lld, %lld]",
                   INT_MAX, (long long)rows, (long long)columns);
    return false;
}

typedef struct batch_job {
    matrix_function function;
    void *data;
    char *workspaces;
    size_t workspace_bytes;
    int blas_threads;
} batch_job;

static void run_matrices(int64_t part, int64_t begin, int64_t end, void *data) {
    const batch_job *job = data;
    void *workspace = job->workspaces ? job->workspaces + (size_t)part * job->workspace_bytes : NULL;
    blas_turn turn = blas_begin(job->blas_threads);
    for (int64_t index = begin; index < end; index++)
        job->function(index, workspace, job->data);
    blas_end(turn);
}

tn_kernel_result for_each_matrix(const tn_kernel_call *call, int64_t count, double multiplications,
                                 size_t workspace_bytes, matrix_function function, void *data) {
    int64_t grain = (int64_t)ceil(BATCH_GRAIN / (multiplications + CALL_COST));
    int64_t parts = cpu_part_count(count, larger(grain, 1)), threads = tn_get_num_threads();
    /* LAPACK uses its threads about half as well as a batch does. */
    bool shares_matrices = multiplications >= SHARED_MATRIX && 2 * count <= threads && blas_has_threads();
    if (shares_matrices)
        parts = 1;
    batch_job job = {function, data, NULL, (workspace_bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE,
                     shares_matrices ? (int)threads : 1};
    size_t bytes;
    if (__builtin_mul_overflow(job.workspace_bytes, parts, &bytes))
        bytes = SIZE_MAX;
    if (bytes > 0 && !(job.workspaces = tn_kernel_scratch(call, bytes)))
        return TN_KERNEL_FAILED;
    cpu_run_balanced(parts, count, count, run_matrices, &job);
    return TN_KERNEL_DONE;
}
