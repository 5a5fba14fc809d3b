/* Singular values, and the eigenvalues of Hermitian matrices, by cuSOLVER. A batch of small matrices goes to its
   batched routines, and other matrices go one at a time. A matrix that is not finite is first replaced by zeros, since
   nothing says that the iterations would end. */
#include "cuda/spectral.cuh"

namespace tensor_cuda {

constexpr int64_t batched_side = 32; /* the most that gesvdjBatched takes */
/* A batched routine needs a workspace for each matrix, so it gets this many at a time. */
constexpr int64_t batched_count = 4096;

/* ---- Screening ---- */

enum class Part : int { whole, lower, upper };

/* A block for each matrix. */
static __global__ void __launch_bounds__(block_threads)
    clear_flawed(Elements a, int64_t rows, int64_t elements, Part part, int *flawed) {
    int64_t matrix = blockIdx.x * elements;
    bool found = false;
    for (int64_t at = threadIdx.x; at < elements; at += blockDim.x) {
        Number value = a.load<Number>(matrix + at);
        if (isfinite(value.real) && isfinite(value.imag))
            continue;
        int64_t below = at % rows - at / rows;
        found = found || (part == Part::lower ? below >= 0 : part == Part::upper ? below <= 0 : true);
        a.store(matrix + at, Number{0, 0});
    }
    found = __syncthreads_or(found);
    for (int64_t at = threadIdx.x; found && at < elements; at += blockDim.x)
        a.store(matrix + at, Number{0, 0});
    if (threadIdx.x == 0)
        flawed[blockIdx.x] = found;
}

static __global__ void __launch_bounds__(block_threads) report_flawed(int *info, const int *flawed, int64_t count) {
    if (global_thread() < count && flawed[global_thread()])
        info[global_thread()] = -1;
}

/* Calls `solve`, which gives false after an error, on column-major matrices that it has made safe. It then marks the
   flawed ones in the last result. */
template <class Solve>
static tn_kernel_result screened(const tn_kernel_call *call, Elements a, int64_t rows, int64_t columns, Part part,
                                 Solve solve) {
    const tn_array *info = &call->results[call->result_count - 1];
    int *flawed = scratch<int>(call, info->numel);
    int threads = std::max(power_of_two_above(rows * columns, block_threads), warp_threads);
    if (!flawed ||
        launch(call, clear_flawed, info->numel, threads, a, rows, rows * columns, part, flawed) != TN_KERNEL_DONE ||
        !solve())
        return TN_KERNEL_FAILED;
    return launch(call, report_flawed, divide_up(info->numel, block_threads), block_threads, data_of<int>(info), flawed,
                  info->numel);
}

/* ---- Hermitian eigenvalues ---- */

struct Eigh {
    const tn_kernel_call *call;
    void *a; /* which becomes the vectors */
    const tn_array *values;
    int *info;
    int64_t n, count;
    tn_dtype dtype;
    cusolverEigMode_t mode;
    cublasFillMode_t triangle;
};

static bool eigh_singly(const Eigh &e, const Solver &solver) {
    cudaDataType type = data_type_of(e.dtype), real = data_type_of(e.values->dtype);
    Workspaces space;
    bool ok =
        solver.ok(cusolverDnXsyevd_bufferSize(solver.handle, solver.params, e.mode, e.triangle, e.n, type, e.a, e.n,
                                              real, e.values->data, type, &space.device_bytes, &space.host_bytes)) &&
        space.allocate(e.call, solver);
    for (int64_t i = 0; ok && i < e.count; i++)
        ok = solver.ok(cusolverDnXsyevd(solver.handle, solver.params, e.mode, e.triangle, e.n, type,
                                        nth_item(e.a, e.dtype, i, e.n * e.n), e.n, real, nth_item(e.values, i, e.n),
                                        type, space.device, space.device_bytes, space.host, space.host_bytes,
                                        e.info + i));
    return ok;
}

#if CUSOLVER_VERSION >= 11701 /* CUDA 12.6.2 */
static bool eigh_batched(const Eigh &e, const Solver &solver) {
    cudaDataType type = data_type_of(e.dtype), real = data_type_of(e.values->dtype);
    Workspaces space;
    bool ok = true;
    for (int64_t i = 0; ok && i < e.count; i += batched_count) {
        int64_t count = std::min(batched_count, e.count - i);
        void *a = nth_item(e.a, e.dtype, i, e.n * e.n), *values = nth_item(e.values, i, e.n);
        if (i == 0 || count < batched_count)
            ok = solver.ok(cusolverDnXsyevBatched_bufferSize(solver.handle, solver.params, e.mode, e.triangle, e.n,
                                                             type, a, e.n, real, values, type, &space.device_bytes,
                                                             &space.host_bytes, count)) &&
                 space.allocate(e.call, solver);
        ok = ok && solver.ok(cusolverDnXsyevBatched(solver.handle, solver.params, e.mode, e.triangle, e.n, type, a, e.n,
                                                    real, values, type, space.device, space.device_bytes, space.host,
                                                    space.host_bytes, e.info + i, count));
    }
    return ok;
}
#else
constexpr auto eigh_batched = eigh_singly;
#endif

static tn_kernel_result eigh(const tn_kernel_call *call) {
    const tn_array *source = call->args[0].array, *vectors = &call->results[1];
    bool wants_vectors = call->args[1].integer, upper = call->args[2].integer;
    int64_t n = rows_of(source);
    if (!fits_solver(call, n, n) || (wants_vectors && copy_array(call, vectors, source) != TN_KERNEL_DONE))
        return TN_KERNEL_FAILED;
    Eigh e = {call,
              wants_vectors ? vectors->data : column_major_copy(call, source),
              &call->results[0],
              data_of<int>(&call->results[2]),
              n,
              matrix_count(source),
              source->dtype,
              wants_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR,
              upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER};
    if (!e.a)
        return TN_KERNEL_FAILED;
    return screened(call, {e.a, e.dtype}, n, n, upper ? Part::upper : Part::lower, [&] {
        Solver solver(call);
        return solver && (e.count > 1 && n <= batched_side ? eigh_batched(e, solver) : eigh_singly(e, solver));
    });
}

/* ---- The SVD. gesvd takes no wide matrix, so that one is transposed, and its factors trade places. ---- */

/* A batch of column-major matrices in scratch memory, as they are to be read. */
struct Factors {
    void *data;
    int64_t row_stride, column_stride, matrix_stride;
    int64_t conjugated; /* a whole word, so that the struct has no padding */

