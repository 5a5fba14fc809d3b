/* General systems and inverses, of matrices and of tensors. */
#include "ops/linalg/systems.h"

/* ---- A matrix with its factors ---- */

struct factored factor_values(tn_tensor *A) {
    tn_tensor *results[3];
    call_for_several(&lu_packed_op, TN_ARGS(TENSOR(tn_detach(A))), results, 3);
    return (struct factored){A, results[0], results[1], results[2]};
}

struct factored saved_factored(tn_backward_step *step) {
    return (struct factored){tn_saved_arg(step, 0), tn_saved_arg(step, 1), tn_saved_arg(step, 2), NULL};
}

static void solve_factored_compose(tn_op_call *call) {
    tn_dims batch;
    if (check_system(call, 1, 3, true, &batch) && check_pivots(call, 2, 1) &&
        check_shape(call, 0, "A", tn_array_shape(tn_arg_array(call, 1))))
        tn_set_result(
            call, 0,
            lu_solution(tn_arg_tensor(call, 1), tn_arg_tensor(call, 2), tn_arg_tensor(call, 3), tn_arg_int(call, 4)));
}

static void solve_factored_derivative(tn_backward_step *step) {
    bool adjoint = tn_saved_int(step, 4);
    tn_tensor *dB = factored_solution(saved_factored(step), tn_result_grad(step, 0), !adjoint);
    if (tn_needs_grad(step, 0)) {
        tn_tensor *dA = coefficient_gradient(dB, tn_saved_result(step, 0), tn_saved_array(step, 0));
        tn_set_arg_grad(step, 0, adjoint ? tn_adjoint(dA) : dA);
    }
    tn_set_arg_grad(step, 1, NULL);
    tn_set_arg_grad(step, 3, dB);
}

const tn_op solve_factored_op = {
    SCHEMA("_solve_factored(Tensor A, Tensor LU, Tensor pivots, Tensor B, bool adjoint=False) -> Tensor"),
    .compose = solve_factored_compose,
    .derivative = solve_factored_derivative,
    .saves = {SAVE_FACTORED | TN_SAVE_RESULT(0), SAVE_FACTORED, 0, SAVE_FACTORED},
    .batch = batch_matrices,
};

tn_tensor *factored_solution(struct factored factored, tn_tensor *B, bool adjoint) {
    return CALL(solve_factored_op, FACTORED(factored), TENSOR(B), BOOL(adjoint));
}

/* ---- Solving ---- */

/* NumPy's rule: B is one vector, or has the shape of A less its last dimension. */
static bool holds_vectors(const tn_array *a, const tn_array *b) {
    return b->ndim == 1 || tn_dims_equal(tn_array_shape(b), tn_dims_from(a->shape, a->ndim - 1));
}

static bool check_vectors(const tn_op_call *call, bool left) {
    const tn_array *a = tn_arg_array(call, 0), *b = tn_arg_array(call, 1);
    bool fits = b->shape[b->ndim - 1] == rows_of(a);
    if (!left || !fits)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot solve %s = B for an A of shape %s and vectors B of shape %s",
                     left ? "A X" : "X A", array_shape_text(a).text, array_shape_text(b).text);
    return left && fits && check_same_dtype(call, 0, 1);
}

/* From the arguments (A, B, left). X A = B is solved as A^H X^H = B^H. */
static void solve_and_check(tn_op_call *call, bool checks, int result_count) {
    bool left = tn_arg_int(call, 2);
    if (!check_square_matrices(call, 0, "A"))
        return;
    bool vectors = holds_vectors(tn_arg_array(call, 0), tn_arg_array(call, 1));
    tn_dims batch;
    if (!(vectors ? check_vectors(call, left) : check_system(call, 0, 1, left, &batch)))
        return;
    struct factored factored = factor_values(tn_arg_tensor(call, 0));
    if (checks && !check_info(call, factored.info, SINGULAR))
        return;
    tn_tensor *B = tn_arg_tensor(call, 1), *X;
    if (vectors)
        X = tn_squeeze_dim(factored_solution(factored, tn_unsqueeze(B, -1), false), -1);
    else
        X = left ? factored_solution(factored, B, false) : tn_adjoint(factored_solution(factored, tn_adjoint(B), true));
    set_results(call, (tn_tensor *const[]){X, factored.info}, result_count);
}

static void solve_ex_compose(tn_op_call *call) {
    solve_and_check(call, tn_arg_int(call, 3), 2);
}

const tn_op solve_ex_op = {
    SCHEMA("linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor, Tensor)"),
    .compose = solve_ex_compose,
};

tn_status tn_linalg_solve_ex(tn_tensor *A, tn_tensor *B, bool left, tn_tensor **result, tn_tensor **info) {
    return call_for_pair(&solve_ex_op, TN_ARGS(TENSOR(A), TENSOR(B), BOOL(left)), result, info);
}

static void solve_compose(tn_op_call *call) {
    solve_and_check(call, true, 1);
}

