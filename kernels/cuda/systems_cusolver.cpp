/* Cholesky and LU through cuSOLVER's 64-bit interface, and triangular solves through cuBLAS. */
#include "cuda/families.h"
#include "cuda/systems.h"

namespace tensor_cuda {
namespace {

/* Sizes from a query, and then the memory. */
struct Workspace {
    size_t device_bytes = 0, host_bytes = 0;
    void *device = nullptr, *host = nullptr;

    bool allocate(const tn_kernel_call *call, const Solver &solver) {
        return (device = tn_kernel_scratch(call, std::max<size_t>(device_bytes, 1))) &&
               (host = solver.host_workspace(host_bytes));
    }
};

void *element_at(const tn_array *array, int64_t index) {
    return static_cast<char *>(array->data) + index * element_bytes(array);
}

cublasFillMode_t fill_mode(bool upper) {
    return upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
}

template <class T, class Routine>
tn_kernel_result substitute_each(const tn_kernel_call *call, int64_t count, int64_t columns, Routine trsm, T one) {
    Solver solver(call);
    const tn_array *a = call->args[0].array, *x = call->results;
    int64_t down = a->strides[a->ndim - 2], across = a->strides[a->ndim - 1];
    bool transposed = down != 1, upper = call->args[2].integer, done = static_cast<bool>(solver);
    int order = static_cast<int>(rows_of(a)), leading = static_cast<int>(std::max(down, across));
    BatchOffsets offsets = batch_offsets(a, 2, x);
    for (int64_t i = 0; i < count && done; i++)
        done = solver.ok(trsm(solver.blas, CUBLAS_SIDE_LEFT, fill_mode(upper != transposed),
                              transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                              call->args[3].integer ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, order,
                              static_cast<int>(columns), &one, static_cast<const T *>(a->data) + offsets.of(i), leading,
                              static_cast<T *>(x->data) + i * order * columns, order));
    return done ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

} // namespace

tn_kernel_result cholesky_by_cusolver(const tn_kernel_call *call) {
    const tn_array *factors = &call->results[0], *info = &call->results[1];
    int64_t order = rows_of(factors);
    cudaDataType type = data_type_of(factors->dtype);
    cublasFillMode_t mode = fill_mode(call->args[1].integer);
    Solver solver(call);
    Workspace work;
    bool done = solver &&
                solver.ok(cusolverDnXpotrf_bufferSize(solver.handle, solver.params, mode, order, type, factors->data,
                                                      order, type, &work.device_bytes, &work.host_bytes)) &&
                work.allocate(call, solver);
    for (int64_t i = 0; i < info->numel && done; i++)
        done = solver.ok(cusolverDnXpotrf(
            solver.handle, solver.params, mode, order, type, element_at(factors, i * order * order), order, type,
            work.device, work.device_bytes, work.host, work.host_bytes, static_cast<int *>(info->data) + i));
    return done ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

tn_kernel_result lu_by_cusolver(const tn_kernel_call *call) {
    const tn_array *factors = &call->results[0], *pivots = &call->results[1], *info = &call->results[2];
    int64_t rows = rows_of(factors), columns = columns_of(factors);
    cudaDataType type = data_type_of(factors->dtype);
    tn_array wide_pivots = *pivots;
    wide_pivots.dtype = TN_INT64;
    if (!(wide_pivots.data = scratch<int64_t>(call, pivots->numel)))
        return TN_KERNEL_FAILED;
    Solver solver(call);
    Workspace work;
    bool done = solver &&
                solver.ok(cusolverDnXgetrf_bufferSize(solver.handle, solver.params, rows, columns, type, factors->data,
                                                      rows, type, &work.device_bytes, &work.host_bytes)) &&
                work.allocate(call, solver);
    for (int64_t i = 0; i < info->numel && done; i++)
        done = solver.ok(cusolverDnXgetrf(
            solver.handle, solver.params, rows, columns, type, element_at(factors, i * rows * columns), rows,
            static_cast<int64_t *>(wide_pivots.data) + i * std::min(rows, columns), type, work.device,
            work.device_bytes, work.host, work.host_bytes, static_cast<int *>(info->data) + i));
    return done ? copy_array(call, pivots, &wide_pivots) : TN_KERNEL_FAILED;
}

tn_kernel_result substitute_by_cublas(const tn_kernel_call *call, int64_t count, int64_t columns) {
    switch (call->dtype) {
    case TN_FLOAT32:
        return substitute_each(call, count, columns, cublasStrsm, 1.0f);
    case TN_FLOAT64:
        return substitute_each(call, count, columns, cublasDtrsm, 1.0);
    case TN_COMPLEX64:
        return substitute_each(call, count, columns, cublasCtrsm, cuComplex{1, 0});
    default:
        return substitute_each(call, count, columns, cublasZtrsm, cuDoubleComplex{1, 0});
    }
}

} // namespace tensor_cuda
