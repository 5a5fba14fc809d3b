/* The Cholesky factorization, and what is solved with it. */
#include "ops/linalg/systems.h"

#define INDEFINITE "is not positive definite: it fails at the leading minor of order"

/* ---- The factorization ---- */

static void cholesky_factor_shape(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0);
    if (!check_square_matrices(call, 0, "A"))
        return;
    define_matrices(call, 0, a->dtype, batch_of(a), rows_of(a), rows_of(a));
    define_info(call, 1, batch_of(a));
}

/* dA = L^-H S L^-1, where S is Hermitian, with half the lower triangle of L^H dL. */
static void cholesky_factor_derivative(tn_backward_step *step) {
    bool upper = tn_saved_int(step, 1);
    tn_tensor *factor = tn_saved_result(step, 0), *grad = tn_result_grad(step, 0);
    tn_tensor *LH = upper ? factor : tn_adjoint(factor);
    tn_tensor *product = tn_matmul(LH, upper ? tn_adjoint(grad) : grad);
    tn_tensor *S = tn_mul(tn_add(tn_tril(product, 0), tn_adjoint(tn_tril(product, -1))), tn_float(0.5));
    tn_tensor *half_solved = triangular_solution(LH, S, true, false);
    tn_set_arg_grad(step, 0, tn_adjoint(triangular_solution(LH, tn_adjoint(half_solved), true, false)));
}

const tn_op cholesky_factor_op = {
    SCHEMA("_cholesky(Tensor A, bool upper=False) -> (Tensor, Tensor)"),
    .shape = cholesky_factor_shape,
    .derivative = cholesky_factor_derivative,
    .saves = {TN_SAVE_RESULT(0)},
    .batch = batch_matrices,
};

static void factor_and_check(tn_op_call *call, bool checks, int result_count) {
    tn_tensor *results[2];
    if (check_square_matrices(call, 0, "A") &&
        call_for_several(&cholesky_factor_op, TN_ARGS(tn_arg_value(call, 0), tn_arg_value(call, 1)), results, 2) &&
        (!checks || check_info(call, results[1], INDEFINITE)))
        set_results(call, results, result_count);
}

static void cholesky_ex_compose(tn_op_call *call) {
    factor_and_check(call, tn_arg_int(call, 2), 2);
}

const tn_op cholesky_ex_op = {
    SCHEMA("linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> (Tensor, Tensor)"),
    .compose = cholesky_ex_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_status tn_linalg_cholesky_ex(tn_tensor *A, bool upper, tn_tensor **factor, tn_tensor **info) {
    return call_for_pair(&cholesky_ex_op, TN_ARGS(TENSOR(A), BOOL(upper)), factor, info);
}

static void cholesky_compose(tn_op_call *call) {
    factor_and_check(call, true, 1);
}

const tn_op cholesky_op = {
    SCHEMA("linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor"),
    .aliases = "cholesky",
    .compose = cholesky_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_cholesky(tn_tensor *A, bool upper) {
    return CALL(cholesky_op, TENSOR(A), BOOL(upper));
}

/* ---- From the factor ---- */

/* Through A = L L^H. As in PyTorch, the triangle that was not read gets its share too. */
static tn_tensor *factor_gradient(tn_tensor *dA, tn_tensor *factor, bool upper) {
    tn_tensor *both = tn_add(dA, tn_adjoint(dA));
    return upper ? tn_matmul(tn_triu(factor, 0), both) : tn_matmul(both, tn_tril(factor, 0));
}

static void cholesky_solve_compose(tn_op_call *call) {
    tn_tensor *B = tn_arg_tensor(call, 0), *factor = tn_arg_tensor(call, 1);
    bool upper = tn_arg_int(call, 2);
    tn_dims batch;
    if (!check_system(call, 1, 0, true, &batch))
        return;
    tn_tensor *turned = tn_adjoint(factor),
              *half_solved = triangular_solution(upper ? turned : factor, B, false, false);
    tn_set_result(call, 0, triangular_solution(upper ? factor : turned, half_solved, true, false));
}

static void cholesky_solve_derivative(tn_backward_step *step) {
    bool upper = tn_saved_int(step, 2);
    tn_tensor *factor = tn_saved_arg(step, 1), *dB = tn_cholesky_solve(tn_result_grad(step, 0), factor, upper);
    tn_set_arg_grad(step, 0, dB);
    if (tn_needs_grad(step, 1)) {
        tn_tensor *dA = coefficient_gradient(dB, tn_saved_result(step, 0), tn_saved_array(step, 1));
        tn_set_arg_grad(step, 1, factor_gradient(dA, factor, upper));
    }
}

const tn_op cholesky_solve_op = {
    SCHEMA("cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor"),
    .compose = cholesky_solve_compose,
    .derivative = cholesky_solve_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(1) | TN_SAVE_RESULT(0)},
    AUTOCAST(FLOAT32, KEEP),
    .batch = batch_matrices,
};

tn_tensor *tn_cholesky_solve(tn_tensor *B, tn_tensor *factor, bool upper) {
    return CALL(cholesky_solve_op, TENSOR(B), TENSOR(factor), BOOL(upper));
}

static void cholesky_inverse_compose(tn_op_call *call) {
    if (!check_square_matrices(call, 0, "factor"))
        return;
    tn_tensor *factor = tn_arg_tensor(call, 0);
    bool upper = tn_arg_int(call, 1);
    tn_tensor *W = triangular_solution(factor, identity_for(factor, tn_size(factor, -1)), upper, false);
    tn_set_result(call, 0, upper ? tn_matmul(W, tn_adjoint(W)) : tn_matmul(tn_adjoint(W), W));
}

static void cholesky_inverse_derivative(tn_backward_step *step) {
    tn_tensor *X = tn_saved_result(step, 0), *dA = tn_neg(tn_matmul(X, tn_matmul(tn_result_grad(step, 0), X)));
    tn_set_arg_grad(step, 0, factor_gradient(dA, tn_saved_arg(step, 0), tn_saved_int(step, 1)));
}

const tn_op cholesky_inverse_op = {
    SCHEMA("cholesky_inverse(Tensor self, bool upper=False) -> Tensor"),
    .compose = cholesky_inverse_compose,
    .derivative = cholesky_inverse_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
    AUTOCAST(FLOAT32, KEEP),
    .batch = batch_matrices,
};

tn_tensor *tn_cholesky_inverse(tn_tensor *factor, bool upper) {
    return CALL(cholesky_inverse_op, TENSOR(factor), BOOL(upper));
}
