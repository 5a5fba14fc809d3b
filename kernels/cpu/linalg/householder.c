/* Householder reflectors: geqrf finds them, orgqr forms their product, and ormqr multiplies by it. */
#include "cpu/linalg/spectral.h"

typedef void geqrf_routine(const int *m, const int *n, void *a, const int *lda, void *tau, void *work, const int *lwork,
                           int *info);
typedef void orgqr_routine(const int *m, const int *n, const int *k, void *a, const int *lda, const void *tau,
                           void *work, const int *lwork, int *info);
typedef void ormqr_routine(const char *side, const char *trans, const int *m, const int *n, const int *k, void *a,
                           const int *lda, const void *tau, void *c, const int *ldc, void *work, const int *lwork,
                           int *info, size_t side_size, size_t trans_size);
geqrf_routine sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_;
orgqr_routine sorgqr_, dorgqr_, cungqr_, zungqr_;
ormqr_routine sormqr_, dormqr_, cunmqr_, zunmqr_;

/* Each routine works in place on `matrices`, which are m by n, with k reflectors. With an lwork of -1, it only writes
   the size that it wants to the workspace. */
typedef struct reflector_job {
    const tn_array *matrices, *tau;
    int m, n, k, lwork;
    working_matrix matrix;
    /* For ormqr. LAPACK writes to the reflectors for a while, so these are a copy. */
    tn_array packed;
    bool left, transpose;
} reflector_job;

static reflector_job job_for(const tn_array *matrices, const tn_array *tau) {
    return (reflector_job){.matrices = matrices,
                           .tau = tau,
                           .m = (int)rows_of(matrices),
                           .n = (int)columns_of(matrices),
                           .k = (int)tau->shape[tau->ndim - 1],
                           .lwork = -1,
                           .matrix = at_home(rows_of(matrices), columns_of(matrices), matrices->dtype)};
}

/* Copies `source` to the job's matrices, and runs the routine on each. */
static tn_kernel_result run_in_place(const tn_kernel_call *call, reflector_job *job, const tn_array *source,
                                     matrix_function routine) {
    const tn_array *matrices = job->matrices;
    if (!fits_lapack(call, rows_of(matrices), columns_of(matrices)) ||
        !workspace_fits(call, (double)LARGEST_BLOCK * (job->packed.data && !job->left ? job->m : job->n)))
        return TN_KERNEL_FAILED;
    tn_complex128 wanted = {0, 0};
    routine(0, &wanted, job);
    job->lwork = workspace_elements(call, &wanted, call->dtype);
    if (job->lwork == 0)
        return TN_KERNEL_FAILED;
    size_t bytes = 0;
    add_part(&bytes, job->lwork, call->dtype); /* LAPACK's own part comes first */
    move_if_needed(&job->matrix, &bytes, false);
    cpu_copy(matrices, source);
    return for_each_matrix(call, matrix_count(matrices), (double)job->m * job->n * job->k, bytes, routine, job);
}

static void find_reflectors(int64_t index, void *work, void *data) {
    const reflector_job *job = data;
    tn_dtype dtype = job->matrices->dtype;
    int64_t elements = (int64_t)job->m * job->n;
    void *a = item_at(job->matrices, index, elements), *tau = item_at(job->tau, index, job->k);
    if (job->lwork > 0 && !all_finite(a, dtype, elements)) {
        fill_with_nan(a, dtype, elements);
        fill_with_nan(tau, dtype, job->k);
        return;
    }
    int info;
    geqrf_routine *factor = BY_DTYPE(dtype, sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_);
    factor(&job->m, &job->n, fetched(&job->matrix, work, a), &job->matrix.leading, tau, work, &job->lwork, &info);
    send_home(&job->matrix, work, a);
}

static tn_kernel_result geqrf(const tn_kernel_call *call) {
    reflector_job job = job_for(&call->results[0], &call->results[1]);
    return run_in_place(call, &job, call->args[0].array, find_reflectors);
}

/* This routine and the next only multiply and add, so any values are safe. */
static void form_product(int64_t index, void *work, void *data) {
    const reflector_job *job = data;
    orgqr_routine *orgqr = BY_DTYPE(job->matrices->dtype, sorgqr_, dorgqr_, cungqr_, zungqr_);
    int info;
    void *q = item_at(job->matrices, index, (int64_t)job->m * job->n);
    orgqr(&job->m, &job->n, &job->k, fetched(&job->matrix, work, q), &job->matrix.leading,
          item_at(job->tau, index, job->k), work, &job->lwork, &info);
    send_home(&job->matrix, work, q);
}

static tn_kernel_result householder_product(const tn_kernel_call *call) {
    reflector_job job = job_for(&call->results[0], call->args[1].array);
    return run_in_place(call, &job, call->args[0].array, form_product);
}

static void apply_product(int64_t index, void *work, void *data) {
    const reflector_job *job = data;
    tn_dtype dtype = job->matrices->dtype;
    ormqr_routine *multiply = BY_DTYPE(dtype, sormqr_, dormqr_, cunmqr_, zunmqr_);
    const char *adjoint = is_complex_dtype(dtype) ? "C" : "T";
    int order = job->left ? job->m : job->n, info;
    void *c = item_at(job->matrices, index, (int64_t)job->m * job->n);
    multiply(job->left ? "L" : "R", job->transpose ? adjoint : "N", &job->m, &job->n, &job->k,
             item_at(&job->packed, index, order * columns_of(&job->packed)), &order, item_at(job->tau, index, job->k),
             fetched(&job->matrix, work, c), &job->matrix.leading, work, &job->lwork, &info, 1, 1);
    send_home(&job->matrix, work, c);
}

static tn_kernel_result ormqr(const tn_kernel_call *call) {
    const tn_array *packed = call->args[0].array;
    if (!fits_lapack(call, rows_of(packed), columns_of(packed)))
        return TN_KERNEL_FAILED;
    reflector_job job = job_for(&call->results[0], call->args[1].array);
    job.left = call->args[3].integer;
    job.transpose = call->args[4].integer;
    job.packed = *packed;
    job.packed.data = column_major_copy(call, packed);
    return job.packed.data ? run_in_place(call, &job, call->args[2].array, apply_product) : TN_KERNEL_FAILED;
}

const cpu_kernel cpu_householder_kernels[] = {
    {"geqrf", geqrf, NULL},
    {"linalg_householder_product", householder_product, NULL},
    {"ormqr", ormqr, NULL},
    {NULL, NULL, NULL},
};
