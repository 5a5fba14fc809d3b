/* Stand-ins for cuSOLVER's QR, Hermitian eigenvalues and SVD. They compute with LAPACK, by other methods than the CPU's
   kernels use where there are any. It is a fault to give an iterative routine a matrix that is not finite. */
#include <emulator/cusolver.h>

#include <algorithm>
#include <cmath>
#include <complex>

using namespace emulator;

struct gesvdjInfo {};

extern "C" {
using Geqrf = void(const int *m, const int *n, void *a, const int *lda, void *tau, void *work, const int *lwork,
                   int *info);
using Orgqr = void(const int *m, const int *n, const int *k, void *a, const int *lda, const void *tau, void *work,
                   const int *lwork, int *info);
using Syev = void(const char *jobz, const char *uplo, const int *n, void *a, const int *lda, void *w, void *work,
                  const int *lwork, int *info, size_t, size_t);
using Heev = void(const char *jobz, const char *uplo, const int *n, void *a, const int *lda, void *w, void *work,
                  const int *lwork, void *rwork, int *info, size_t, size_t);
using RealGesvd = void(const char *jobu, const char *jobvt, const int *m, const int *n, void *a, const int *lda,
                       void *s, void *u, const int *ldu, void *vt, const int *ldvt, void *work, const int *lwork,
                       int *info, size_t, size_t);
using ComplexGesvd = void(const char *jobu, const char *jobvt, const int *m, const int *n, void *a, const int *lda,
                          void *s, void *u, const int *ldu, void *vt, const int *ldvt, void *work, const int *lwork,
                          void *rwork, int *info, size_t, size_t);
Geqrf sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_;
Orgqr sorgqr_, dorgqr_, cungqr_, zungqr_;
Syev ssyev_, dsyev_;
Heev cheev_, zheev_;
RealGesvd sgesvd_, dgesvd_;
ComplexGesvd cgesvd_, zgesvd_;
}

namespace {

constexpr size_t HOST_WORKSPACE = 64;
constexpr int JACOBI_SIDE = 32;

cudaDataType real_type(cudaDataType type) {
    return type == CUDA_C_32F ? CUDA_R_32F : type == CUDA_C_64F ? CUDA_R_64F : type;
}

/* Enough for the unblocked form of any routine here, and for reading past its end. */
struct LapackSpace {
    LapackSpace(int m, int n) : size(5 * (m + n) + 1), work(2 * size_t(size)), reals(size_t(size)) {
    }

    int size;
    std::vector<std::complex<double>> work;
    std::vector<double> reals;
};

char *element(void *matrix, cudaDataType type, int64_t index) {
    return static_cast<char *>(matrix) + size_t(index) * element_bytes(type);
}

/* A matrix, copied for a while to memory with a spare column: OpenBLAS's complex gemv reads past the end of a row. */
class Padded {
  public:
    Padded(void *matrix, cudaDataType type, int rows, int columns, int leading)
        : original(matrix), bytes(columns > 0 ? size_t((columns - 1) * leading + rows) * element_bytes(type) : 0),
          copy(bytes + 2 * size_t(leading) * element_bytes(type)) {
        std::copy_n(static_cast<char *>(original), bytes, copy.data());
    }

    ~Padded() {
        std::copy_n(copy.data(), bytes, static_cast<char *>(original));
    }

    void *data() {
        return copy.data();
    }

