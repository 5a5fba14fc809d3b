/* What the stand-ins for cuSOLVER's and cuBLAS's routines share. They compute with LAPACK, or with plain loops.

   A routine takes the Lock, makes a Routine, claims what it touches, and returns what `queue` gives. */
#ifndef TESTS_EMULATOR_CUSOLVER_H
#define TESTS_EMULATOR_CUSOLVER_H

#include <emulator/emulator.h>

#include <cublas_v2.h>
#include <cusolverDn.h>

struct cusolverDnContext {
    int device;
    cudaStream_t stream;
};

struct cublasContext {
    int device;
    cudaStream_t stream;
};

namespace emulator {

/* What every _bufferSize stand-in asks for, in bytes or in elements. */
constexpr size_t SOLVER_WORKSPACE = 512;

/* It is a fault if the type is not one of LAPACK's four. */
size_t element_bytes(cudaDataType type);

template <class Function>
Function *by_type(cudaDataType type, Function *float32, Function *float64, Function *complex64, Function *complex128) {
    return type == CUDA_R_32F ? float32 : type == CUDA_R_64F ? float64 : type == CUDA_C_32F ? complex64 : complex128;
}

class Routine {
  public:
    /* It is a fault if the handle is another device's, has no stream, or has one that is being captured. */
    Routine(cusolverDnHandle_t handle, const char *name);
    Routine(cublasHandle_t handle, const char *name);

    /* It is a fault unless the memory is the device's, and a matrix is aligned and has a valid leading dimension. */
    void claim(const void *memory, size_t bytes, const char *what);
    void claim_matrix(const void *matrix, cudaDataType type, int64_t rows, int64_t columns, int64_t leading,
                      const char *what);
    /* It is a fault if there are fewer than SOLVER_WORKSPACE bytes. They are overwritten. */
    void claim_workspace(void *memory, size_t bytes);

    /* `run` is called later, so it must capture by value. */
    cusolverStatus_t queue(std::function<void()> run);

  private:
    Routine(int handle_device, cudaStream_t handle_stream, const char *name);

    int device;
    cudaStream_t stream;
    Work work;
    void *workspace = nullptr;
};

} // namespace emulator

#endif
