/* The workloads of linear algebra and Fourier transforms. */
#include "science.h"

/* ---- Linear systems. The batch is the order of one large matrix, or the number of small ones. ---- */

static struct job on_matrices(void (*step)(const struct job *), bool small, struct variant variant) {
    tn_dims shape = small ? TN_DIMS(variant.batch, 8, 8) : TN_DIMS(variant.batch, variant.batch);
    tn_tensor *input = tn_randn(shape, tn_promote_types(variant.dtype, TN_FLOAT32), variant.device);
    return (struct job){.step = step, .input = input};
}

static struct job with_right_sides(struct job job) {
    job.other = tn_randn_like(job.input);
    return job;
}

static struct job with_positive_definite_input(struct job job) {
    job.input = tn_matmul(job.input, tn_mt(job.input));
    tn_add_(tn_diagonal(job.input, 0, -2, -1), tn_int(tn_size(job.input, -1)));
    return job;
}

/* These steps take the _ex forms, which a graph can capture. */
static void chol_step(const struct job *job) {
    tn_linalg_cholesky_ex(job->input, false, NULL, NULL);
}

struct job chol(struct variant variant) {
    return with_positive_definite_input(on_matrices(chol_step, false, variant));
}

struct job chol_batch(struct variant variant) {
    return with_positive_definite_input(on_matrices(chol_step, true, variant));
}

static void lu_step(const struct job *job) {
    tn_linalg_lu_factor_ex(job->input, true, NULL, NULL, NULL);
}

struct job lu(struct variant variant) {
    return on_matrices(lu_step, false, variant);
}

struct job lu_batch(struct variant variant) {
    return on_matrices(lu_step, true, variant);
}

static void solve_step(const struct job *job) {
    tn_linalg_solve_ex(job->input, job->other, true, NULL, NULL);
}

struct job solve(struct variant variant) {
    return with_right_sides(on_matrices(solve_step, false, variant));
}

struct job solve_batch(struct variant variant) {
    return with_right_sides(on_matrices(solve_step, true, variant));
}

static void inv_step(const struct job *job) {
    tn_linalg_inv_ex(job->input, NULL, NULL);
}

struct job inv(struct variant variant) {
    return on_matrices(inv_step, false, variant);
}

struct job inv_batch(struct variant variant) {
    return on_matrices(inv_step, true, variant);
}

/* ---- Fourier transforms of complex rows ---- */

static void fft_step(const struct job *job) {
    tn_fft_fft(job->input);
}

static struct job transforms(int64_t length, struct variant variant) {
    tn_dtype dtype = tn_promote_types(variant.dtype, TN_COMPLEX64);
    tn_tensor *input = tn_randn(TN_DIMS(variant.batch, length), dtype, variant.device);
    return (struct job){.step = fft_step, .input = input, .bytes = 2 * bytes_of(input)};
}

struct job fft_short(struct variant variant) {
    return transforms(1024, variant);
}

struct job fft_prime(struct variant variant) {
    return transforms(65537, variant);
}

struct job fft_long(struct variant variant) {
    return transforms(1 << 20, variant);
}

/* ---- Orthogonal factorizations, with batches as for linear systems ---- */

static void qr_step(const struct job *job) {
    tn_linalg_qr(job->input, TN_QR_REDUCED, NULL, NULL);
}

struct job qr(struct variant variant) {
    return on_matrices(qr_step, false, variant);
}

struct job qr_batch(struct variant variant) {
    return on_matrices(qr_step, true, variant);
}

static void svd_step(const struct job *job) {
    tn_linalg_svd(job->input, true, NULL, NULL, NULL);
}

struct job svd(struct variant variant) {
    return on_matrices(svd_step, false, variant);
}

struct job svd_batch(struct variant variant) {
    return on_matrices(svd_step, true, variant);
}

static void eigh_step(const struct job *job) {
    tn_linalg_eigh(job->input, false, NULL, NULL);
}

struct job eigh(struct variant variant) {
    return on_matrices(eigh_step, false, variant);
}

struct job eigh_batch(struct variant variant) {
    return on_matrices(eigh_step, true, variant);
}

static void eig_step(const struct job *job) {
    tn_linalg_eig(job->input, NULL, NULL);
}

struct job eig(struct variant variant) {
    return on_matrices(eig_step, false, variant);
}

struct job eig_batch(struct variant variant) {
    return on_matrices(eig_step, true, variant);
}

bool can_be_captured(const struct workload *workload) {
    static struct job (*const waiting[])(struct variant) = {qr, svd, svd_batch, eigh, eigh_batch, eig, eig_batch};
    for (size_t i = 0; i < sizeof waiting / sizeof *waiting; i++)
        if (workload->prepare == waiting[i])
            return false;
    return true;
}