  private:
    void *original;
    size_t bytes;
    std::vector<char> copy;
};

void require_finite(const char *name, void *a, cudaDataType type, int rows, int columns, int leading) {
    int parts = real_type(type) == type ? 1 : 2;
    for (int column = 0; column < columns; column++) {
        const void *first = element(a, type, int64_t{column} * leading);
        for (int i = 0; i < rows * parts; i++)
            REQUIRE(std::isfinite(real_type(type) == CUDA_R_32F ? static_cast<const float *>(first)[i]
                                                                : static_cast<const double *>(first)[i]),
                    "%s: the matrix is not finite", name);
    }
}

cusolverStatus_t ask_for_workspaces(size_t *device_bytes, size_t *host_bytes) {
    *device_bytes = SOLVER_WORKSPACE;
    *host_bytes = HOST_WORKSPACE;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t ask_for_elements(int *lwork) {
    *lwork = int(SOLVER_WORKSPACE);
    return CUSOLVER_STATUS_SUCCESS;
}

void claim_workspaces(Routine &routine, void *device, size_t device_bytes, void *host, size_t host_bytes) {
    routine.claim_workspace(device, device_bytes);
    REQUIRE(host && host_bytes >= HOST_WORKSPACE, "cuSOLVER: the host's workspace is too small");
    memset(host, 0xff, HOST_WORKSPACE);
}

cusolverStatus_t orgqr(cusolverDnHandle_t handle, cudaDataType type, int m, int n, int k, void *a, int lda,
                       const void *tau, void *work, int lwork, int *info) {
    Lock lock;
    Routine routine(handle, "orgqr");
    REQUIRE(m >= n && n >= k && k >= 0, "orgqr: m, n and k are %d, %d and %d", m, n, k);
    routine.claim_matrix(a, type, m, n, lda, "A");
    routine.claim_matrix(tau, type, 1, k, 1, "tau");
    routine.claim(info, sizeof *info, "info");
    routine.claim_workspace(work, size_t(lwork) * element_bytes(type));
    return routine.queue([=] {
        LapackSpace space(m, n);
        by_type(type, sorgqr_, dorgqr_, cungqr_, zungqr_)(&m, &n, &k, a, &lda, tau, space.work.data(), &space.size,
                                                          info);
    });
}

void run_syev(cusolverEigMode_t mode, cublasFillMode_t triangle, cudaDataType type, int n, void *a, int lda, void *w,
              int *info) {
    require_finite("syevd", a, type, n, n, lda);
    const char *jobz = mode == CUSOLVER_EIG_MODE_VECTOR ? "V" : "N",
               *uplo = triangle == CUBLAS_FILL_MODE_UPPER ? "U" : "L";
    LapackSpace space(n, n);
    if (real_type(type) == type)
        (type == CUDA_R_32F ? ssyev_ : dsyev_)(jobz, uplo, &n, a, &lda, w, space.work.data(), &space.size, info, 1, 1);
    else
        (type == CUDA_C_32F ? cheev_ : zheev_)(jobz, uplo, &n, Padded(a, type, n, n, lda).data(), &lda, w,
                                               space.work.data(), &space.size, space.reals.data(), info, 1, 1);
}

void run_gesvd(char job, cudaDataType type, int m, int n, void *a, int lda, void *s, void *u, int ldu, void *vt,
               int ldvt, int *info) {
    require_finite("gesvd", a, type, m, n, lda);
    LapackSpace space(m, n);
    if (real_type(type) == type)
        (type == CUDA_R_32F ? sgesvd_ : dgesvd_)(&job, &job, &m, &n, a, &lda, s, u, &ldu, vt, &ldvt, space.work.data(),
                                                 &space.size, info, 1, 1);
    else
        (type == CUDA_C_32F ? cgesvd_ : zgesvd_)(&job, &job, &m, &n, Padded(a, type, m, n, lda).data(), &lda, s, u,
                                                 &ldu, Padded(vt, type, n, job == 'N' ? 0 : n, ldvt).data(), &ldvt,
                                                 space.work.data(), &space.size, space.reals.data(), info, 1, 1);
}

template <class Real>
Real conjugate(Real value) {
    return value;
}

cuComplex conjugate(cuComplex value) {
    return cuConjf(value);
}

cuDoubleComplex conjugate(cuDoubleComplex value) {
    return cuConj(value);
}

template <class T>
void take_adjoint(T *matrix, int n, int leading) {
    for (int column = 0; column < n; column++) {
        for (int row = column; row < n; row++) {
            T below = matrix[row + column * leading], above = matrix[column + row * leading];
            matrix[row + column * leading] = conjugate(above);
            matrix[column + row * leading] = conjugate(below);
        }
    }
}

template <class T, class Real>
cusolverStatus_t gesvdj_batched(cusolverDnHandle_t handle, cudaDataType type, cusolverEigMode_t mode, int m, int n,
                                T *a, int lda, Real *s, T *u, int ldu, T *v, int ldv, T *work, int lwork, int *info,
                                gesvdjInfo_t options, int count) {
    Lock lock;
    Routine routine(handle, "gesvdjBatched");
    REQUIRE(options && count > 0 && m <= JACOBI_SIDE && n <= JACOBI_SIDE, "gesvdjBatched: %d matrices of %d by %d",
            count, m, n);
    int64_t k = std::min(m, n), items = count;
    routine.claim_matrix(a, type, m, n * items, lda, "A");
    routine.claim_matrix(s, real_type(type), k, items, k, "S");
    routine.claim_matrix(u, type, m, m * items, ldu, "U");
    routine.claim_matrix(v, type, n, n * items, ldv, "V");
    routine.claim(info, size_t(count) * sizeof *info, "info");
    routine.claim_workspace(work, size_t(lwork) * sizeof(T));
    return routine.queue([=] {
        bool vectors = mode == CUSOLVER_EIG_MODE_VECTOR;
        for (int64_t i = 0; i < items; i++) {
            run_gesvd(vectors ? 'A' : 'N', type, m, n, a + i * lda * n, lda, s + i * k, u + i * ldu * m, ldu,
                      v + i * ldv * n, ldv, info + i);
            if (vectors)
                take_adjoint(v + i * ldv * n, n, ldv);
        }
    });
}

} // namespace

/* ---- QR ---- */

cusolverStatus_t cusolverDnXgeqrf_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, int64_t, int64_t, cudaDataType,
                                             const void *, int64_t, cudaDataType, const void *, cudaDataType,
                                             size_t *device_bytes, size_t *host_bytes) {
    return ask_for_workspaces(device_bytes, host_bytes);
}

