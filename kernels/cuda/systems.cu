/* Cholesky, LU, triangular solves and exchanges of rows, in place on column-major matrices.

   A few large matrices go to cuSOLVER and cuBLAS. Otherwise a block takes one matrix, or one right-hand side, with its
   threads along the rows. That needs no workspace and no wait, so it also serves while a graph is captured. */
#include "cuda/families.h"
#include "cuda/group.cuh"
#include "cuda/systems.h"

namespace tensor_cuda {
namespace {

/* ---- Numbers ---- */

template <class C>
static DEVICE C minus_product(C from, C a, C b) {
    return plus(from, Math<C>::formula_neg(times(a, b)));
}

template <class C>
static DEVICE C conjugate(C value) {
    if constexpr (is_complex<C>)
        value.imag = -value.imag;
    return value;
}

/* LAPACK's measure for choosing a pivot. */
template <class C>
static DEVICE auto size_of(C value) {
    if constexpr (is_complex<C>)
        return fabs(value.real) + fabs(value.imag);
    else
        return fabs(value);
}

template <class Body>
tn_kernel_result with_inexact(tn_dtype dtype, Body body) {
    return dtype == TN_FLOAT32 ? body(float{}) : dtype == TN_FLOAT64 ? body(double{}) : body(tn_complex128{});
}

template <class C>
struct Matrix {
    Elements elements;
    int64_t start, down, across;

    DEVICE C get(int64_t i, int64_t j) const {
        return elements.load<C>(start + i * down + j * across);
    }

    DEVICE void set(int64_t i, int64_t j, C value) const {
        elements.store(start + i * down + j * across, value);
    }
};

/* ---- Choosing ---- */

/* The vendor's routines fill the device with one matrix, and take a batch one by one. */
bool suits_vendor(const tn_kernel_call *call, int64_t order, int64_t count) {
    const tn_array *x = call->results;
    /* A complex output that was given to the call may be aligned only to its parts. */
    bool fits = x->numel / std::max<int64_t>(order, 1) / count <= INT32_MAX &&
                is_aligned(x->data, static_cast<size_t>(element_bytes(x)));
    return is_on(TN_SETTING_VENDOR_KERNELS) && !call->capturing && fits && order > 32 &&
           (count <= order / 8 || order >= 512);
}

int threads_for(int64_t rows) {
    return std::max(power_of_two_above(rows, block_threads), warp_threads);
}

tn_kernel_result copy_input(const tn_kernel_call *call, int arg) {
    return call->results[0].numel == 0 ? TN_KERNEL_DONE : copy_array(call, call->results, call->args[arg].array);
}

/* ---- Cholesky. The upper factor is the transpose of the lower one of the transpose. ---- */

struct Cholesky {
    Elements factors;
    int32_t *info;
    int64_t order;
    bool upper;

