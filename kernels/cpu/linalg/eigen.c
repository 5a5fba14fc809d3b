/* Eigenvalues: syevd and heevd for Hermitian matrices, and geev for the others. With an lwork of -1, a routine only
   writes the size that it wants. */
#include "cpu/linalg/spectral.h"

typedef void syevd_routine(const char *jobz, const char *uplo, const int *n, void *a, const int *lda, void *w,
                           void *work, const int *lwork, void *iwork, const int *liwork, int *info, size_t jobz_size,
                           size_t uplo_size);
typedef void heevd_routine(const char *jobz, const char *uplo, const int *n, void *a, const int *lda, void *w,
                           void *work, const int *lwork, void *rwork, const int *lrwork, void *iwork, const int *liwork,
                           int *info, size_t jobz_size, size_t uplo_size);
typedef void real_geev(const char *jobvl, const char *jobvr, const int *n, void *a, const int *lda, void *wr, void *wi,
                       void *vl, const int *ldvl, void *vr, const int *ldvr, void *work, const int *lwork, int *info,
                       size_t jobvl_size, size_t jobvr_size);
typedef void complex_geev(const char *jobvl, const char *jobvr, const int *n, void *a, const int *lda, void *w,
                          void *vl, const int *ldvl, void *vr, const int *ldvr, void *work, const int *lwork,
                          void *rwork, int *info, size_t jobvl_size, size_t jobvr_size);
syevd_routine ssyevd_, dsyevd_;
heevd_routine cheevd_, zheevd_;
real_geev sgeev_, dgeev_;
complex_geev cgeev_, zgeev_;

enum { VALUES, VECTORS, INFO };

/* ---- Hermitian matrices ---- */

typedef struct eigh_job {
    tn_array a; /* a copy, in which the vectors are left */
    working_matrix matrix;
    const tn_array *results;
    bool vectors, upper;
    int n, lwork, lrwork, liwork;
    size_t work, rwork, iwork;
} eigh_job;

static bool triangle_is_finite(const eigh_job *job, const char *a) {
    int64_t n = job->n, size = element_size(job->a.dtype);
    if (all_magnitudes_finite(a, job->a.dtype, n * n))
        return true;
    for (int64_t column = 0; column < n; column++) {
        const char *first = a + (column * n + (job->upper ? 0 : column)) * size;
        if (!all_magnitudes_finite(first, job->a.dtype, job->upper ? column + 1 : n - column))
            return false;
    }
    return true;
}

static void diagonalize_hermitian(int64_t index, void *workspace, void *data) {
    const eigh_job *job = data;
    char *space = workspace;
    void *home = item_at(&job->a, index, (int64_t)job->n * job->n), *w = item_at(&job->results[VALUES], index, job->n);
    const char *jobz = job->vectors ? "V" : "N", *uplo = job->upper ? "U" : "L";
    int *info = (int *)job->results[INFO].data + index;
    if (!triangle_is_finite(job, home)) {
        set_info(job->results, INFO, index, INFO_NOT_FINITE);
        return;
    }
    void *a = fetched(&job->matrix, space, home);
    if (is_complex_dtype(job->a.dtype)) {
        heevd_routine *heevd = job->a.dtype == TN_COMPLEX64 ? cheevd_ : zheevd_;
        heevd(jobz, uplo, &job->n, a, &job->matrix.leading, w, space + job->work, &job->lwork, space + job->rwork,
              &job->lrwork, space + job->iwork, &job->liwork, info, 1, 1);
    } else if (!job->vectors || job->upper ||
               !diagonalize_symmetric(&job->matrix, a, w,
                                      (syevd_workspace){space + job->work, space + job->iwork, job->lwork, job->liwork},
                                      info)) {
        syevd_routine *syevd = job->a.dtype == TN_FLOAT32 ? ssyevd_ : dsyevd_;
        syevd(jobz, uplo, &job->n, a, &job->matrix.leading, w, space + job->work, &job->lwork, space + job->iwork,
              &job->liwork, info, 1, 1);
    }
    if (job->vectors)
        send_home(&job->matrix, space, home);
}

