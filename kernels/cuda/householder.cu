/* Householder reflectors. cuSOLVER takes one matrix at a time, so small ones have kernels of our own, which take the
   whole batch in one launch: a block finds the reflectors of a matrix, and a thread applies them to one vector. Large
   products with Q are left to the composed form of ormqr, which is matrix products. */
#include "cuda/spectral.cuh"

namespace tensor_cuda {

constexpr int small_side = 64;

static DEVICE Number minus(Number a, Number b) {
    return {a.real - b.real, a.imag - b.imag};
}

/* Elements that lie `step` apart, and may be seen conjugated. */
struct Line {
    Elements elements;
    int64_t first, step;
    bool conjugated;

    DEVICE Number get(int i) const {
        return conjugate_if(conjugated, elements.load<Number>(first + i * step));
    }

    DEVICE void set(int i, Number value) const {
        elements.store(first + i * step, conjugate_if(conjugated, value));
    }
};

/* x = (I - tau v v^H) x, where v is 1 at `start` and 0 before it. */
static __device__ __attribute__((noinline)) void reflect(Line x, Line v, Number tau, int start, int length) {
    Number along = x.get(start);
    for (int i = start + 1; i < length; i++)
        along = plus(along, times(conjugate_if(true, v.get(i)), x.get(i)));
    along = times(tau, along);
    x.set(start, minus(x.get(start), along));
    for (int i = start + 1; i < length; i++)
        x.set(i, minus(x.get(i), times(v.get(i), along)));
}

/* ---- Finding reflectors ---- */

/* With LAPACK's choices: the diagonal is real and opposes the sign of the element that it replaces, and a column that
   is already in that form gets a tau of 0. Every thread works out the reflector, and then takes one column. */
static __global__ void __launch_bounds__(small_side) find_reflectors(Elements a, Elements taus, int m, int n, int k) {
    int64_t matrix = static_cast<int64_t>(blockIdx.x) * m * n;
    int thread = static_cast<int>(threadIdx.x);
    for (int j = 0; j < k; j++) {
        Line v = {a, matrix + j * m, 1, false};
        Number alpha = v.get(j);
        double rest = fabs(alpha.imag);
        for (int i = j + 1; i < m; i++)
            rest = hypot(rest, hypot(v.get(i).real, v.get(i).imag));
        double beta = rest == 0 ? alpha.real : -copysign(hypot(alpha.real, rest), alpha.real);
        Number tau = rest == 0 ? Number{0, 0} : Number{(beta - alpha.real) / beta, -alpha.imag / beta};
        __syncthreads();
        if (thread == j) {
            v.set(j, {beta, 0});
            taus.store(static_cast<int64_t>(blockIdx.x) * k + j, tau);
        } else if (thread > j && thread < m && rest != 0) {
            v.set(thread, Math<Number>::formula_div(v.get(thread), {alpha.real - beta, alpha.imag}));
        }
        __syncthreads();
        if (thread > j && thread < n && rest != 0)
            reflect({a, matrix + thread * m, 1, false}, v, conjugate_if(true, tau), j, m);
        __syncthreads();
    }
}

static tn_kernel_result geqrf(const tn_kernel_call *call) {
    const tn_array *a = &call->results[0], *tau = &call->results[1];
    int64_t m = rows_of(a), n = columns_of(a), k = std::min(m, n), count = matrix_count(a);
    if (!fits_solver(call, m, n) || copy_array(call, a, call->args[0].array) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    if (std::max(m, n) <= small_side)
        return launch(call, find_reflectors, count, std::max(m, n) <= warp_threads ? warp_threads : small_side,
                      elements_of(a), elements_of(tau), int(m), int(n), int(k));
    Solver solver(call);
    Workspaces space;
    cudaDataType type = data_type_of(a->dtype);
    int *info = solver ? scratch<int>(call, 1) : nullptr; /* it could only report a bad argument */
    bool ok = info &&
              solver.ok(cusolverDnXgeqrf_bufferSize(solver.handle, solver.params, m, n, type, a->data, m, type,
                                                    tau->data, type, &space.device_bytes, &space.host_bytes)) &&
              space.allocate(call, solver);
    for (int64_t i = 0; ok && i < count; i++)
        ok = solver.ok(cusolverDnXgeqrf(solver.handle, solver.params, m, n, type, nth_item(a, i, m * n), m, type,
                                        nth_item(tau, i, k), type, space.device, space.device_bytes, space.host,
                                        space.host_bytes, info));
    return ok ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

/* ---- Applying them ---- */

struct Application {
    Elements packed, taus, result;
    int64_t count;   /* of vectors in the whole batch */
    int64_t vectors; /* in one matrix of the result: its columns from the left, and otherwise its rows */
    int64_t packed_columns;
    int length, reflectors;
    bool left, adjoint, from_identity;
};

/* From the right, the conjugate of a row is multiplied by the adjoint. */
static __global__ void __launch_bounds__(block_threads) apply_reflectors(const __grid_constant__ Application job) {
    if (global_thread() >= job.count)
        return;
    int64_t matrix = global_thread() / job.vectors, vector = global_thread() % job.vectors;
    int64_t start = matrix * job.vectors * job.length;
    Line x = job.left ? Line{job.result, start + vector * job.length, 1, false}
                      : Line{job.result, start + vector, job.vectors, true};
    for (int i = 0; job.from_identity && i < job.length; i++)
        x.set(i, {i == vector ? 1.0 : 0.0, 0});
    bool adjoint = job.adjoint == job.left;
    for (int turn = 0; turn < job.reflectors; turn++) {
        int j = adjoint ? turn : job.reflectors - 1 - turn;
        Line v = {job.packed, (matrix * job.packed_columns + j) * job.length, 1, false};
        reflect(x, v, conjugate_if(adjoint, job.taus.load<Number>(matrix * job.reflectors + j)), j, job.length);
    }
}

static tn_kernel_result apply_small(const tn_kernel_call *call, bool left, bool adjoint, bool from_identity) {
    const tn_array *packed = call->args[0].array, *tau = call->args[1].array, *result = &call->results[0];
    Application job;
    memset(&job, 0, sizeof job);
    job.packed.data = column_major_copy(call, packed);
    if (!job.packed.data)
        return TN_KERNEL_FAILED;
    job.taus.data = tau->numel > 0 ? tau->data : nullptr;
    job.result.data = result->data;
    job.packed.dtype = job.taus.dtype = job.result.dtype = result->dtype;
    job.vectors = left ? columns_of(result) : rows_of(result);
    job.count = matrix_count(result) * job.vectors;
    job.packed_columns = columns_of(packed);
    job.length = static_cast<int>(rows_of(packed));
    job.reflectors = static_cast<int>(tau->shape[tau->ndim - 1]);
    job.left = left;
    job.adjoint = adjoint;
    job.from_identity = from_identity;
    return launch(call, apply_reflectors, divide_up(job.count, block_threads), block_threads, job);
}

template <class T, class Query, class Routine>
static tn_kernel_result form_large(const tn_kernel_call *call, Query query, Routine orgqr) {
    const tn_array *q = &call->results[0], *tau = call->args[1].array;
    if (!fits_solver(call, rows_of(q), columns_of(q)) || copy_array(call, q, call->args[0].array) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    int m = int(rows_of(q)), n = int(columns_of(q)), k = int(tau->shape[tau->ndim - 1]), lwork = 0;
    Solver solver(call);
    if (!solver || !solver.ok(query(solver.handle, m, n, k, data_of<T>(q), m, data_of<T>(tau), &lwork)))
        return TN_KERNEL_FAILED;
    T *work = scratch<T>(call, std::max(lwork, 1));
    int *info = work ? scratch<int>(call, 1) : nullptr;
    bool ok = info != nullptr;
    for (int64_t i = 0; ok && i < matrix_count(q); i++)
        ok = solver.ok(
            orgqr(solver.handle, m, n, k, data_of<T>(q) + i * m * n, m, data_of<T>(tau) + i * k, work, lwork, info));
    return ok ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

static tn_kernel_result householder_product(const tn_kernel_call *call) {
    const tn_array *tau = call->args[1].array;
    if (rows_of(&call->results[0]) > INT32_MAX)
        return tn_kernel_fail(call, TN_ERROR_UNSUPPORTED, "a matrix can have at most %d rows", INT32_MAX);
    /* cuSOLVER wants its complex numbers aligned to their whole size. */
    if (rows_of(&call->results[0]) <= small_side || tau->numel == 0 || !is_aligned(tau->data, element_bytes(tau)))
        return apply_small(call, true, false, true);
    switch (call->dtype) {
    case TN_FLOAT32:
        return form_large<float>(call, cusolverDnSorgqr_bufferSize, cusolverDnSorgqr);
    case TN_FLOAT64:
        return form_large<double>(call, cusolverDnDorgqr_bufferSize, cusolverDnDorgqr);
    case TN_COMPLEX64:
        return form_large<cuComplex>(call, cusolverDnCungqr_bufferSize, cusolverDnCungqr);
    default:
        return form_large<cuDoubleComplex>(call, cusolverDnZungqr_bufferSize, cusolverDnZungqr);
    }
}

static tn_kernel_result ormqr(const tn_kernel_call *call) {
    if (rows_of(call->args[0].array) > small_side)
        return TN_KERNEL_DECLINED;
    if (copy_array(call, &call->results[0], call->args[2].array) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    return apply_small(call, call->args[3].integer, call->args[4].integer, false);
}

tn_status register_householder() {
    return register_kernels({{"geqrf", geqrf}, {"linalg_householder_product", householder_product}, {"ormqr", ormqr}});
}

} // namespace tensor_cuda
