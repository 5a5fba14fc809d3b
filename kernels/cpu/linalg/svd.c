/* Singular values by divide and conquer (gesdd), and least squares by pivoted QR (gelsy). The complex form of each
   routine takes a second, real workspace. With an lwork of -1, a routine only writes the size that it wants. */
#include "cpu/linalg/spectral.h"

typedef void real_gesdd(const char *jobz, const int *m, const int *n, void *a, const int *lda, void *s, void *u,
                        const int *ldu, void *vt, const int *ldvt, void *work, const int *lwork, void *iwork, int *info,
                        size_t jobz_size);
typedef void complex_gesdd(const char *jobz, const int *m, const int *n, void *a, const int *lda, void *s, void *u,
                           const int *ldu, void *vt, const int *ldvt, void *work, const int *lwork, void *rwork,
                           void *iwork, int *info, size_t jobz_size);
typedef void real_gelsy(const int *m, const int *n, const int *nrhs, void *a, const int *lda, void *b, const int *ldb,
                        void *jpvt, const void *rcond, int *rank, void *work, const int *lwork, int *info);
typedef void complex_gelsy(const int *m, const int *n, const int *nrhs, void *a, const int *lda, void *b,
                           const int *ldb, void *jpvt, const void *rcond, int *rank, void *work, const int *lwork,
                           void *rwork, int *info);
real_gesdd sgesdd_, dgesdd_;
complex_gesdd cgesdd_, zgesdd_;
real_gelsy sgelsy_, dgelsy_;
complex_gelsy cgelsy_, zgelsy_;

/* ---- The SVD ---- */

typedef struct svd_job {
    tn_array a; /* a copy, which the routine destroys */
    const tn_array *results;
    const char *jobz;
    int m, n, k, lwork;
    working_matrix input, u, vh; /* without vectors, the last two are empty */
    size_t work, rwork, iwork;
} svd_job;

static int call_gesdd(const svd_job *job, int64_t index, char *space) {
    void *a = fetched(&job->input, space, item_at(&job->a, index, (int64_t)job->m * job->n));
    void *s = item_at(&job->results[1], index, job->k);
    void *u_home = item_at(&job->results[0], index, (int64_t)job->m * job->u.columns);
    void *vh_home = item_at(&job->results[2], index, (int64_t)job->vh.rows * job->n);
    void *u = place_of(&job->u, space, u_home), *vh = place_of(&job->vh, space, vh_home);
    int info;
    if (is_complex_dtype(job->a.dtype)) {
        complex_gesdd *gesdd = job->a.dtype == TN_COMPLEX64 ? cgesdd_ : zgesdd_;
        gesdd(job->jobz, &job->m, &job->n, a, &job->input.leading, s, u, &job->u.leading, vh, &job->vh.leading,
              space + job->work, &job->lwork, space + job->rwork, space + job->iwork, &info, 1);
    } else {
        real_gesdd *gesdd = job->a.dtype == TN_FLOAT32 ? sgesdd_ : dgesdd_;
        gesdd(job->jobz, &job->m, &job->n, a, &job->input.leading, s, u, &job->u.leading, vh, &job->vh.leading,
              space + job->work, &job->lwork, space + job->iwork, &info, 1);
    }
    send_home(&job->u, space, u_home);
    send_home(&job->vh, space, vh_home);
    return info;
}

static void decompose(int64_t index, void *space, void *data) {
    const svd_job *job = data;
    int64_t elements = (int64_t)job->m * job->n;
    bool finite = all_magnitudes_finite(item_at(&job->a, index, elements), job->a.dtype, elements);
    set_info(job->results, 3, index, finite ? call_gesdd(job, index, space) : INFO_NOT_FINITE);
}

/* As the manual of gesdd gives it. */
static int64_t real_workspace_of(const svd_job *job) {
    int64_t k = job->k, longer = larger(job->m, job->n);
    if (!is_complex_dtype(job->a.dtype))
        return 0;
    return job->u.columns == 0 ? 7 * k : k * larger(5 * k + 5, 2 * longer + 2 * k + 1);
}

static tn_kernel_result svd(const tn_kernel_call *call) {
    const tn_array *a = call->args[0].array;
    bool full = call->args[1].integer, vectors = call->args[2].integer;
    int64_t m = rows_of(a), n = columns_of(a), k = smaller(m, n), side = full ? larger(m, n) : k;
    if (!fits_lapack(call, m, n) || (vectors && !fits_lapack(call, side, side)))
        return TN_KERNEL_FAILED;
    svd_job job = {.a = *a, .results = call->results, .jobz = "N", .m = (int)m, .n = (int)n, .k = (int)k, .lwork = -1};
    if (vectors)
        job.jobz = full ? "A" : "S";
    job.input = at_home(m, n, a->dtype);
    job.u = at_home(m, !vectors ? 0 : full ? m : k, a->dtype);
    job.vh = at_home(!vectors ? 0 : full ? n : k, n, a->dtype);
    if (!workspace_fits(call, (double)larger(real_workspace_of(&job), vectors ? 4 * k * k + 7 * k + side : 0)) ||
        !(job.a.data = column_major_copy(call, a)))
        return TN_KERNEL_FAILED;
    tn_complex128 wanted = {0, 0};
    call_gesdd(&job, 0, (char *)&wanted);
    job.lwork = workspace_elements(call, &wanted, a->dtype);
    if (job.lwork == 0)
        return TN_KERNEL_FAILED;
    size_t bytes = 0;
    job.work = add_part(&bytes, job.lwork, a->dtype);
    job.rwork = add_part(&bytes, real_workspace_of(&job), part_dtype(a->dtype));
    job.iwork = add_part(&bytes, 8 * k, TN_INT32);
    move_if_needed(&job.input, &bytes, false);
    move_if_needed(&job.u, &bytes, false);
    move_if_needed(&job.vh, &bytes, is_complex_dtype(a->dtype)); /* for the spare column */
    return for_each_matrix(call, matrix_count(a), ITERATION_COST * (double)(m * n) * (double)k,
                           with_spare_column(bytes, a), decompose, &job);
}

