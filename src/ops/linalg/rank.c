/* The numerical rank and the pseudo-inverse, which both drop the singular values that are too small to trust. */
#include "ops/linalg/rank.h"

#include <float.h>

double default_rtol(const tn_array *A) {
    int64_t longer_side = rows_of(A) > columns_of(A) ? rows_of(A) : columns_of(A);
    return epsilon_of(A->dtype) * (double)longer_side;
}

double epsilon_of(tn_dtype dtype) {
    return dtype_real(dtype) == TN_FLOAT64 ? DBL_EPSILON : FLT_EPSILON;
}

/* A number stays one, so that it serves any device. */
static tn_tensor *for_each_value(tn_tensor *tolerance) {
    return tn_dim(tolerance) == 0 ? tolerance : as_column(tolerance);
}

tn_tensor *significant(tn_tensor *sizes, tn_tensor *atol, tn_tensor *rtol) {
    tn_tensor *largest = tn_size(sizes, -1) == 0 ? sizes : tn_amax(sizes, TN_DIMS(-1), true);
    tn_tensor *kept = tn_gt(sizes, tn_mul(largest, for_each_value(rtol)));
    return atol ? tn_logical_and(kept, tn_gt(sizes, for_each_value(atol))) : kept;
}

tn_tensor *reciprocals_where(tn_tensor *kept, tn_tensor *values) {
    return tn_where(kept, tn_reciprocal(values), tn_int(0));
}

/* ---- The arguments (A, atol, rtol, hermitian) ---- */

static bool check_tolerance(const tn_op_call *call, int arg) {
    const tn_array *tolerance = tn_arg_array(call, arg), *A = tn_arg_array(call, 0);
    tn_dims batch = batch_of(A);
    if (tolerance && check_dtype(call, tolerance->dtype, ORDERED) &&
        !dims_broadcast(&batch, tolerance->shape, tolerance->ndim))
        tn_call_fail(call, TN_ERROR_SHAPE, "a tolerance of shape %s does not broadcast with the batch of %s",
                     array_shape_text(tolerance).text, array_shape_text(A).text);
    return !tn_error();
}

static bool check_rank_args(const tn_op_call *call) {
    return check_matrices(call, 0, "A") && (!tn_arg_int(call, 3) || check_square_shape(call, 0, "A")) &&
           check_tolerance(call, 1) && check_tolerance(call, 2);
}

static tn_tensor *significant_by_args(tn_op_call *call, tn_tensor *sizes) {
    tn_tensor *atol = tn_arg_tensor(call, 1), *rtol = tn_arg_tensor(call, 2);
    if (!rtol) {
        rtol = tn_float(default_rtol(tn_arg_array(call, 0)));
        rtol = atol ? tn_mul(tn_le(atol, tn_int(0)), rtol) : rtol;
    }
    return significant(sizes, atol, rtol);
}

/* ---- Rank ---- */

static void matrix_rank_compose(tn_op_call *call) {
    if (!check_rank_args(call))
        return;
    tn_tensor *A = tn_arg_tensor(call, 0);
    tn_tensor *sizes =
        tn_arg_int(call, 3) ? tn_abs(eigh_of(call, A, false, false).values) : singular_values_of(call, A);
    tn_set_result(call, 0, tn_sum_dim(significant_by_args(call, sizes), TN_DIMS(-1), false));
}

