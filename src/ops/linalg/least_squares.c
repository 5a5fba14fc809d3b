/* Least squares. Only pivoted QR has a kernel; the other methods are written on the factorizations. */
#include "ops/linalg/rank.h"

#include <math.h>

static const char *const drivers[] = {
    [TN_LSTSQ_GELSY] = "gelsy", [TN_LSTSQ_GELS] = "gels", [TN_LSTSQ_GELSD] = "gelsd", [TN_LSTSQ_GELSS] = "gelss", NULL};

static bool gives_singular_values(int driver) {
    return driver == TN_LSTSQ_GELSD || driver == TN_LSTSQ_GELSS;
}

/* ---- The primitive, for matrices A and B of one batch shape ---- */

enum { SOLUTION, RANK, SINGULAR_VALUES, INFO, RESULTS };

static void raw_lstsq_shape(tn_op_call *call) {
    const tn_array *A = tn_arg_array(call, 0), *B = tn_arg_array(call, 1);
    int driver = arg_choice(call, 3, drivers);
    if (driver < 0 || !check_matrices(call, 0, "A") || !check_matrices(call, 1, "B") || !check_same_dtype(call, 0, 1) ||
        !check_shape(call, 1, "B", matrices_shape(batch_of(A), rows_of(A), columns_of(B))))
        return;
    define_matrices(call, SOLUTION, A->dtype, batch_of(A), columns_of(A), columns_of(B));
    tn_define_result(call, RANK, TN_INT64, driver == TN_LSTSQ_GELS ? TN_DIMS(0) : batch_of(A), TN_CONTIGUOUS_FORMAT);
    if (gives_singular_values(driver))
        define_vectors(call, SINGULAR_VALUES, dtype_real(A->dtype), batch_of(A), shorter_side(A));
    else
        define_absent(call, SINGULAR_VALUES, dtype_real(A->dtype));
    define_info(call, INFO, batch_of(A));
    if (driver != TN_LSTSQ_GELSY || A->numel == 0 || B->numel == 0)
        tn_skip_kernels(call);
}

/* For a tall A = Q R, the square problem R X = Q^H B has the same solution and singular values. */
static void make_square(tn_tensor **A, tn_tensor **B) {
    int64_t n = tn_size(*A, -1);
    tn_tensor *packed, *tau;
    tn_geqrf(*A, &packed, &tau);
    *A = tn_triu(resized(packed, -2, n), 0);
    *B = resized(tn_ormqr(packed, tau, *B, true, true), -2, n);
}

/* The place of the first zero on the diagonal, from 1; or 0. */
static tn_tensor *first_zero_of(tn_tensor *triangle) {
    tn_tensor *nonzero = tn_ne(diagonal_of(triangle), tn_int(0));
    tn_tensor *place = tn_add(tn_sum_dim(tn_cumprod(nonzero, -1), TN_DIMS(-1), false), tn_int(1));
    return tn_where(tn_gt(place, tn_int(tn_size(nonzero, -1))), tn_int(0), place);
}

/* For a wide A = R^H Q^H, the shortest solution is Q [R^-H B; 0]. */
static void solve_by_qr(tn_tensor *A, tn_tensor *B, tn_tensor **results) {
    int64_t m = tn_size(A, -2), n = tn_size(A, -1);
    if (m >= n) {
        make_square(&A, &B);
        results[SOLUTION] = tn_linalg_solve_triangular(A, B, true);
        results[INFO] = first_zero_of(A);
        return;
    }
    tn_tensor *packed, *tau;
    tn_geqrf(tn_adjoint(A), &packed, &tau);
    tn_tensor *turned = tn_linalg_solve_triangular(tn_adjoint(resized(packed, -2, m)), B, false);
    results[SOLUTION] = tn_ormqr(packed, tau, resized(turned, -2, n), true, false);
    results[INFO] = first_zero_of(packed);
}

