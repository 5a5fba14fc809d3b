/* Stand-ins for the handles of cuSOLVER and cuBLAS, and the checks that their routines share. */
#include <emulator/cusolver.h>
#include <emulator/elements.h>

using namespace emulator;

struct cusolverDnParams {};

namespace emulator {

size_t element_bytes(cudaDataType type) {
    REQUIRE(type == CUDA_R_32F || type == CUDA_R_64F || type == CUDA_C_32F || type == CUDA_C_64F,
            "cuSOLVER: data type %d is not one of LAPACK's", type);
    return type == CUDA_R_32F ? 4 : type == CUDA_C_64F ? 16 : 8;
}

Routine::Routine(int handle_device, cudaStream_t handle_stream, const char *name)
    : device(handle_device), stream(handle_stream) {
    work.name = name;
    REQUIRE(device == current_device(), "%s: the handle is not the current device's", name);
    REQUIRE(device_of(stream, name) == device, "%s: the stream is another device's", name);
    REQUIRE(!is_capturing(stream), "%s: the stream is being captured", name);
}

Routine::Routine(cusolverDnHandle_t handle, const char *name) : Routine(handle->device, handle->stream, name) {
}

Routine::Routine(cublasHandle_t handle, const char *name) : Routine(handle->device, handle->stream, name) {
}

void Routine::claim(const void *memory, size_t bytes, const char *what) {
    if (bytes > 0)
        work.claim(memory, bytes, device, what);
}

void Routine::claim_matrix(const void *matrix, cudaDataType type, int64_t rows, int64_t columns, int64_t leading,
                           const char *what) {
    REQUIRE(rows >= 0 && columns >= 0 && leading >= std::max<int64_t>(rows, 1),
            "%s: %s is %ld by %ld, with leading dimension %ld", work.name, what, rows, columns, leading);
    REQUIRE(is_aligned(matrix, element_bytes(type)), "%s: %s is not aligned to its elements", work.name, what);
    if (rows > 0 && columns > 0)
        claim(matrix, size_t((columns - 1) * leading + rows) * element_bytes(type), what);
}

void Routine::claim_workspace(void *memory, size_t bytes) {
    REQUIRE(bytes >= SOLVER_WORKSPACE, "%s: the workspace has only %zu bytes", work.name, bytes);
    claim(memory, bytes, "the workspace");
    workspace = memory;
}

cusolverStatus_t Routine::queue(std::function<void()> run) {
    work.run = [run = std::move(run), spoiled = workspace] {
        if (spoiled)
            memset(spoiled, 0xff, SOLVER_WORKSPACE);
        run();
    };
    return enqueue(stream, std::move(work)) == cudaSuccess ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_EXECUTION_FAILED;
}

} // namespace emulator

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
    Lock lock;
    *handle = new cusolverDnContext{current_device(), nullptr};
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t *params) {
    *params = new cusolverDnParams;
    return CUSOLVER_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    Lock lock;
    *handle = new cublasContext{current_device(), nullptr};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}
