/* Stand-ins for cuSOLVER's potrf and getrf, and for cuBLAS's trsm. */
#include <emulator/cusolver.h>

using namespace emulator;

extern "C" {
using Potrf = void(const char *uplo, const int *n, void *a, const int *lda, int *info, size_t);
using Getrf = void(const int *m, const int *n, void *a, const int *lda, int *ipiv, int *info);
using Trsm = void(const char *side, const char *uplo, const char *transa, const char *diag, const int *m, const int *n,
                  const void *alpha, const void *a, const int *lda, void *b, const int *ldb, size_t, size_t, size_t,
                  size_t);
Potrf spotrf_, dpotrf_, cpotrf_, zpotrf_;
Getrf sgetrf_, dgetrf_, cgetrf_, zgetrf_;
Trsm strsm_, dtrsm_, ctrsm_, ztrsm_;
}

namespace {

const char *letter_of(cublasFillMode_t mode) {
    REQUIRE(mode == CUBLAS_FILL_MODE_UPPER || mode == CUBLAS_FILL_MODE_LOWER, "the fill mode %d names no triangle",
            mode);
    return mode == CUBLAS_FILL_MODE_UPPER ? "U" : "L";
}

cusolverStatus_t ask_for_workspaces(size_t *on_device, size_t *on_host) {
    *on_device = *on_host = SOLVER_WORKSPACE;
    return CUSOLVER_STATUS_SUCCESS;
}

void claim_workspaces(Routine &routine, void *on_device, size_t device_bytes, void *on_host, size_t host_bytes) {
    routine.claim_workspace(on_device, device_bytes);
    REQUIRE(on_host && host_bytes >= SOLVER_WORKSPACE, "cuSOLVER: the host's workspace has only %zu bytes", host_bytes);
    memset(on_host, 0xff, host_bytes);
}

template <class T>
cublasStatus_t trsm(cudaDataType type, cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t mode,
                    cublasOperation_t operation, cublasDiagType_t diagonal, int m, int n, const T *alpha, const T *a,
                    int lda, T *b, int ldb) {
    Lock lock;
    Routine routine(handle, "cublasTrsm");
    int order = side == CUBLAS_SIDE_LEFT ? m : n;
    routine.claim_matrix(a, type, order, order, lda, "A");
    routine.claim_matrix(b, type, m, n, ldb, "B");
    const char *half = letter_of(mode), *turn = operation == CUBLAS_OP_N ? "N" : operation == CUBLAS_OP_T ? "T" : "C";
    cusolverStatus_t status = routine.queue([=, factor = *alpha] {
        by_type(type, strsm_, dtrsm_, ctrsm_, ztrsm_)(side == CUBLAS_SIDE_LEFT ? "L" : "R", half, turn,
                                                      diagonal == CUBLAS_DIAG_UNIT ? "U" : "N", &m, &n, &factor, a,
                                                      &lda, b, &ldb, 1, 1, 1, 1);
    });
    return status == CUSOLVER_STATUS_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

} // namespace

cusolverStatus_t cusolverDnXpotrf_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, cublasFillMode_t, int64_t,
                                             cudaDataType, const void *, int64_t, cudaDataType, size_t *on_device,
                                             size_t *on_host) {
    return ask_for_workspaces(on_device, on_host);
}

cusolverStatus_t cusolverDnXpotrf(cusolverDnHandle_t handle, cusolverDnParams_t, cublasFillMode_t mode, int64_t n,
                                  cudaDataType type, void *a, int64_t lda, cudaDataType compute_type, void *on_device,
                                  size_t device_bytes, void *on_host, size_t host_bytes, int *info) {
    Lock lock;
    Routine routine(handle, "cusolverDnXpotrf");
    REQUIRE(compute_type == type, "cusolverDnXpotrf: the two types differ");
    routine.claim_matrix(a, type, n, n, lda, "A");
    routine.claim(info, sizeof *info, "info");
    claim_workspaces(routine, on_device, device_bytes, on_host, host_bytes);
    return routine.queue([=, half = letter_of(mode), order = int(n), leading = int(lda)] {
        by_type(type, spotrf_, dpotrf_, cpotrf_, zpotrf_)(half, &order, a, &leading, info, 1);
    });
}

cusolverStatus_t cusolverDnXgetrf_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, int64_t, int64_t, cudaDataType,
                                             const void *, int64_t, cudaDataType, size_t *on_device, size_t *on_host) {
    return ask_for_workspaces(on_device, on_host);
}

cusolverStatus_t cusolverDnXgetrf(cusolverDnHandle_t handle, cusolverDnParams_t, int64_t m, int64_t n,
                                  cudaDataType type, void *a, int64_t lda, int64_t *pivots, cudaDataType compute_type,
                                  void *on_device, size_t device_bytes, void *on_host, size_t host_bytes, int *info) {
    Lock lock;
    Routine routine(handle, "cusolverDnXgetrf");
    REQUIRE(compute_type == type, "cusolverDnXgetrf: the two types differ");
    REQUIRE(pivots, "cusolverDnXgetrf: the stand-in always pivots");
    size_t steps = size_t(std::min(m, n));
    routine.claim_matrix(a, type, m, n, lda, "A");
    routine.claim(pivots, steps * sizeof *pivots, "the pivots");
    routine.claim(info, sizeof *info, "info");
    claim_workspaces(routine, on_device, device_bytes, on_host, host_bytes);
    return routine.queue([=, rows = int(m), columns = int(n), leading = int(lda)] {
        std::vector<int> narrow(steps);
        by_type(type, sgetrf_, dgetrf_, cgetrf_, zgetrf_)(&rows, &columns, a, &leading, narrow.data(), info);
        std::copy(narrow.begin(), narrow.end(), pivots);
    });
}

#define TRSM(function, Element, type)                                                                                  \
    cublasStatus_t function(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t mode,                       \
                            cublasOperation_t operation, cublasDiagType_t diagonal, int m, int n,                      \
                            const Element *alpha, const Element *a, int lda, Element *b, int ldb) {                    \
        return trsm(type, handle, side, mode, operation, diagonal, m, n, alpha, a, lda, b, ldb);                       \
    }
TRSM(cublasStrsm, float, CUDA_R_32F)
TRSM(cublasDtrsm, double, CUDA_R_64F)
TRSM(cublasCtrsm, cuComplex, CUDA_C_32F)
TRSM(cublasZtrsm, cuDoubleComplex, CUDA_C_64F)