static void solve_by_svd(tn_tensor *A, tn_tensor *B, double rcond, tn_tensor **results) {
    if (tn_size(A, -2) > tn_size(A, -1))
        make_square(&A, &B);
    tn_tensor *svd[4];
    call_for_several(&raw_svd_op, TN_ARGS(TENSOR(A), BOOL(false), BOOL(true)), svd, 4);
    tn_tensor *U = svd[0], *S = svd[1], *Vh = svd[2], *kept = significant(S, NULL, tn_float(rcond));
    results[SOLUTION] = adjoint_times(Vh, tn_mul(as_column(reciprocals_where(kept, S)), adjoint_times(U, B)));
    results[RANK] = tn_sum_dim(kept, TN_DIMS(-1), false);
    results[SINGULAR_VALUES] = S;
    results[INFO] = svd[3];
}

static void raw_lstsq_compose(tn_op_call *call) {
    tn_tensor *A = tn_arg_tensor(call, 0), *B = tn_arg_tensor(call, 1), *results[RESULTS] = {NULL};
    int driver = arg_choice(call, 3, drivers);
    if (driver == TN_LSTSQ_GELS)
        solve_by_qr(A, B, results);
    else
        solve_by_svd(A, B, tn_arg_float(call, 2), results);
    if (!gives_singular_values(driver))
        results[SINGULAR_VALUES] = NULL;
    for (int i = 0; i < RESULTS; i++)
        set_defined_result(call, i, results[i] ? results[i] : tn_int(0));
}

/* X = P B, where P is the pseudo-inverse. linalg_lstsq detaches the singular values. */
static void raw_lstsq_derivative(tn_backward_step *step) {
    tn_tensor *A = tn_saved_arg(step, 0), *dX = tn_result_grad(step, SOLUTION);
    if (!dX) {
        tn_error_set(TN_ERROR_AUTOGRAD, "_lstsq: has no derivative for its singular values");
        return;
    }
    double rcond = saved_choice(step, 3, drivers) == TN_LSTSQ_GELS ? 0 : tn_saved_float(step, 2);
    tn_tensor *P = tn_linalg_pinv_with(A, NULL, tn_float(rcond), false);
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, pinv_grad(A, P, times_adjoint(dX, tn_saved_arg(step, 1))));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, adjoint_times(P, dX));
}

const tn_op raw_lstsq_op = {
    SCHEMA("_lstsq(Tensor A, Tensor B, float rcond, str driver) -> (Tensor solution, Tensor rank, "
           "Tensor singular_values, Tensor info)"),
    .shape = raw_lstsq_shape,
    .compose = raw_lstsq_compose,
    .derivative = raw_lstsq_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_ARG(1), TN_SAVE_ARG(0)},
    .batch = batch_leading,
};

/* ---- The public form ---- */

static bool holds_vectors(const tn_array *A, const tn_array *B) {
    return B->ndim == 1 || tn_dims_equal(tn_array_shape(B), vectors_shape(batch_of(A), rows_of(A)));
}

/* Gives A and B as matrices of one batch shape. */
static bool lstsq_operands(tn_op_call *call, tn_tensor **A, tn_tensor **B) {
    const tn_array *left = tn_arg_array(call, 0), *right = tn_arg_array(call, 1);
    if (!check_matrices(call, 0, "A") || !check_same_dtype(call, 0, 1))
        return false;
    bool vectors = holds_vectors(left, right);
    tn_dims batch = batch_of(left), sides = tn_array_shape(right);
    if (right->ndim != left->ndim - vectors || sides.at[left->ndim - 2] != rows_of(left) ||
        !dims_broadcast(&batch, sides.at, batch.count)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "right-hand sides of shape %s do not fit matrices of shape %s",
                     array_shape_text(right).text, array_shape_text(left).text);
        return false;
    }
    *A = tn_expand(tn_arg_tensor(call, 0), matrices_shape(batch, rows_of(left), columns_of(left)));
    *B = vectors ? as_column(tn_arg_tensor(call, 1))
                 : tn_expand(tn_arg_tensor(call, 1), matrices_shape(batch, rows_of(left), columns_of(right)));
    return !tn_error();
}

