/* The handles of cuSOLVER and cuBLAS, one set for each device. */
#include "cuda/solver.h"
#include "cuda/families.h"

#include <cinttypes>
#include <vector>

namespace tensor_cuda {
namespace {

struct Handles {
    std::mutex lock;
    cusolverDnHandle_t solver = nullptr;
    cusolverDnParams_t params = nullptr;
    cublasHandle_t blas = nullptr;
    cudaStream_t stream = nullptr; /* of the last turn */
    cudaEvent_t handover = nullptr;
    std::vector<char> host_workspace;
};

/* Never destroyed, since the libraries may be unloaded first. */
Handles &handles_of(int device) {
    static Handles *const handles = new Handles[max_devices];
    return handles[device];
}

bool succeeds(const tn_kernel_call *call, cudaError_t error) {
    return check(error, call->op) == TN_OK;
}

} // namespace

/* A handle keeps device memory of its own, so each turn's work follows that of the turn before, whatever its stream. */
Solver::Solver(const tn_kernel_call *call) : owner(call), turn(handles_of(call->device.index).lock) {
    if (call->capturing) {
        tn_kernel_fail(call, TN_ERROR_STATE, "cuSOLVER cannot be called while a graph is being captured");
        return;
    }
    Handles &own = handles_of(call->device.index);
    cudaStream_t stream = stream_of(call);
    bool made = (own.handover || succeeds(call, cudaEventCreateWithFlags(&own.handover, cudaEventDisableTiming))) &&
                (own.solver || ok(cusolverDnCreate(&own.solver))) &&
                (own.params || ok(cusolverDnCreateParams(&own.params))) && (own.blas || ok(cublasCreate(&own.blas)));
    if (made && own.stream != stream) {
        made = (!own.stream || succeeds(call, cudaStreamWaitEvent(stream, own.handover, 0))) &&
               ok(cusolverDnSetStream(own.solver, stream)) && ok(cublasSetStream(own.blas, stream));
        own.stream = made ? stream : nullptr;
    }
    handle = own.solver;
    params = own.params;
    blas = own.blas;
    ready = made;
}

Solver::~Solver() {
    if (ready)
        dismiss(cudaEventRecord(handles_of(owner->device.index).handover, stream_of(owner)));
}

bool Solver::ok(cusolverStatus_t status) const {
    if (status != CUSOLVER_STATUS_SUCCESS)
        tn_kernel_fail(owner, status == CUSOLVER_STATUS_ALLOC_FAILED ? TN_ERROR_MEMORY : TN_ERROR_DEVICE,
                       "cuSOLVER error %d", static_cast<int>(status));
    return status == CUSOLVER_STATUS_SUCCESS;
}

bool Solver::ok(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS)
        tn_kernel_fail(owner, status == CUBLAS_STATUS_ALLOC_FAILED ? TN_ERROR_MEMORY : TN_ERROR_DEVICE,
                       "cuBLAS error %d", static_cast<int>(status));
    return status == CUBLAS_STATUS_SUCCESS;
}

void *Solver::host_workspace(size_t bytes) const {
    std::vector<char> &memory = handles_of(owner->device.index).host_workspace;
    if (bytes > memory.size() && memory.size() > 1 &&
        !succeeds(owner, cudaStreamSynchronize(stream_of(owner)))) /* queued work may still use the old memory */
        return nullptr;
    memory.resize(std::max({bytes, memory.size(), size_t{1}}));
    return memory.data();
}

bool fits_solver(const tn_kernel_call *call, int64_t rows, int64_t columns) {
    if (std::max(rows, columns) <= INT32_MAX && rows * columns <= INT32_MAX)
        return true;
    tn_kernel_fail(call, TN_ERROR_UNSUPPORTED,
                   "a matrix can have at most %d elements, but this one is [%" PRId64 ", %" PRId64 "]", INT32_MAX, rows,
                   columns);
    return false;
}

void *column_major_copy(const tn_kernel_call *call, const tn_array *matrices) {
    int ndim = matrices->ndim;
    int64_t strides[TN_MAX_DIMS], step = rows_of(matrices) * columns_of(matrices);
    strides[ndim - 2] = 1;
    strides[ndim - 1] = rows_of(matrices);
    for (int d = ndim - 3; d >= 0; d--) {
        strides[d] = step;
        step *= matrices->shape[d];
    }
    tn_array copy = *matrices;
    copy.strides = strides;
    copy.data = scratch<char>(call, std::max<int64_t>(matrices->numel, 1) * element_bytes(matrices));
    return copy.data && (copy.numel == 0 || copy_array(call, &copy, matrices) == TN_KERNEL_DONE) ? copy.data : nullptr;
}

} // namespace tensor_cuda
