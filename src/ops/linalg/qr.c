/* The QR factorization, unpacked from its reflectors. */
#include "ops/linalg/spectral.h"

static const char *const modes[] = {[TN_QR_REDUCED] = "reduced", [TN_QR_COMPLETE] = "complete", [TN_QR_R] = "r", NULL};

static void linalg_qr_compose(tn_op_call *call) {
    const tn_array *A = tn_arg_array(call, 0);
    int mode = arg_choice(call, 1, modes);
    tn_tensor *packed, *tau;
    if (mode < 0 || !check_matrices(call, 0, "A") || tn_geqrf(tn_arg_tensor(call, 0), &packed, &tau) != TN_OK)
        return;
    int64_t inner = mode == TN_QR_COMPLETE ? rows_of(A) : shorter_side(A);
    tn_set_result(call, 0,
                  mode == TN_QR_R ? tn_new_empty(packed, TN_DIMS(0))
                                  : tn_linalg_householder_product(resized(packed, -1, inner), tau));
    /* Through the transpose, which lies row by row. */
    tn_set_result(call, 1, tn_mt(tn_tril(tn_mt(resized(packed, -2, inner)), 0)));
}

static tn_tensor *over_adjoint(tn_tensor *matrices, tn_tensor *R) {
    return tn_linalg_solve_triangular_with(tn_adjoint(R), matrices, false, false, false);
}

/* The lower triangle, with half of its diagonal. */
static tn_tensor *lower_half(tn_tensor *matrices) {
    tn_tensor *ones = tn_ones_like(identity_for(matrices, tn_size(matrices, -1)));
    return tn_mul(matrices, tn_mul(tn_add(tn_tril(ones, 0), tn_tril(ones, -1)), tn_float(0.5)));
}

/* With M = Q^H dQ - dR R^H, and R1 the square that R starts with:
       m >= n:  dA = (dQ - Q (N + N^H)) R^-H,              where N = lower_half(M^H);
       m < n:   dA = [Q lower_half(M - M^H) R1^-H, 0] + Q dR. */
static void linalg_qr_derivative(tn_backward_step *step) {
    const tn_array *A = tn_saved_array(step, 0);
    int mode = saved_choice(step, 1, modes);
    if (mode == TN_QR_R || (mode == TN_QR_COMPLETE && rows_of(A) > columns_of(A))) {
        tn_error_set(TN_ERROR_AUTOGRAD, "linalg_qr: has no derivative in mode \"%s\" for shape %s; use \"reduced\"",
                     modes[mode], array_shape_text(A).text);
        return;
    }
    tn_tensor *Q = tn_saved_result(step, 0), *R = tn_saved_result(step, 1);
    tn_tensor *dQ = tn_result_grad(step, 0), *dR = tn_result_grad(step, 1);
    tn_tensor *M = add_present(dQ ? adjoint_times(Q, dQ) : NULL, dR ? tn_neg(times_adjoint(dR, R)) : NULL);
    if (rows_of(A) >= columns_of(A)) {
        tn_tensor *N = tn_neg(lower_half(tn_adjoint(M)));
        tn_set_arg_grad(step, 0, over_adjoint(add_present(dQ, tn_matmul(Q, tn_add(N, tn_adjoint(N)))), R));
        return;
    }
    tn_tensor *square = over_adjoint(tn_matmul(Q, lower_half(minus_adjoint(M))), resized(R, -1, rows_of(A)));
    tn_set_arg_grad(step, 0, add_present(resized(square, -1, columns_of(A)), dR ? tn_matmul(Q, dR) : NULL));
}

/* An empty Q has no dimension for the samples. */
static void linalg_qr_batch(tn_op_call *call, const tn_batch *batch) {
    int mode = arg_choice(call, 1, modes);
    tn_tensor *A = tn_arg_tensor(call, 0), *factors[2];
    if (mode < 0 || tn_dim(A) < 3 || tn_linalg_qr(A, (tn_qr_mode)mode, &factors[0], &factors[1]) != TN_OK)
        return;
    factors[0] = mode == TN_QR_R ? tn_reshape(factors[0], TN_DIMS(batch->size, 0)) : factors[0];
    set_results(call, factors, 2);
}

const tn_op linalg_qr_op = {
    SCHEMA("linalg_qr(Tensor A, str mode=\"reduced\") -> (Tensor Q, Tensor R)"),
    .compose = linalg_qr_compose,
    .derivative = linalg_qr_derivative,
    .saves = {TN_SAVE_RESULT(0) | TN_SAVE_RESULT(1)},
    AUTOCAST(FLOAT32, KEEP),
    .batch = linalg_qr_batch,
};

tn_status tn_linalg_qr(tn_tensor *A, tn_qr_mode mode, tn_tensor **Q, tn_tensor **R) {
    tn_value name = choice_value(&linalg_qr_op, "tn_qr_mode", (int)mode, modes);
    return call_for_pair(&linalg_qr_op, TN_ARGS(TENSOR(A), name), Q, R);
}

static void qr_compose(tn_op_call *call) {
    tn_tensor *factors[2];
    tn_qr_mode mode = tn_arg_int(call, 1) ? TN_QR_REDUCED : TN_QR_COMPLETE;
    if (tn_linalg_qr(tn_arg_tensor(call, 0), mode, &factors[0], &factors[1]) == TN_OK)
        set_results(call, factors, 2);
}

const tn_op qr_op = {
    SCHEMA("qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)"),
    .compose = qr_compose,
    AUTOCAST(FLOAT32, KEEP),
};
