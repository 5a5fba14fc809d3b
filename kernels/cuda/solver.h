/* Turns at cuSOLVER and cuBLAS, and batches of column-major matrices as they take them. */
#ifndef KERNELS_CUDA_SOLVER_H
#define KERNELS_CUDA_SOLVER_H

#include "cuda/device.h"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <mutex>

namespace tensor_cuda {

/* Holds the device's handles for one kernel call, set to its stream. They serve no stream that is being captured,
   since many routines wait for the device. If it is false, an error has been recorded. */
class Solver {
  public:
    explicit Solver(const tn_kernel_call *call);
    ~Solver();

    explicit operator bool() const {
        return ready;
    }

    /* Whether a call succeeded. If not, these record an error. */
    bool ok(cusolverStatus_t status) const;
    bool ok(cublasStatus_t status) const;

    /* Host memory for a routine of the 64-bit interface, which lasts as long as the device's handles do, or until a
       later turn asks for more. NULL means that an error has been recorded. */
    void *host_workspace(size_t bytes) const;

    cusolverDnHandle_t handle = nullptr;
    cusolverDnParams_t params = nullptr; /* the defaults, for the 64-bit interface */
    cublasHandle_t blas = nullptr;

  private:
    const tn_kernel_call *owner;
    std::unique_lock<std::mutex> turn;
    bool ready = false;
};

/* For LAPACK's four dtypes. */
inline cudaDataType data_type_of(tn_dtype dtype) {
    return dtype == TN_FLOAT32     ? CUDA_R_32F
           : dtype == TN_FLOAT64   ? CUDA_R_64F
           : dtype == TN_COMPLEX64 ? CUDA_C_32F
                                   : CUDA_C_64F;
}

inline int64_t rows_of(const tn_array *matrices) {
    return matrices->shape[matrices->ndim - 2];
}

inline int64_t columns_of(const tn_array *matrices) {
    return matrices->shape[matrices->ndim - 1];
}

/* The size of the batch, even if the matrices are empty. */
inline int64_t matrix_count(const tn_array *matrices) {
    return around(matrices, matrices->ndim - 2).outer;
}

/* Whether a matrix of this size can be indexed with 32-bit integers. If not, it records an error. */
bool fits_solver(const tn_kernel_call *call, int64_t rows, int64_t columns);

/* Copies the matrices to scratch memory, each in column-major order. NULL means that an error has been recorded. */
void *column_major_copy(const tn_kernel_call *call, const tn_array *matrices);

} // namespace tensor_cuda

#endif
