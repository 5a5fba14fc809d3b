/* The Cholesky and LU factorizations. Batches of small real matrices take our own loops, and the rest LAPACK. */
#include "cpu/linalg/systems.h"

#include <math.h>
#include <string.h>

typedef void potrf_routine(const char *uplo, const int *n, void *a, const int *lda, int *info, size_t);
typedef void getrf_routine(const int *m, const int *n, void *a, const int *lda, int *ipiv, int *info);
potrf_routine spotrf_, dpotrf_, cpotrf_, zpotrf_;
getrf_routine sgetrf_, dgetrf_, cgetrf_, zgetrf_;

/* Factors a copy of argument 0 in result 0. The last result is `info`. */
static tn_kernel_result factor_batch(const tn_kernel_call *call, group_function in_lanes, matrix_function by_lapack) {
    const tn_array *factors = &call->results[0], *info = &call->results[call->result_count - 1];
    int64_t rows = rows_of(factors), columns = columns_of(factors);
    if (factors->numel == 0) {
        memset(info->data, 0, (size_t)info->numel * sizeof(int32_t));
        return TN_KERNEL_DONE;
    }
    const small_loops *loops = small_loops_for(factors, info->numel);
    if (loops)
        return for_each_group(call, loops, in_lanes);
    if (!fits_lapack(call, rows, columns))
        return TN_KERNEL_FAILED;
    cpu_copy(factors, call->args[0].array);
    double multiplications = (double)(rows * columns) * (double)smaller(rows, columns) / 3;
    return for_each_matrix(call, info->numel, multiplications, 0, by_lapack, (void *)call);
}

/* ---- Cholesky ---- */

static lane_matrices turned(lane_matrices matrices) {
    int64_t down = matrices.down;
    matrices.down = matrices.across;
    matrices.across = down;
    return matrices;
}

static void cholesky_in_lanes(const matrix_group *group) {
    const tn_kernel_call *call = group->call;
    lane_matrices a = lanes_of(group, call->args[0].array), factor = lanes_of(group, &call->results[0]);
    if (call->args[1].integer) {
        a = turned(a);
        factor = turned(factor);
    }
    int32_t info[MOST_LANES];
    group->loops->cholesky(&factor, &a, rows_of(call->results), info);
    memcpy(item_at(&call->results[1], group->first, 1), info, (size_t)group->count * sizeof *info);
}

/* potrf neither searches nor iterates, so any values are safe in it. OpenBLAS's lets NaN pass, but whatever is not
   finite in a row reaches that row's diagonal element. */
static void cholesky_by_lapack(int64_t index, void *workspace, void *data) {
    (void)workspace;
    const tn_kernel_call *call = data;
    block factor = result_block(&call->results[0], index);
    bool upper = call->args[1].integer;
    int order = factor.leading, info = 0;
    potrf_routine *potrf = BY_DTYPE(factor.dtype, spotrf_, dpotrf_, cpotrf_, zpotrf_);
    potrf(upper ? "U" : "L", &order, factor.data, &order, &info, 1);
    for (int j = (info > 0 ? info : order) - 1; j >= 0; j--)
        info = isfinite(real_part_at(factor, j, j)) ? info : j + 1;
    clear_triangle(factor, order, !upper);
    *(int32_t *)item_at(&call->results[1], index, 1) = info;
}

static tn_kernel_result cholesky(const tn_kernel_call *call) {
    return factor_batch(call, cholesky_in_lanes, cholesky_by_lapack);
}

/* ---- LU ---- */

static void lu_in_lanes(const matrix_group *group) {
    const tn_kernel_call *call = group->call;
    lane_matrices a = lanes_of(group, call->args[0].array), factors = lanes_of(group, &call->results[0]);
    int64_t rows = rows_of(call->results), columns = columns_of(call->results), steps = smaller(rows, columns);
    int32_t pivots[MOST_LANES][SMALL_ORDER], info[MOST_LANES];
    group->loops->lu(&factors, &a, rows, columns, call->args[1].integer, pivots, info);
    for (int64_t lane = 0; lane < group->count; lane++)
        memcpy(item_at(&call->results[1], group->first + lane, steps), pivots[lane], (size_t)steps * sizeof **pivots);
    memcpy(item_at(&call->results[2], group->first, 1), info, (size_t)group->count * sizeof *info);
}

static bool is_zero_at(block matrix, int64_t row, int64_t column) {
    block element = block_at(matrix, row, column);
    if (part_dtype(matrix.dtype) == matrix.dtype || real_part_at(element, 0, 0) != 0)
        return real_part_at(element, 0, 0) == 0;
    element.data += element_size(matrix.dtype) / 2;
    return real_part_at(element, 0, 0) == 0;
}

/* LAPACK always pivots. This factors the left half of the columns, updates the right half, and factors that. It gives
   the `info`, and like LAPACK it does not divide by a zero pivot. */
static int lu_without_pivots(block a, int rows, int columns) {
    if (rows == 1 || columns == 1) {
        if (is_zero_at(a, 0, 0))
            return 1;
        if (rows > 1)
            divide_right((triangle){a, .upper = true}, block_at(a, 1, 0), rows - 1, 1);
        return 0;
    }
    int half = (int)smaller(rows, columns) / 2, first_info = lu_without_pivots(a, rows, half);
    block beside = block_at(a, 0, half), rest = block_at(a, half, half);
    divide_left((triangle){a, .unit = true}, beside, half, columns - half);
    subtract_product(rest, block_at(a, half, 0), beside, rows - half, columns - half, half);
    int second_info = lu_without_pivots(rest, rows - half, columns - half);
    return first_info > 0 || second_info == 0 ? first_info : half + second_info;
}

static void lu_by_lapack(int64_t index, void *workspace, void *data) {
    (void)workspace;
    const tn_kernel_call *call = data;
    block factors = result_block(&call->results[0], index);
    int rows = factors.leading, columns = (int)columns_of(call->results), steps = (int)smaller(rows, columns);
    int32_t *pivots = item_at(&call->results[1], index, steps), *info = item_at(&call->results[2], index, 1);
    for (int k = 0; k < steps; k++)
        pivots[k] = k + 1;
    *info = 0;
    if (!all_finite(factors.data, factors.dtype, rows * columns))
        fill_with_nan(factors.data, factors.dtype, rows * columns);
    else if (call->args[1].integer)
        BY_DTYPE(factors.dtype, sgetrf_, dgetrf_, cgetrf_, zgetrf_)(&rows, &columns, factors.data, &rows, pivots, info);
    else
        *info = lu_without_pivots(factors, rows, columns);
}

static tn_kernel_result lu(const tn_kernel_call *call) {
    return factor_batch(call, lu_in_lanes, lu_by_lapack);
}

const cpu_kernel cpu_factor_kernels[] = {{"_cholesky", cholesky, NULL}, {"_lu_factor", lu, NULL}, {0}};