/* As in LAPACK, a negative one stands for the dtype's epsilon. */
static double arg_rcond(const tn_op_call *call) {
    const tn_array *A = tn_arg_array(call, 0);
    double rcond = tn_arg_float(call, 2);
    return isnan(rcond) ? default_rtol(A) : rcond < 0 ? epsilon_of(A->dtype) : rcond;
}

/* A result that belongs to the matrices of A, without the repeats that broadcasting made. */
static tn_tensor *once_for_each(const tn_array *A, tn_tensor *repeated) {
    for (int d = 0; d < A->ndim - 2; d++)
        if (tn_size(repeated, d) > A->shape[d])
            repeated = tn_narrow(repeated, d, 0, 1);
    return repeated;
}

static bool has_residuals(const tn_array *A, int driver, tn_tensor *rank) {
    if (rows_of(A) <= columns_of(A) || !gives_singular_values(driver))
        return rows_of(A) > columns_of(A) && driver == TN_LSTSQ_GELS;
    return tn_equal(rank, tn_full_like(rank, tn_int(columns_of(A))));
}

static tn_tensor *residuals_of(tn_tensor *A, tn_tensor *X, tn_tensor *B) {
    tn_tensor *errors = tn_sub(tn_matmul(A, X), B);
    return tn_sum_dim(tn_real(tn_mul(errors, tn_conj(errors))), TN_DIMS(-2), false);
}

static void lstsq_compose(tn_op_call *call) {
    const tn_array *array = tn_arg_array(call, 0);
    int driver = arg_is_none(call, 3) ? TN_LSTSQ_GELSY : arg_choice(call, 3, drivers);
    tn_tensor *A, *B, *results[RESULTS];
    if (driver < 0 || !lstsq_operands(call, &A, &B) ||
        !call_for_several(&raw_lstsq_op, TN_ARGS(TENSOR(A), TENSOR(B), FLOAT(arg_rcond(call)), STRING(drivers[driver])),
                          results, RESULTS))
        return;
    const char *lacks_rank = "lacks the full rank that gels needs: its factor has a zero at pivot";
    if (!check_info(call, results[INFO], driver == TN_LSTSQ_GELS ? lacks_rank : NO_CONVERGENCE))
        return;
    tn_tensor *X = results[SOLUTION], *rank = results[RANK], *values = tn_detach(results[SINGULAR_VALUES]);
    tn_set_result(call, 0, holds_vectors(array, tn_arg_array(call, 1)) ? tn_squeeze_dim(X, -1) : X);
    tn_set_result(call, 1,
                  has_residuals(array, driver, rank) ? residuals_of(A, X, B) : tn_new_empty(values, TN_DIMS(0)));
    tn_set_result(call, 2, driver == TN_LSTSQ_GELS ? rank : once_for_each(array, rank));
    tn_set_result(call, 3, gives_singular_values(driver) ? once_for_each(array, values) : values);
}

const tn_op lstsq_op = {
    SCHEMA("linalg_lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None) -> (Tensor solution, "
           "Tensor residuals, Tensor rank, Tensor singular_values)"),
    .compose = lstsq_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_lstsq(tn_tensor *A, tn_tensor *B) {
    return CALL(lstsq_op, TENSOR(A), TENSOR(B));
}

tn_status tn_linalg_lstsq_with(tn_tensor *A, tn_tensor *B, double rcond, tn_lstsq_driver driver, tn_tensor **solution,
                               tn_tensor **residuals, tn_tensor **rank, tn_tensor **singular_values) {
    tn_value name = choice_value(&lstsq_op, "tn_lstsq_driver", (int)driver, drivers);
    return call_for_tensors(&lstsq_op, TN_ARGS(TENSOR(A), TENSOR(B), FLOAT(rcond), name),
                            (tn_tensor * *const[]){solution, residuals, rank, singular_values}, 4);
}