/* The sizes are the manual's, plus room for a block of reflectors. A query leaves that out, and heevd then transforms
   its vectors back one reflector at a time. */
static tn_kernel_result eigh(const tn_kernel_call *call) {
    const tn_array *a = call->args[0].array;
    bool vectors = call->args[1].integer, is_complex = is_complex_dtype(a->dtype);
    int64_t n = rows_of(a), square = vectors ? n * n : 0;
    int64_t lwork = (is_complex ? 1 : 2) * square + 6 * n + 1 + LARGEST_BLOCK * (n + LARGEST_BLOCK + 1);
    int64_t lrwork = is_complex ? 2 * square + 5 * n + 1 : 0, liwork = 5 * n + 3;
    if (!fits_lapack(call, n, n) || !workspace_fits(call, (double)larger(lwork, lrwork)))
        return TN_KERNEL_FAILED;
    eigh_job job = {vectors ? call->results[VECTORS] : *a,
                    at_home(n, n, a->dtype),
                    call->results,
                    vectors,
                    call->args[2].integer,
                    .n = (int)n};
    if (vectors)
        cpu_copy(&job.a, a);
    else if (!(job.a.data = column_major_copy(call, a)))
        return TN_KERNEL_FAILED;
    job.lwork = (int)lwork;
    job.lrwork = (int)lrwork;
    job.liwork = (int)liwork;
    size_t bytes = 0;
    job.work = add_part(&bytes, lwork, a->dtype);
    job.rwork = add_part(&bytes, lrwork, part_dtype(a->dtype));
    job.iwork = add_part(&bytes, liwork, TN_INT32);
    move_if_needed(&job.matrix, &bytes, vectors && is_complex); /* for the spare column */
    return for_each_matrix(call, matrix_count(a), ITERATION_COST * (double)(n * n) * (double)n,
                           with_spare_column(bytes, a), diagonalize_hermitian, &job);
}

/* ---- General matrices ---- */

typedef struct eig_job {
    tn_array a; /* a copy, which the routine destroys */
    const tn_array *results;
    bool vectors;
    int n, lwork;
    /* `reals` has 2n numbers: a complex routine's second workspace, or the parts of a real routine's values. */
    size_t work, reals;
    working_matrix input, basis; /* a real basis is always in the workspace, and is unpacked from there */
} eig_job;

static int call_geev(const eig_job *job, int64_t index, char *space) {
    int64_t square = (int64_t)job->n * job->n;
    void *a = fetched(&job->input, space, item_at(&job->a, index, square));
    void *home = item_at(&job->results[VECTORS], index, job->vectors ? square : 0);
    void *vectors = place_of(&job->basis, space, home);
    const char *jobvr = job->vectors ? "V" : "N";
    int info;
    if (is_complex_dtype(job->a.dtype)) {
        complex_geev *geev = job->a.dtype == TN_COMPLEX64 ? cgeev_ : zgeev_;
        geev("N", jobvr, &job->n, a, &job->input.leading, item_at(&job->results[VALUES], index, job->n), NULL, &job->n,
             vectors, &job->basis.leading, space + job->work, &job->lwork, space + job->reals, &info, 1, 1);
        send_home(&job->basis, space, home);
    } else {
        real_geev *geev = job->a.dtype == TN_FLOAT32 ? sgeev_ : dgeev_;
        char *real_parts = space + job->reals;
        char *imaginary_parts = real_parts + (job->lwork > 0 ? job->n * element_size(job->a.dtype) : 0);
        geev("N", jobvr, &job->n, a, &job->input.leading, real_parts, imaginary_parts, NULL, &job->n, vectors,
             &job->basis.leading, space + job->work, &job->lwork, &info, 1, 1);
    }
    return info;
}

