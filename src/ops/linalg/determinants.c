/* Determinants and their logarithms, from the diagonal of U. */
#include "ops/linalg/systems.h"

#include <float.h>
#include <math.h>

static bool check_factored(const tn_op_call *call) {
    return check_square_matrices(call, 1, "LU") && check_pivots(call, 2, 1) && check_same_dtype(call, 1, 0) &&
           check_shape(call, 0, "A", tn_array_shape(tn_arg_array(call, 1)));
}

/* From the arguments (A, LU, pivots): numbers whose product is the determinant. Each exchange turns a sign. */
static tn_tensor *signed_diagonal(tn_op_call *call) {
    const tn_array *lu = tn_arg_array(call, 1);
    tn_tensor *diagonal = diagonal_of(tn_arg_tensor(call, 1));
    tn_tensor *in_place = tn_eq(tn_arg_tensor(call, 2), tn_arange(1, rows_of(lu) + 1, 1, TN_INT32, lu->device));
    return tn_where(in_place, diagonal, tn_neg(diagonal));
}

/* A^-H times a number for each matrix. The number goes in first, since it may be tiny where the inverse is huge. */
static tn_tensor *scaled_inverse_adjoint(struct factored factored, tn_tensor *numbers) {
    tn_tensor *identity = identity_for(factored.LU, tn_size(factored.LU, -1));
    return factored_solution(factored, tn_mul(identity, per_matrix(numbers)), true);
}

/* It has the same determinant, and is usually in LAPACK's order already. */
static struct factored factor_transpose(tn_op_call *call) {
    return factor_values(tn_mt(tn_arg_tensor(call, 0)));
}

/* ---- det ---- */

static void det_factored_compose(tn_op_call *call) {
    if (check_factored(call))
        tn_set_result(call, 0, tn_prod_dim(signed_diagonal(call), -1, false));
}

/* The factors of a matrix within rounding of this one, but with no zero pivot. */
static tn_tensor *nudged_factors(tn_tensor *LU) {
    bool single = dtype_real(tn_tensor_dtype(LU)) == TN_FLOAT32;
    tn_tensor *diagonal = diagonal_of(tn_detach(LU)), *largest = tn_amax(tn_abs(diagonal), TN_DIMS(-1), true);
    tn_tensor *nudge = tn_clamp_min(tn_mul(largest, tn_float(single ? FLT_EPSILON : DBL_EPSILON)),
                                    tn_float(sqrt(single ? FLT_MIN : DBL_MIN)));
    return tn_diagonal_scatter(tn_detach(LU), tn_where(tn_eq(diagonal, tn_int(0)), nudge, diagonal), 0, -2, -1);
}

/* dA = d conj(det) A^-H. That product is the cofactors, which are continuous where A is singular. */
static void det_factored_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 1, NULL);
    if (!tn_needs_grad(step, 0) || tn_saved_array(step, 0)->numel == 0) {
        tn_set_arg_grad(step, 0, NULL);
        return;
    }
    struct factored nearby = saved_factored(step);
    nearby.LU = nudged_factors(nearby.LU);
    tn_tensor *det = CALL(det_factored_op, FACTORED(nearby));
    tn_set_arg_grad(step, 0, scaled_inverse_adjoint(nearby, tn_mul(tn_result_grad(step, 0), tn_conj(det))));
}

const tn_op det_factored_op = {
    SCHEMA("_det_factored(Tensor A, Tensor LU, Tensor pivots) -> Tensor"),
    .compose = det_factored_compose,
    .derivative = det_factored_derivative,
    .saves = {SAVE_FACTORED},
    .batch = batch_matrices,
};

static void det_compose(tn_op_call *call) {
    if (!check_square_matrices(call, 0, "A"))
        return;
    struct factored factored = factor_transpose(call);
    FORWARD(call, det_factored_op, FACTORED(factored));
}

const tn_op det_op = {
    SCHEMA("linalg_det(Tensor A) -> Tensor"),
    .aliases = "det",
    .compose = det_compose,
};

tn_tensor *tn_linalg_det(tn_tensor *A) {
    return CALL(det_op, TENSOR(A));
}

/* ---- slogdet and logdet ---- */

static void slogdet_factored_compose(tn_op_call *call) {
    if (!check_factored(call))
        return;
    tn_tensor *diagonal = signed_diagonal(call);
    tn_set_result(call, 0, tn_prod_dim(tn_sgn(diagonal), -1, false));
    tn_set_result(call, 1, tn_sum_dim(tn_log(tn_abs(diagonal)), TN_DIMS(-1), false));
}

/* log(det) has the gradient A^-H. Its real part is logabsdet, and its imaginary part the angle of the sign. */
static void slogdet_factored_derivative(tn_backward_step *step) {
    tn_tensor *d_sign = tn_result_grad(step, 0), *d_log = tn_result_grad(step, 1);
    tn_set_arg_grad(step, 1, NULL);
    if (!tn_needs_grad(step, 0))
        return;
    if (d_sign && tn_dtype_is_complex(tn_saved_array(step, 0)->dtype)) {
        tn_tensor *d_angle = tn_imag(tn_mul(d_sign, tn_conj(tn_saved_result(step, 0))));
        d_log = tn_complex(d_log ? d_log : tn_zeros_like(d_angle), d_angle);
    }
    tn_set_arg_grad(step, 0, d_log ? scaled_inverse_adjoint(saved_factored(step), d_log) : NULL);
}

const tn_op slogdet_factored_op = {
    SCHEMA("_slogdet_factored(Tensor A, Tensor LU, Tensor pivots) -> (Tensor, Tensor)"),
    .compose = slogdet_factored_compose,
    .derivative = slogdet_factored_derivative,
    .saves = {SAVE_FACTORED | TN_SAVE_RESULT(0)},
    .batch = batch_matrices,
};

static bool sign_and_logarithm(tn_op_call *call, tn_tensor *results[2]) {
    if (!check_square_matrices(call, 0, "A"))
        return false;
    struct factored factored = factor_transpose(call);
    return call_for_several(&slogdet_factored_op, TN_ARGS(FACTORED(factored)), results, 2);
}

static void slogdet_compose(tn_op_call *call) {
    tn_tensor *results[2];
    if (sign_and_logarithm(call, results))
        set_results(call, results, 2);
}

const tn_op slogdet_op = {
    SCHEMA("linalg_slogdet(Tensor A) -> (Tensor, Tensor)"),
    .aliases = "slogdet",
    .compose = slogdet_compose,
};

tn_status tn_linalg_slogdet(tn_tensor *A, tn_tensor **sign, tn_tensor **logabsdet) {
    return call_for_pair(&slogdet_op, TN_ARGS(TENSOR(A)), sign, logabsdet);
}

static void logdet_compose(tn_op_call *call) {
    tn_tensor *results[2];
    if (!sign_and_logarithm(call, results))
        return;
    tn_tensor *sign = results[0], *logarithm = results[1];
    if (tn_dtype_is_complex(tn_arg_array(call, 0)->dtype))
        tn_set_result(call, 0, tn_complex(logarithm, tn_angle(sign)));
    else
        tn_set_result(call, 0, tn_where(tn_lt(sign, tn_int(0)), tn_float(NAN), logarithm));
}

const tn_op logdet_op = {
    SCHEMA("logdet(Tensor self) -> Tensor"),
    .compose = logdet_compose,
};

tn_tensor *tn_logdet(tn_tensor *A) {
    return CALL(logdet_op, TENSOR(A));
}