const tn_op matrix_rank_op = {
    SCHEMA("linalg_matrix_rank.atol_rtol_tensor(Tensor input, *, Tensor? atol=None, Tensor? rtol=None, "
           "bool hermitian=False) -> Tensor"),
    .aliases = "linalg_matrix_rank.atol_rtol_float",
    .tags = TN_OP_NO_GRADIENT,
    .compose = matrix_rank_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_matrix_rank(tn_tensor *A) {
    return CALL(matrix_rank_op, TENSOR(A));
}

tn_tensor *tn_linalg_matrix_rank_with(tn_tensor *A, tn_tensor *atol, tn_tensor *rtol, bool hermitian) {
    return CALL(matrix_rank_op, TENSOR(A), TENSOR(atol), TENSOR(rtol), BOOL(hermitian));
}

static void matrix_rank_tol_compose(tn_op_call *call) {
    FORWARD(call, matrix_rank_op, tn_arg_value(call, 0), tn_arg_value(call, 1), FLOAT(0), tn_arg_value(call, 2));
}

const tn_op matrix_rank_tol_op = {
    SCHEMA("linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol, bool hermitian=False) -> Tensor"),
    .aliases = "linalg_matrix_rank",
    .tags = TN_OP_NO_GRADIENT,
    .compose = matrix_rank_tol_compose,
    AUTOCAST(FLOAT32, KEEP),
};

/* ---- The pseudo-inverse ---- */

static void pinv_compose(tn_op_call *call) {
    if (!check_rank_args(call))
        return;
    tn_tensor *A = tn_arg_tensor(call, 0);
    struct svd svd;
    if (tn_arg_int(call, 3)) {
        struct eigen eigen = eigh_of(call, A, false, true);
        svd = (struct svd){eigen.vectors, eigen.values, tn_adjoint(eigen.vectors)}; /* but for the values' signs */
    } else {
        svd = svd_of(call, A, false, true);
    }
    tn_tensor *inverses = reciprocals_where(significant_by_args(call, tn_abs(svd.S)), svd.S);
    tn_set_result(call, 0, tn_adjoint(tn_matmul(tn_mul(svd.U, as_row(inverses)), svd.Vh)));
}

/* dA = -P^H G P^H + (I - A P) G^H P P^H + P^H P G^H (I - P A), grouped so that every square product is m by m. */
static tn_tensor *wide_pinv_grad(tn_tensor *A, tn_tensor *P, tn_tensor *G) {
    tn_tensor *Ph = tn_adjoint(P), *Gh = tn_adjoint(G), *K = tn_matmul(Gh, P);
    tn_tensor *factor = tn_sub(minus_adjoint(K), tn_matmul(tn_matmul(A, P), K));
    return tn_add(tn_matmul(factor, Ph), tn_matmul(tn_matmul(Ph, P), tn_sub(Gh, tn_matmul(K, A))));
}

tn_tensor *pinv_grad(tn_tensor *A, tn_tensor *P, tn_tensor *G) {
    if (tn_size(A, -2) <= tn_size(A, -1))
        return wide_pinv_grad(A, P, G);
    return tn_adjoint(wide_pinv_grad(tn_adjoint(A), tn_adjoint(P), tn_adjoint(G)));
}

/* Unlike the way through the SVD, this holds where singular values repeat. */
static void pinv_derivative(tn_backward_step *step) {
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, pinv_grad(tn_saved_arg(step, 0), tn_saved_result(step, 0), tn_result_grad(step, 0)));
    tn_set_arg_grad(step, 1, NULL);
    tn_set_arg_grad(step, 2, NULL);
}

/* Tolerances with dimensions of their own are left to a loop. */
static void pinv_batch(tn_op_call *call, const tn_batch *batch) {
    for (int arg = 1; arg <= 2; arg++)
        if (!arg_is_none(call, arg) && tn_arg_array(call, arg)->ndim > 0)
            return;
    if (tn_arg_array(call, 0)->ndim > 2)
        batch_leading(call, batch);
}

const tn_op pinv_op = {
    SCHEMA("linalg_pinv.atol_rtol_tensor(Tensor self, *, Tensor? atol=None, Tensor? rtol=None, bool hermitian=False) "
           "-> Tensor"),
    .aliases = "linalg_pinv.atol_rtol_float",
    .compose = pinv_compose,
    .derivative = pinv_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
    .batch = pinv_batch,
};

tn_tensor *tn_linalg_pinv(tn_tensor *A) {
    return CALL(pinv_op, TENSOR(A));
}

tn_tensor *tn_linalg_pinv_with(tn_tensor *A, tn_tensor *atol, tn_tensor *rtol, bool hermitian) {
    return CALL(pinv_op, TENSOR(A), TENSOR(atol), TENSOR(rtol), BOOL(hermitian));
}

static void pinv_rcond_compose(tn_op_call *call) {
    FORWARD(call, pinv_op, tn_arg_value(call, 0), NONE, tn_arg_value(call, 1), tn_arg_value(call, 2));
}

const tn_op pinv_rcond_op = {
    SCHEMA("linalg_pinv.rcond_tensor(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor"),
    .aliases = "linalg_pinv",
    .compose = pinv_rcond_compose,
};

static void pinverse_compose(tn_op_call *call) {
    FORWARD(call, pinv_op, tn_arg_value(call, 0), NONE, tn_arg_value(call, 1));
}

const tn_op pinverse_op = {
    SCHEMA("pinverse(Tensor self, float rcond=1e-15) -> Tensor"),
    .compose = pinverse_compose,
    AUTOCAST(FLOAT32, KEEP),
};