static ALWAYS_INLINE double real_at(const void *data, tn_dtype dtype, int64_t index) {
    return dtype == TN_FLOAT32 ? ((const float *)data)[index] : ((const double *)data)[index];
}

/* `dtype` is that of a part. */
static ALWAYS_INLINE void set_complex(void *data, tn_dtype dtype, int64_t index, double real, double imag) {
    if (dtype == TN_FLOAT32)
        ((tn_complex64 *)data)[index] = (tn_complex64){(float)real, (float)imag};
    else
        ((tn_complex128 *)data)[index] = (tn_complex128){real, imag};
}

/* Values that are not real come in conjugate pairs, with the positive imaginary part first. The two columns of a pair
   hold the real and the imaginary part of its first vector. */
static void unpack_real_results(const eig_job *job, int64_t index, const char *space) {
    tn_dtype dtype = job->a.dtype;
    int64_t n = job->n, height = job->vectors ? n : 0;
    const char *parts = space + job->reals, *columns = space + job->basis.offset;
    void *values = item_at(&job->results[VALUES], index, n);
    void *vectors = item_at(&job->results[VECTORS], index, height * n);
    for (int64_t j = 0; j < n; j++)
        set_complex(values, dtype, j, real_at(parts, dtype, j), real_at(parts, dtype, n + j));
    for (int64_t j = 0; j < height; j++) {
        bool paired = real_at(parts, dtype, n + j) != 0 && j + 1 < n;
        for (int64_t at = j * n, from = j * job->basis.leading; at < (j + 1) * n; at++, from++) {
            double real = real_at(columns, dtype, from),
                   imag = paired ? real_at(columns, dtype, from + job->basis.leading) : 0;
            set_complex(vectors, dtype, at, real, imag);
            if (paired)
                set_complex(vectors, dtype, at + n, real, -imag);
        }
        j += paired;
    }
}

static void diagonalize(int64_t index, void *space, void *data) {
    const eig_job *job = data;
    int64_t square = (int64_t)job->n * job->n;
    bool finite = all_magnitudes_finite(item_at(&job->a, index, square), job->a.dtype, square);
    int info = finite ? call_geev(job, index, space) : INFO_NOT_FINITE;
    set_info(job->results, INFO, index, info);
    if (info == 0 && !is_complex_dtype(job->a.dtype))
        unpack_real_results(job, index, space);
}

static tn_kernel_result eig(const tn_kernel_call *call) {
    const tn_array *a = call->args[0].array;
    int64_t n = rows_of(a);
    eig_job job = {*a, call->results, call->args[1].integer, (int)n, .lwork = -1};
    if (!fits_lapack(call, n, n) || !(job.a.data = column_major_copy(call, a)))
        return TN_KERNEL_FAILED;
    job.input = at_home(n, n, a->dtype);
    job.basis = at_home(n, job.vectors ? n : 0, a->dtype);
    tn_complex128 wanted = {0, 0};
    call_geev(&job, 0, (char *)&wanted);
    job.lwork = workspace_elements(call, &wanted, a->dtype);
    if (job.lwork == 0)
        return TN_KERNEL_FAILED;
    size_t bytes = 0;
    job.work = add_part(&bytes, job.lwork, a->dtype);
    job.reals = add_part(&bytes, 2 * n, part_dtype(a->dtype));
    move_if_needed(&job.input, &bytes, false);
    move_if_needed(&job.basis, &bytes, !is_complex_dtype(a->dtype));
    return for_each_matrix(call, matrix_count(a), ITERATION_COST * (double)(n * n) * (double)n,
                           with_spare_column(bytes, a), diagonalize, &job);
}

const cpu_kernel cpu_eigen_kernels[] = {
    {"_eigh", eigh, NULL},
    {"_eig", eig, NULL},
    {NULL, NULL, NULL},
};