/* ---- Least squares ---- */

typedef struct lstsq_job {
    tn_array a, b; /* copies */
    const tn_array *results;
    double rcond;
    int m, n, columns, height, lwork; /* B becomes X in a matrix of `height` rows, which holds either */
    size_t work, rwork, pivots, sides;
} lstsq_job;

/* Gives the rank. The routine cannot fail. */
static int call_gelsy(const lstsq_job *job, void *a, char *space) {
    float narrow = (float)job->rcond;
    const void *rcond = part_dtype(job->a.dtype) == TN_FLOAT32 ? (const void *)&narrow : &job->rcond;
    int rank = 0, info;
    if (is_complex_dtype(job->a.dtype)) {
        complex_gelsy *gelsy = job->a.dtype == TN_COMPLEX64 ? cgelsy_ : zgelsy_;
        gelsy(&job->m, &job->n, &job->columns, a, &job->m, space + job->sides, &job->height, space + job->pivots, rcond,
              &rank, space + job->work, &job->lwork, space + job->rwork, &info);
    } else {
        real_gelsy *gelsy = job->a.dtype == TN_FLOAT32 ? sgelsy_ : dgelsy_;
        gelsy(&job->m, &job->n, &job->columns, a, &job->m, space + job->sides, &job->height, space + job->pivots, rcond,
              &rank, space + job->work, &job->lwork, &info);
    }
    return rank;
}

static void copy_sides(const lstsq_job *job, void *to, int to_height, const void *from, int from_height) {
    int64_t size = element_size(job->a.dtype);
    copy_columns(to, to_height * size, from, from_height * size, smaller(to_height, from_height) * size, job->columns);
}

static void solve(int64_t index, void *workspace, void *data) {
    const lstsq_job *job = data;
    char *space = workspace;
    int64_t elements = (int64_t)job->m * job->n;
    void *a = item_at(&job->a, index, elements);
    bool finite = all_magnitudes_finite(a, job->a.dtype, elements);
    set_info(job->results, 3, index, finite ? 0 : INFO_NOT_FINITE);
    if (!finite)
        return;
    copy_sides(job, space + job->sides, job->height, item_at(&job->b, index, (int64_t)job->m * job->columns), job->m);
    memset(space + job->pivots, 0, (size_t)job->n * sizeof(int)); /* any column may move */
    ((int64_t *)job->results[1].data)[index] = call_gelsy(job, a, space);
    copy_sides(job, item_at(&job->results[0], index, (int64_t)job->n * job->columns), job->n, space + job->sides,
               job->height);
}

static tn_kernel_result lstsq(const tn_kernel_call *call) {
    const tn_array *a = call->args[0].array, *b = call->args[1].array;
    int64_t m = rows_of(a), n = columns_of(a), columns = columns_of(b), height = larger(m, n);
    if (!fits_lapack(call, m, n) || !fits_lapack(call, height, columns) ||
        !workspace_fits(call, LARGEST_BLOCK * (double)larger(n, columns)))
        return TN_KERNEL_FAILED;
    lstsq_job job = {*a, *b, call->results, call->args[2].real, (int)m, (int)n, (int)columns, (int)height, .lwork = -1};
    if (!(job.a.data = column_major_copy(call, a)) || !(job.b.data = column_major_copy(call, b)))
        return TN_KERNEL_FAILED;
    /* The routine scales all of B by its largest element. The composed form keeps a NaN in its own column. */
    if (!all_magnitudes_finite(job.b.data, b->dtype, b->numel))
        return TN_KERNEL_DECLINED;
    tn_complex128 wanted = {0, 0};
    call_gelsy(&job, job.a.data, (char *)&wanted);
    job.lwork = workspace_elements(call, &wanted, a->dtype);
    if (job.lwork == 0)
        return TN_KERNEL_FAILED;
    size_t bytes = 0;
    job.work = add_part(&bytes, job.lwork, a->dtype);
    job.rwork = add_part(&bytes, 2 * n, part_dtype(a->dtype));
    job.pivots = add_part(&bytes, n, TN_INT32);
    job.sides = add_part(&bytes, height * columns, a->dtype);
    return for_each_matrix(call, matrix_count(a), (double)(m * n) * (double)(smaller(m, n) + columns),
                           with_spare_column(bytes, a), solve, &job);
}

const cpu_kernel cpu_svd_kernels[] = {
    {"_svd", svd, NULL},
    {"_lstsq", lstsq, NULL},
    {NULL, NULL, NULL},
};