cusolverStatus_t cusolverDnXgeqrf(cusolverDnHandle_t handle, cusolverDnParams_t, int64_t rows, int64_t columns,
                                  cudaDataType type, void *a, int64_t leading, cudaDataType tau_type, void *tau,
                                  cudaDataType compute, void *device, size_t device_bytes, void *host,
                                  size_t host_bytes, int *info) {
    Lock lock;
    Routine routine(handle, "geqrf");
    REQUIRE(tau_type == type && compute == type, "geqrf: the types differ");
    routine.claim_matrix(a, type, rows, columns, leading, "A");
    routine.claim_matrix(tau, type, 1, std::min(rows, columns), 1, "tau");
    routine.claim(info, sizeof *info, "info");
    claim_workspaces(routine, device, device_bytes, host, host_bytes);
    return routine.queue([=, m = int(rows), n = int(columns), lda = int(leading)] {
        LapackSpace space(m, n);
        by_type(type, sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_)(&m, &n, a, &lda, tau, space.work.data(), &space.size, info);
    });
}

#define ORGQR(name, T, type)                                                                                           \
    cusolverStatus_t name##_bufferSize(cusolverDnHandle_t, int, int, int, const T *, int, const T *, int *lwork) {     \
        return ask_for_elements(lwork);                                                                                \
    }                                                                                                                  \
    cusolverStatus_t name(cusolverDnHandle_t handle, int m, int n, int k, T *a, int lda, const T *tau, T *work,        \
                          int lwork, int *info) {                                                                      \
        return orgqr(handle, type, m, n, k, a, lda, tau, work, lwork, info);                                           \
    }
ORGQR(cusolverDnSorgqr, float, CUDA_R_32F)
ORGQR(cusolverDnDorgqr, double, CUDA_R_64F)
ORGQR(cusolverDnCungqr, cuComplex, CUDA_C_32F)
ORGQR(cusolverDnZungqr, cuDoubleComplex, CUDA_C_64F)

/* ---- Hermitian eigenvalues ---- */

cusolverStatus_t cusolverDnXsyevBatched_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, cusolverEigMode_t,
                                                   cublasFillMode_t, int64_t, cudaDataType, const void *, int64_t,
                                                   cudaDataType, const void *, cudaDataType, size_t *device_bytes,
                                                   size_t *host_bytes, int64_t) {
    return ask_for_workspaces(device_bytes, host_bytes);
}

cusolverStatus_t cusolverDnXsyevBatched(cusolverDnHandle_t handle, cusolverDnParams_t, cusolverEigMode_t mode,
                                        cublasFillMode_t triangle, int64_t n, cudaDataType type, void *a, int64_t lda,
                                        cudaDataType w_type, void *w, cudaDataType compute, void *device,
                                        size_t device_bytes, void *host, size_t host_bytes, int *info, int64_t count) {
    Lock lock;
    Routine routine(handle, "syevd");
    REQUIRE(w_type == real_type(type) && compute == type, "syevd: the types do not go together");
    REQUIRE(count > 0 && n * lda * count <= INT32_MAX, "syevd: a batch of %ld is too small or too large", count);
    routine.claim_matrix(a, type, n, n * count, lda, "A");
    routine.claim_matrix(w, w_type, n, count, n, "W");
    routine.claim(info, size_t(count) * sizeof *info, "info");
    claim_workspaces(routine, device, device_bytes, host, host_bytes);
    return routine.queue([=] {
        for (int64_t i = 0; i < count; i++)
            run_syev(mode, triangle, type, int(n), element(a, type, i * n * lda), int(lda), element(w, w_type, i * n),
                     info + i);
    });
}