    Factors transposed() const {
        return {data, column_stride, row_stride, matrix_stride, conjugated};
    }
};

static __global__ void __launch_bounds__(block_threads)
    gather_factors(Elements to, Factors from, int64_t rows, int64_t columns, int64_t count) {
    int64_t at = global_thread(), line = at / rows;
    if (at >= count)
        return;
    int64_t offset =
        line / columns * from.matrix_stride + line % columns * from.column_stride + at % rows * from.row_stride;
    to.store(at, conjugate_if(from.conjugated, Elements{from.data, to.dtype}.load<Number>(offset)));
}

static bool gather(const tn_kernel_call *call, const tn_array *to, Factors from) {
    return launch(call, gather_factors, divide_up(to->numel, block_threads), block_threads, elements_of(to), from,
                  rows_of(to), columns_of(to), to->numel) == TN_KERNEL_DONE;
}

/* For m >= n. */
struct Svd {
    const tn_kernel_call *call;
    void *a;
    const tn_array *values;
    int *info;
    int64_t m, n, count;
    tn_dtype dtype;
    bool full, vectors;
    Factors u = {}, vh = {};
};

static bool svd_singly(Svd &s, const Solver &solver) {
    int64_t m = s.m, n = s.n, u_size = s.vectors ? m * (s.full ? m : n) : 0, vh_size = s.vectors ? n * n : 0;
    s.u = {scratch_of(s.call, s.dtype, s.count * u_size), 1, m, u_size, false};
    s.vh = {scratch_of(s.call, s.dtype, s.count * vh_size), 1, n, vh_size, false};
    signed char job = !s.vectors ? 'N' : s.full ? 'A' : 'S';
    cudaDataType type = data_type_of(s.dtype), real = data_type_of(s.values->dtype);
    Workspaces space;
    bool ok = s.u.data && s.vh.data &&
              solver.ok(cusolverDnXgesvd_bufferSize(solver.handle, solver.params, job, job, m, n, type, s.a, m, real,
                                                    s.values->data, type, s.u.data, m, type, s.vh.data, n, type,
                                                    &space.device_bytes, &space.host_bytes)) &&
              space.allocate(s.call, solver);
    for (int64_t i = 0; ok && i < s.count; i++)
        ok = solver.ok(cusolverDnXgesvd(solver.handle, solver.params, job, job, m, n, type,
                                        nth_item(s.a, s.dtype, i, m * n), m, real, nth_item(s.values, i, n), type,
                                        nth_item(s.u.data, s.dtype, i, u_size), m, type,
                                        nth_item(s.vh.data, s.dtype, i, vh_size), n, type, space.device,
                                        space.device_bytes, space.host, space.host_bytes, s.info + i));
    return ok;
}

/* Jacobi's method gives square factors, and V in place of Vh. */
template <class T, class Real, class Query, class Routine>
static bool run_jacobi(Svd &s, const Solver &solver, gesvdjInfo_t options, Query query, Routine gesvdj) {
    int m = int(s.m), n = int(s.n), lwork = 0, room = 0;
    T *u = scratch<T>(s.call, s.count * m * m), *v = scratch<T>(s.call, s.count * n * n), *work = nullptr;
    s.u = {u, 1, m, m * m, false};
    s.vh = {v, n, 1, n * n, true};
    cusolverEigMode_t mode = s.vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
    bool ok = u && v;
    for (int64_t i = 0; ok && i < s.count; i += batched_count) {
        int count = int(std::min(batched_count, s.count - i));
        T *a = static_cast<T *>(s.a) + i * m * n, *ui = u + i * m * m, *vi = v + i * n * n;
        Real *values = data_of<Real>(s.values) + i * n;
        ok = solver.ok(query(solver.handle, mode, m, n, a, m, values, ui, m, vi, n, &lwork, options, count));
        if (ok && (!work || lwork > room))
            work = scratch<T>(s.call, room = std::max(lwork, 1));
        ok = ok && work &&
             solver.ok(gesvdj(solver.handle, mode, m, n, a, m, values, ui, m, vi, n, work, lwork, s.info + i, options,
                              count));
    }
    return ok;
}

static bool jacobi_by_dtype(Svd &s, const Solver &solver, gesvdjInfo_t options) {
    switch (s.dtype) {
    case TN_FLOAT32:
        return run_jacobi<float, float>(s, solver, options, cusolverDnSgesvdjBatched_bufferSize,
                                        cusolverDnSgesvdjBatched);
    case TN_FLOAT64:
        return run_jacobi<double, double>(s, solver, options, cusolverDnDgesvdjBatched_bufferSize,
                                          cusolverDnDgesvdjBatched);
    case TN_COMPLEX64:
        return run_jacobi<cuComplex, float>(s, solver, options, cusolverDnCgesvdjBatched_bufferSize,
                                            cusolverDnCgesvdjBatched);
    default:
        return run_jacobi<cuDoubleComplex, double>(s, solver, options, cusolverDnZgesvdjBatched_bufferSize,
                                                   cusolverDnZgesvdjBatched);
    }
}

/* The default options iterate to the dtype's precision, and sort the values. */
static bool svd_batched(Svd &s, const Solver &solver) {
    gesvdjInfo_t options;
    if (!solver.ok(cusolverDnCreateGesvdjInfo(&options)))
        return false;
    bool ok = jacobi_by_dtype(s, solver, options);
    return solver.ok(cusolverDnDestroyGesvdjInfo(options)) && ok;
}

static void *tall_copy(const tn_kernel_call *call, const tn_array *source) {
    int64_t shape[TN_MAX_DIMS], strides[TN_MAX_DIMS];
    int last = source->ndim - 1;
    std::copy_n(source->shape, source->ndim, shape);
    std::copy_n(source->strides, source->ndim, strides);
    if (rows_of(source) < columns_of(source)) {
        std::swap(shape[last], shape[last - 1]);
        std::swap(strides[last], strides[last - 1]);
    }
    tn_array tall = *source;
    tall.shape = shape;
    tall.strides = strides;
    return column_major_copy(call, &tall);
}

static tn_kernel_result svd(const tn_kernel_call *call) {
    const tn_array *source = call->args[0].array, *u = &call->results[0], *vh = &call->results[2];
    bool wide = rows_of(source) < columns_of(source), full = call->args[1].integer, vectors = call->args[2].integer;
    int64_t m = std::max(rows_of(source), columns_of(source)), n = std::min(rows_of(source), columns_of(source));
    void *a = fits_solver(call, m, full && vectors ? m : n) ? tall_copy(call, source) : nullptr;
    if (!a)
        return TN_KERNEL_FAILED;
    Svd s = {call, a,      &call->results[1],    data_of<int>(&call->results[3]),
             m,    n,      matrix_count(source), source->dtype,
             full, vectors};
    return screened(call, {a, s.dtype}, m, n, Part::whole, [&] {
        Solver solver(call);
        if (!solver || !(s.count > 1 && m <= batched_side ? svd_batched(s, solver) : svd_singly(s, solver)))
            return false;
        return !vectors ||
               (gather(call, u, wide ? s.vh.transposed() : s.u) && gather(call, vh, wide ? s.u.transposed() : s.vh));
    });
}

tn_status register_spectral() {
    return register_kernels({{"_eigh", eigh}, {"_svd", svd}});
}

} // namespace tensor_cuda
