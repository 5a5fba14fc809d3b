/* The LDL factorization and its solves, by LAPACK. */
#include "cpu/linalg/systems.h"

#include <stdlib.h>
#include <string.h>

typedef void sytrf_routine(const char *uplo, const int *n, void *a, const int *lda, int *ipiv, void *work,
                           const int *lwork, int *info, size_t);
typedef void sytf2_routine(const char *uplo, const int *n, void *a, const int *lda, int *ipiv, int *info, size_t);
typedef void sytrs_routine(const char *uplo, const int *n, const int *nrhs, const void *a, const int *lda,
                           const int *ipiv, void *b, const int *ldb, int *info, size_t);
sytrf_routine ssytrf_, dsytrf_, csytrf_, zsytrf_, chetrf_, zhetrf_;
sytf2_routine ssytf2_, dsytf2_, csytf2_, zsytf2_, chetf2_, zhetf2_;
sytrs_routine ssytrs_, dsytrs_, csytrs_, zsytrs_, chetrs_, zhetrs_;

/* ---- Factoring ---- */

/* Up to this order sytrf only calls sytf2, after looking up a block size, which takes as long as a small matrix. */
#define UNBLOCKED_ORDER 64

typedef struct factor_job {
    const tn_array *results;
    sytrf_routine *sytrf;
    sytf2_routine *sytf2;
    int workspace_elements;
} factor_job;

static void factor_matrix(int64_t index, void *workspace, void *data) {
    const factor_job *job = data;
    block factors = result_block(&job->results[0], index);
    int order = factors.leading;
    int32_t *pivots = item_at(&job->results[1], index, order), *info = item_at(&job->results[2], index, 1);
    clear_triangle(factors, order, true);
    if (!all_finite(factors.data, factors.dtype, order * order)) {
        for (int j = 0; j < order; j++) {
            fill_with_nan(block_at(factors, j, j).data, factors.dtype, order - j);
            pivots[j] = j + 1;
        }
        *info = 0;
    } else if (order <= UNBLOCKED_ORDER) {
        job->sytf2("L", &order, factors.data, &order, pivots, info, 1);
    } else {
        job->sytrf("L", &order, factors.data, &order, pivots, workspace, &job->workspace_elements, info, 1);
    }
}

static tn_kernel_result factor(const tn_kernel_call *call) {
    const tn_array *factors = &call->results[0], *info = &call->results[2];
    if (factors->numel == 0) {
        memset(info->data, 0, (size_t)info->numel * sizeof(int32_t));
        return TN_KERNEL_DONE;
    }
    if (!fits_lapack(call, rows_of(factors), rows_of(factors)))
        return TN_KERNEL_FAILED;
    bool hermitian = call->args[1].integer;
    factor_job job = {
        .results = call->results,
        .sytrf = BY_DTYPE(call->dtype, ssytrf_, dsytrf_, hermitian ? chetrf_ : csytrf_, hermitian ? zhetrf_ : zsytrf_),
        .sytf2 = BY_DTYPE(call->dtype, ssytf2_, dsytf2_, hermitian ? chetf2_ : csytf2_, hermitian ? zhetf2_ : zsytf2_),
    };
    int order = (int)rows_of(factors), ignored = 0;
    tn_complex128 answer = {0};
    job.sytrf("L", &order, factors->data, &order, &ignored, &answer, &(int){-1}, &ignored, 1);
    if (!(job.workspace_elements = workspace_elements(call, &answer, call->dtype)))
        return TN_KERNEL_FAILED;
    cpu_copy(factors, call->args[0].array);
    return for_each_matrix(call, info->numel, (double)order * order * order / 6,
                           (size_t)(job.workspace_elements * element_size(call->dtype)), factor_matrix, &job);
}

/* ---- Solving ---- */

/* sytrs trusts them. A block of 2 x 2 has the same negative pivot twice. */
static bool check_pivots(const tn_kernel_call *call, const tn_array *all, int64_t order) {
    const int32_t *pivots = all->data;
    for (int64_t i = 0; i < all->numel; i += pivots[i] < 0 ? 2 : 1) {
        if (pivots[i] == 0 || llabs(pivots[i]) > order) {
            tn_kernel_fail(call, TN_ERROR_INDEX, "pivot %d is out of range for %lld rows", (int)pivots[i],
                           (long long)order);
            return false;
        }
        if (pivots[i] < 0 && ((i + 1) % order == 0 || pivots[i + 1] != pivots[i])) {
            tn_kernel_fail(call, TN_ERROR_INDEX, "the negative pivot %d is not one of a pair", (int)pivots[i]);
            return false;
        }
    }
    return true;
}

typedef struct solve_job {
    const tn_array *x, *pivots;
    const char *factors; /* in the order of the pivots */
    sytrs_routine *sytrs;
} solve_job;

static void solve_matrix(int64_t index, void *workspace, void *data) {
    (void)workspace;
    const solve_job *job = data;
    const int32_t *pivots = (const int32_t *)broadcast_item(job->pivots, 1, job->x, index);
    block x = result_block(job->x, index);
    int order = x.leading, columns = (int)columns_of(job->x), info;
    const char *factors = job->factors + (pivots - (const int32_t *)job->pivots->data) * order * element_size(x.dtype);
    job->sytrs("L", &order, &columns, factors, &order, pivots, x.data, &order, &info, 1);
}

static tn_kernel_result solve(const tn_kernel_call *call) {
    const tn_array *x = call->results, *pivots = call->args[1].array;
    int64_t order = rows_of(x);
    if (!fits_lapack(call, order, larger(order, columns_of(x))) || !check_pivots(call, pivots, order))
        return TN_KERNEL_FAILED;
    bool hermitian = call->args[3].integer;
    solve_job job = {
        x, pivots, column_major_copy(call, call->args[0].array),
        BY_DTYPE(x->dtype, ssytrs_, dsytrs_, hermitian ? chetrs_ : csytrs_, hermitian ? zhetrs_ : zsytrs_)};
    if (!job.factors)
        return TN_KERNEL_FAILED;
    cpu_copy(x, call->args[2].array);
    return for_each_matrix(call, matrix_count(x), (double)(order * order) * (double)columns_of(x), 0, solve_matrix,
                           &job);
}

const cpu_kernel cpu_ldl_kernels[] = {{"_ldl_factor", factor, NULL}, {"linalg_ldl_solve", solve, NULL}, {0}};