const tn_op linalg_solve_op = {
    SCHEMA("linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor"),
    .compose = solve_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_solve(tn_tensor *A, tn_tensor *B) {
    return CALL(linalg_solve_op, TENSOR(A), TENSOR(B));
}

tn_tensor *tn_linalg_solve_with(tn_tensor *A, tn_tensor *B, bool left) {
    return CALL(linalg_solve_op, TENSOR(A), TENSOR(B), BOOL(left));
}

/* ---- Inverses ---- */

static void invert_and_check(tn_op_call *call, bool checks, int result_count) {
    if (!check_square_matrices(call, 0, "A"))
        return;
    struct factored factored = factor_values(tn_arg_tensor(call, 0));
    if (checks && !check_info(call, factored.info, SINGULAR))
        return;
    tn_tensor *identity = identity_for(factored.LU, rows_of(tn_arg_array(call, 0)));
    /* U^-1 L^-1 P^T, with the exchanges last, since the zeros of an identity make L^-1 cheap. */
    tn_tensor *unpivoted =
        triangular_solution(factored.LU, triangular_solution(factored.LU, tn_mt(identity), false, true), true, false);
    tn_tensor *inverse = tn_mt(CALL(exchange_rows_op, TENSOR(tn_mt(unpivoted)), TENSOR(factored.pivots), BOOL(true)));
    set_results(call, (tn_tensor *const[]){inverse, factored.info}, result_count);
}

/* dA = -X^H dX X^H. */
static void inv_derivative(tn_backward_step *step) {
    tn_tensor *XH = tn_adjoint(tn_saved_result(step, 0));
    tn_set_arg_grad(step, 0, tn_neg(tn_matmul(XH, tn_matmul(tn_result_grad(step, 0), XH))));
}

static void inv_ex_compose(tn_op_call *call) {
    invert_and_check(call, tn_arg_int(call, 1), 2);
}

const tn_op linalg_inv_ex_op = {
    SCHEMA("linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor, Tensor)"),
    .compose = inv_ex_compose,
    .derivative = inv_derivative,
    .saves = {TN_SAVE_RESULT(0)},
    AUTOCAST(FLOAT32, KEEP),
    .batch = batch_matrices,
};

tn_status tn_linalg_inv_ex(tn_tensor *A, tn_tensor **inverse, tn_tensor **info) {
    return call_for_pair(&linalg_inv_ex_op, TN_ARGS(TENSOR(A)), inverse, info);
}

static void inv_compose(tn_op_call *call) {
    invert_and_check(call, true, 1);
}

const tn_op linalg_inv_op = {
    SCHEMA("linalg_inv(Tensor A) -> Tensor"),
    .aliases = "inverse",
    .compose = inv_compose,
    .derivative = inv_derivative,
    .saves = {TN_SAVE_RESULT(0)},
    AUTOCAST(FLOAT32, KEEP),
    .batch = batch_matrices,
};

tn_tensor *tn_linalg_inv(tn_tensor *A) {
    return CALL(linalg_inv_op, TENSOR(A));
}

/* ---- Tensors as matrices ---- */

/* The square matrix whose rows are the first `leading` dimensions; or NULL, with an error. */
static tn_tensor *as_square(const tn_op_call *call, tn_tensor *tensor, int64_t leading) {
    tn_dims shape = tn_shape(tensor);
    int64_t rows = dims_product(&shape, 0, leading), columns = dims_product(&shape, leading, shape.count);
    if (rows == columns)
        return tn_reshape(tensor, TN_DIMS(rows, rows));
    tn_call_fail(call, TN_ERROR_SHAPE, "the first %lld dimensions of %s hold %lld elements, but the others %lld",
                 (long long)leading, tn_dims_text(shape).text, (long long)rows, (long long)columns);
    return NULL;
}

static void tensorinv_compose(tn_op_call *call) {
    tn_dims shape = tn_array_shape(tn_arg_array(call, 0)), turned = shape;
    int64_t leading = tn_arg_int(call, 1);
    if (leading < 1 || leading > shape.count) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`ind` must be from 1 to %lld, but is %lld", (long long)shape.count,
                     (long long)leading);
        return;
    }
    for (int64_t d = 0; d < shape.count; d++)
        turned.at[d] = shape.at[(leading + d) % shape.count];
    tn_set_result(call, 0, tn_reshape(tn_linalg_inv(as_square(call, tn_arg_tensor(call, 0), leading)), turned));
}

const tn_op tensorinv_op = {
    SCHEMA("linalg_tensorinv(Tensor self, int ind=2) -> Tensor"),
    .compose = tensorinv_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_tensorinv(tn_tensor *self, int64_t ind) {
    return CALL(tensorinv_op, TENSOR(self), INT(ind));
}

static void tensorsolve_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0), *other = tn_arg_array(call, 1);
    tn_dims moved = tn_arg_dims(call, 2), places = moved;
    if (other->ndim > self->ndim)
        tn_call_fail(call, TN_ERROR_SHAPE, "`other` of shape %s has more dimensions than `self` of shape %s",
                     array_shape_text(other).text, array_shape_text(self).text);
    if (other->ndim > self->ndim || !wrap_dims(call, &moved, self->ndim))
        return;
    for (int64_t i = 0; i < moved.count; i++)
        places.at[i] = i - moved.count;
    tn_tensor *tensor = tn_movedim(tn_arg_tensor(call, 0), moved, places);
    if (!tensor)
        return;
    tn_dims shape = tn_shape(tensor);
    tn_tensor *X = tn_linalg_solve(as_square(call, tensor, other->ndim), tn_ravel(tn_arg_tensor(call, 1)));
    tn_set_result(call, 0, tn_reshape(X, tn_dims_from(shape.at + other->ndim, shape.count - other->ndim)));
}

const tn_op tensorsolve_op = {
    SCHEMA("linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor"),
    .compose = tensorsolve_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_tensorsolve(tn_tensor *self, tn_tensor *other, tn_dims dims) {
    return CALL(tensorsolve_op, TENSOR(self), TENSOR(other), DIMS(&dims));
}