    template <class C>
    DEVICE Matrix<C> lower(int64_t matrix) const {
        return {factors, matrix * order * order, upper ? order : 1, upper ? 1 : order};
    }
};

/* It stops at the first diagonal element that fails, and leaves NaN there. */
template <class C>
static __global__ void cholesky_in_block(Cholesky job) {
    Matrix<C> L = job.lower<C>(blockIdx.x);
    for (int64_t j = 0; j < job.order; j++) {
        for (int64_t i = j + threadIdx.x; i < job.order; i += blockDim.x) {
            C rest = L.get(i, j);
            for (int64_t k = 0; k < j; k++)
                rest = minus_product(rest, L.get(i, k), conjugate(L.get(j, k)));
            L.set(i, j, rest);
        }
        __syncthreads();
        auto square = convert<decltype(size_of(C{}))>(L.get(j, j));
        C root = convert<C>(square > 0 ? sqrt(square) : NAN);
        __syncthreads();
        for (int64_t i = j + threadIdx.x; i < job.order; i += blockDim.x)
            L.set(i, j, i == j ? root : Math<C>::formula_div(L.get(i, j), root));
        if (!(square > 0))
            return;
        __syncthreads();
    }
}

/* A thread for each element clears the other triangle. The first of each matrix also looks along the diagonal, which
   whatever is not finite in a row has reached. */
static __global__ void finish_cholesky(Cholesky job, int64_t count, bool has_info) {
    int64_t area = job.order > 0 ? job.order * job.order : 1, matrix = global_thread() / area,
            place = global_thread() % area;
    if (matrix >= count)
        return;
    Matrix<double> L = job.lower<double>(matrix);
    if (place > 0) {
        int64_t fast = place % job.order, slow = place / job.order;
        if (job.upper ? fast > slow : fast < slow)
            job.factors.store(L.start + place, 0.0);
        return;
    }
    int32_t info = has_info ? job.info[matrix] : 0;
    for (int64_t j = (info > 0 ? info : job.order) - 1; j >= 0; j--)
        info = fabs(L.get(j, j)) < INFINITY ? info : static_cast<int32_t>(j + 1);
    job.info[matrix] = info;
}

tn_kernel_result cholesky(const tn_kernel_call *call) {
    const tn_array *factors = &call->results[0], *info = &call->results[1];
    Cholesky job = {};
    job.factors = elements_of(factors);
    job.info = data_of<int32_t>(info);
    job.order = rows_of(factors);
    job.upper = call->args[1].integer;
    bool by_vendor = suits_vendor(call, job.order, info->numel);
    auto in_blocks = [&](auto zero) {
        return launch(call, cholesky_in_block<decltype(zero)>, info->numel, threads_for(job.order), job);
    };
    if (copy_input(call, 0) != TN_KERNEL_DONE ||
        (by_vendor ? cholesky_by_cusolver(call) : with_inexact(call->dtype, in_blocks)) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    return launch(call, finish_cholesky, divide_up(std::max(factors->numel, info->numel), block_threads), block_threads,
                  job, info->numel, by_vendor);
}

/* ---- LU ---- */

struct Candidate {
    double size;
    int64_t row;
};

/* The first row from k on with the largest element in column k. NaN counts as infinite, so that it spreads. */
template <class C>
static DEVICE int64_t pivot_row(const Matrix<C> &A, int64_t k, int64_t rows) {
    Candidate best = {-1, k};
    for (int64_t i = k + threadIdx.x; i < rows; i += blockDim.x)
        if (double size = fmin(static_cast<double>(size_of(A.get(i, k))), static_cast<double>(INFINITY));
            size > best.size)
            best = {size, i};
    auto better = [](Candidate a, Candidate b) {
        return a.size > b.size || (a.size == b.size && a.row < b.row) ? a : b;
    };
    return combine_group(one_group(), best, better).row;
}

template <class C>
static __global__ void lu_in_block(Elements factors, int32_t *pivots, int32_t *info, int64_t rows, int64_t columns,
                                   bool pivot) {
    Matrix<C> A = {factors, blockIdx.x * rows * columns, 1, rows};
    int64_t steps = rows < columns ? rows : columns, first_zero = 0;
    for (int64_t k = 0; k < steps; k++) {
        int64_t other = pivot ? pivot_row(A, k, rows) : k;
        __syncthreads();
        for (int64_t j = threadIdx.x; j < columns && other != k; j += blockDim.x) {
            C leaving = A.get(k, j);
            A.set(k, j, A.get(other, j));
            A.set(other, j, leaving);
        }
        if (threadIdx.x == 0)
            pivots[blockIdx.x * steps + k] = static_cast<int32_t>(other + 1);
        __syncthreads();
        C divisor = A.get(k, k);
        bool is_zero = size_of(divisor) == 0;
        first_zero = is_zero && first_zero == 0 ? k + 1 : first_zero;
        for (int64_t i = k + 1 + threadIdx.x; i < rows; i += blockDim.x) {
            C weight = is_zero ? A.get(i, k) : Math<C>::formula_div(A.get(i, k), divisor);
            A.set(i, k, weight);
            for (int64_t j = k + 1; j < columns; j++)
                A.set(i, j, minus_product(A.get(i, j), weight, A.get(k, j)));
        }
        __syncthreads();
    }
    if (threadIdx.x == 0)
        info[blockIdx.x] = static_cast<int32_t>(first_zero);
}

tn_kernel_result lu(const tn_kernel_call *call) {
    const tn_array *factors = &call->results[0], *info = &call->results[2];
    int64_t rows = rows_of(factors), columns = columns_of(factors);
    bool pivot = call->args[1].integer;
    if (copy_input(call, 0) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    if (pivot && suits_vendor(call, std::min(rows, columns), info->numel))
        return lu_by_cusolver(call);
    return with_inexact(call->dtype, [&](auto zero) {
        return launch(call, lu_in_block<decltype(zero)>, info->numel, threads_for(rows), elements_of(factors),
                      data_of<int32_t>(&call->results[1]), data_of<int32_t>(info), rows, columns, pivot);
    });
}

/* ---- Triangular solves ---- */

struct Triangles {
    Elements elements;
    BatchOffsets offsets;
    int64_t order, down, across;
    bool upper, unit;
};

/* Element k is final once the earlier steps have been subtracted from it, and is divided only at the end. */
template <class C>
static __global__ void substitute_in_block(Triangles triangles, Elements solutions, int64_t columns) {
    int64_t order = triangles.order;
    Matrix<C> A = {triangles.elements, triangles.offsets.of(blockIdx.x / columns), triangles.down, triangles.across};
    Matrix<C> x = {solutions, blockIdx.x * order, 1, 0};
    auto solved = [&](int64_t k) {
        return triangles.unit ? x.get(k, 0) : Math<C>::formula_div(x.get(k, 0), A.get(k, k));
    };
    for (int64_t step = 0; step < order; step++) {
        int64_t k = triangles.upper ? order - 1 - step : step, end = triangles.upper ? k : order;
        C known = solved(k);
        for (int64_t i = (triangles.upper ? 0 : k + 1) + threadIdx.x; i < end; i += blockDim.x)
            x.set(i, 0, minus_product(x.get(i, 0), A.get(i, k), known));
        __syncthreads();
    }
    for (int64_t k = threadIdx.x; k < order; k += blockDim.x)
        x.set(k, 0, solved(k));
}

tn_kernel_result substitute(const tn_kernel_call *call) {
    const tn_array *a = call->args[0].array, *x = call->results;
    int64_t order = rows_of(x), all_columns = x->numel / order;
    int64_t count = matrix_count(a) == 1 ? 1 : matrix_count(x); /* with one A, the batch is just more columns */
    if (copy_input(call, 1) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    if (suits_vendor(call, order, count) && is_aligned(a->data, static_cast<size_t>(element_bytes(a))))
        return substitute_by_cublas(call, count, all_columns / count);
    Triangles triangles = {};
    triangles.elements = elements_of(a);
    triangles.offsets = batch_offsets(a, 2, x);
    triangles.order = order;
    triangles.down = a->strides[a->ndim - 2];
    triangles.across = a->strides[a->ndim - 1];
    triangles.upper = call->args[2].integer;
    triangles.unit = call->args[3].integer;
    return with_inexact(call->dtype, [&](auto zero) {
        return launch(call, substitute_in_block<decltype(zero)>, all_columns, threads_for(order), triangles,
                      elements_of(x), columns_of(x));
    });
}

/* ---- Exchanges ---- */

struct Exchanges {
    const int32_t *pivots;
    BatchOffsets offsets;
    int64_t steps, rows, columns, all_columns;
    BadIndex *flag;
    IndexedOp op;
    bool undo;
};

/* A thread for each column. */
template <class Element>
static __global__ void exchange_in_column(Exchanges job, Element *matrices) {
    if (global_thread() >= job.all_columns)
        return;
    Element *column = matrices + global_thread() * job.rows;
    const int32_t *pivots = job.pivots + job.offsets.of(global_thread() / job.columns);
    for (int64_t step = 0; step < job.steps; step++) {
        int64_t row = job.undo ? job.steps - 1 - step : step, other = int64_t{pivots[row]} - 1;
        if (!check_index(other, job.rows, job.flag, job.op))
            continue;
        Element leaving = column[row];
        column[row] = column[other];
        column[other] = leaving;
    }
}

tn_kernel_result exchange_rows(const tn_kernel_call *call) {
    const tn_array *pivots = call->args[1].array, *result = call->results;
    Exchanges job = {};
    job.pivots = data_of<int32_t>(pivots);
    job.offsets = batch_offsets(pivots, 1, result);
    job.steps = pivots->shape[pivots->ndim - 1];
    job.rows = rows_of(result);
    job.columns = columns_of(result);
    job.all_columns = result->numel / job.rows;
    job.op = indexed_op(call->op);
    job.undo = call->args[2].integer;
    if (!(job.flag = bad_index_flag(call->device.index)) || copy_input(call, 0) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    auto in_columns = [&](auto zero) {
        using Element = decltype(zero);
        return launch(call, exchange_in_column<Element>, divide_up(job.all_columns, block_threads), block_threads, job,
                      data_of<Element>(result));
    };
    return call->dtype == TN_COMPLEX64 ? in_columns(tn_complex64{}) : with_inexact(call->dtype, in_columns);
}

} // namespace

tn_status register_systems() {
    return register_kernels({{"_cholesky", cholesky},
                             {"_lu_factor", lu},
                             {"_solve_triangular", substitute},
                             {"_exchange_rows", exchange_rows}});
}

} // namespace tensor_cuda