cusolverStatus_t cusolverDnXsyevd_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, cusolverEigMode_t,
                                             cublasFillMode_t, int64_t, cudaDataType, const void *, int64_t,
                                             cudaDataType, const void *, cudaDataType, size_t *device_bytes,
                                             size_t *host_bytes) {
    return ask_for_workspaces(device_bytes, host_bytes);
}

cusolverStatus_t cusolverDnXsyevd(cusolverDnHandle_t handle, cusolverDnParams_t params, cusolverEigMode_t mode,
                                  cublasFillMode_t triangle, int64_t n, cudaDataType type, void *a, int64_t lda,
                                  cudaDataType w_type, void *w, cudaDataType compute, void *device, size_t device_bytes,
                                  void *host, size_t host_bytes, int *info) {
    return cusolverDnXsyevBatched(handle, params, mode, triangle, n, type, a, lda, w_type, w, compute, device,
                                  device_bytes, host, host_bytes, info, 1);
}

/* ---- The SVD ---- */

cusolverStatus_t cusolverDnXgesvd_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, signed char, signed char, int64_t,
                                             int64_t, cudaDataType, const void *, int64_t, cudaDataType, const void *,
                                             cudaDataType, const void *, int64_t, cudaDataType, const void *, int64_t,
                                             cudaDataType, size_t *device_bytes, size_t *host_bytes) {
    return ask_for_workspaces(device_bytes, host_bytes);
}

cusolverStatus_t cusolverDnXgesvd(cusolverDnHandle_t handle, cusolverDnParams_t, signed char jobu, signed char jobvt,
                                  int64_t m, int64_t n, cudaDataType type, void *a, int64_t lda, cudaDataType s_type,
                                  void *s, cudaDataType u_type, void *u, int64_t ldu, cudaDataType vt_type, void *vt,
                                  int64_t ldvt, cudaDataType compute, void *device, size_t device_bytes, void *host,
                                  size_t host_bytes, int *info) {
    Lock lock;
    Routine routine(handle, "gesvd");
    REQUIRE(m >= n, "gesvd: a matrix of %ld by %ld is wide", m, n);
    REQUIRE(s_type == real_type(type) && u_type == type && vt_type == type && compute == type,
            "gesvd: the types do not go together");
    REQUIRE(jobu == jobvt && (jobu == 'N' || jobu == 'S' || jobu == 'A'), "gesvd: these jobs are not modelled");
    routine.claim_matrix(a, type, m, n, lda, "A");
    routine.claim_matrix(s, s_type, 1, n, 1, "S");
    routine.claim_matrix(u, type, m, jobu == 'A' ? m : jobu == 'S' ? n : 0, ldu, "U");
    routine.claim_matrix(vt, type, n, jobvt == 'N' ? 0 : n, ldvt, "VT");
    routine.claim(info, sizeof *info, "info");
    claim_workspaces(routine, device, device_bytes, host, host_bytes);
    return routine.queue(
        [=] { run_gesvd(char(jobu), type, int(m), int(n), a, int(lda), s, u, int(ldu), vt, int(ldvt), info); });
}

cusolverStatus_t cusolverDnCreateGesvdjInfo(gesvdjInfo_t *options) {
    *options = new gesvdjInfo;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroyGesvdjInfo(gesvdjInfo_t options) {
    delete options;
    return CUSOLVER_STATUS_SUCCESS;
}

#define GESVDJ(name, T, Real, type)                                                                                    \
    cusolverStatus_t name##_bufferSize(cusolverDnHandle_t, cusolverEigMode_t, int, int, const T *, int, const Real *,  \
                                       const T *, int, const T *, int, int *lwork, gesvdjInfo_t, int) {                \
        return ask_for_elements(lwork);                                                                                \
    }                                                                                                                  \
    cusolverStatus_t name(cusolverDnHandle_t handle, cusolverEigMode_t mode, int m, int n, T *a, int lda, Real *s,     \
                          T *u, int ldu, T *v, int ldv, T *work, int lwork, int *info, gesvdjInfo_t options,           \
                          int count) {                                                                                 \
        return gesvdj_batched(handle, type, mode, m, n, a, lda, s, u, ldu, v, ldv, work, lwork, info, options, count); \
    }
GESVDJ(cusolverDnSgesvdjBatched, float, float, CUDA_R_32F)
GESVDJ(cusolverDnDgesvdjBatched, double, double, CUDA_R_64F)
GESVDJ(cusolverDnCgesvdjBatched, cuComplex, float, CUDA_C_32F)
GESVDJ(cusolverDnZgesvdjBatched, cuDoubleComplex, double, CUDA_C_64F)
