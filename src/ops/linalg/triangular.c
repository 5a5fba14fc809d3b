/* Triangular systems, to which every other system comes down. */
#include "ops/linalg/systems.h"

#include <limits.h>

bool check_system(const tn_op_call *call, int a_arg, int b_arg, bool left, tn_dims *batch) {
    if (!check_square_matrices(call, a_arg, "A") || !check_same_dtype(call, a_arg, b_arg) ||
        !check_matrices(call, b_arg, "B"))
        return false;
    const tn_array *a = tn_arg_array(call, a_arg), *b = tn_arg_array(call, b_arg);
    if (rows_of(a) == (left ? rows_of(b) : columns_of(b)))
        return broadcast_batches(call, a_arg, b_arg, batch);
    tn_call_fail(call, TN_ERROR_SHAPE, "cannot solve %s = B for an A of shape %s and a B of shape %s",
                 left ? "A X" : "X A", array_shape_text(a).text, array_shape_text(b).text);
    return false;
}

tn_tensor *coefficient_gradient(tn_tensor *dB, tn_tensor *X, const tn_array *a) {
    tn_dims shape = tn_shape(X);
    int64_t order = rows_of(a);
    if (shape.count <= 2 || order == 0 || a->numel != order * order)
        return tn_matmul(tn_neg(dB), tn_adjoint(X));
    /* One matrix served the whole batch, so the sum over that is part of one product. */
    tn_dims rows = TN_DIMS(tn_numel(X) / order, order);
    tn_tensor *sum = tn_matmul(tn_t(tn_reshape(tn_mt(tn_neg(dB)), rows)), tn_reshape(tn_adjoint(X), rows));
    return tn_reshape(sum, tn_array_shape(a));
}

static bool is_pivots(const tn_op_call *call, int arg) {
    return !dtype_is_inexact(tn_arg_array(call, arg)->dtype);
}

/* The tensors come first. Pivots and what precedes them have one batch, so if one of those has the samples, all get
   them. Any other matrix stays shared, which makes its samples further columns of one solve. */
void batch_matrices(tn_op_call *call, const tn_batch *batch) {
    tn_value values[TN_MAX_ARGS];
    arg_values(call, values);
    int count = 0;
    int64_t batch_ndim = 0;
    uint32_t together = 0;
    for (; count < tn_arg_count(call) && values[count].kind == TN_VALUE_TENSOR; count++) {
        int64_t own = sample_ndim(call, batch, count) - (is_pivots(call, count) ? 1 : 2);
        if (own < 0)
            return;
        batch_ndim = own > batch_ndim ? own : batch_ndim;
        together = is_pivots(call, count) ? (UINT32_C(2) << count) - 1 : together;
    }
    uint32_t with_samples = batch->args | (batch->args & together ? together : 0);
    for (int arg = 0; arg < count; arg++) {
        if (!(with_samples >> arg & 1))
            continue;
        tn_tensor *tensor = batched_arg(call, batch, arg);
        for (int64_t d = sample_ndim(call, batch, arg); d < batch_ndim + (is_pivots(call, arg) ? 1 : 2); d++)
            tensor = tn_unsqueeze(tensor, 1);
        values[arg] = TENSOR(tensor);
    }
    call_again(call, values);
}

/* ---- The primitive ---- */

/* Whether BLAS can read the matrices where they are. */
static bool lie_in_lines(const tn_array *a) {
    int64_t down = a->strides[a->ndim - 2], across = a->strides[a->ndim - 1];
    int64_t leading = down == 1 ? across : across == 1 ? down : 0;
    return rows_of(a) <= 1 || (leading >= rows_of(a) && leading <= INT_MAX);
}

static void substitute_shape(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0), *b = tn_arg_array(call, 1);
    tn_dims batch;
    if (!check_system(call, 0, 1, true, &batch))
        return;
    if (!lie_in_lines(a))
        tn_require_arg(call, 0, a->dtype, TN_CONTIGUOUS_FORMAT);
    define_matrices(call, 0, a->dtype, batch, rows_of(b), columns_of(b));
}

/* dB = A^-H dX, and dA is the part of -dB X^H that was read. */
static void substitute_derivative(tn_backward_step *step) {
    bool upper = tn_saved_int(step, 2), unit = tn_saved_int(step, 3);
    tn_tensor *dB = triangular_solution(tn_adjoint(tn_saved_arg(step, 0)), tn_result_grad(step, 0), !upper, unit);
    if (tn_needs_grad(step, 0)) {
        tn_tensor *dA = coefficient_gradient(dB, tn_saved_result(step, 0), tn_saved_array(step, 0));
        tn_set_arg_grad(step, 0, upper ? tn_triu(dA, unit ? 1 : 0) : tn_tril(dA, unit ? -1 : 0));
    }
    tn_set_arg_grad(step, 1, dB);
}

const tn_op substitute_op = {
    SCHEMA("_solve_triangular(Tensor A, Tensor B, bool upper, bool unitriangular=False) -> Tensor"),
    .shape = substitute_shape,
    .derivative = substitute_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0), TN_SAVE_ARG(0)},
    .batch = batch_matrices,
};

tn_tensor *triangular_solution(tn_tensor *A, tn_tensor *B, bool upper, bool unitriangular) {
    return CALL(substitute_op, TENSOR(A), TENSOR(B), BOOL(upper), BOOL(unitriangular));
}

/* ---- PyTorch's forms ---- */

static void solve_triangular_compose(tn_op_call *call) {
    tn_tensor *A = tn_arg_tensor(call, 0), *B = tn_arg_tensor(call, 1);
    bool upper = tn_arg_int(call, 2), left = tn_arg_int(call, 3), unit = tn_arg_int(call, 4);
    tn_dims batch;
    if (!check_system(call, 0, 1, left, &batch))
        return;
    tn_set_result(call, 0,
                  left ? triangular_solution(A, B, upper, unit)
                       : tn_mt(triangular_solution(tn_mt(A), tn_mt(B), !upper, unit)));
}

const tn_op solve_triangular_op = {
    SCHEMA("linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) "
           "-> Tensor"),
    .compose = solve_triangular_compose,
};

tn_tensor *tn_linalg_solve_triangular(tn_tensor *A, tn_tensor *B, bool upper) {
    return CALL(solve_triangular_op, TENSOR(A), TENSOR(B), BOOL(upper));
}

tn_tensor *tn_linalg_solve_triangular_with(tn_tensor *A, tn_tensor *B, bool upper, bool left, bool unitriangular) {
    return CALL(solve_triangular_op, TENSOR(A), TENSOR(B), BOOL(upper), BOOL(left), BOOL(unitriangular));
}

static void triangular_solve_compose(tn_op_call *call) {
    tn_tensor *B = tn_arg_tensor(call, 0), *A = tn_arg_tensor(call, 1);
    bool upper = tn_arg_int(call, 2), transpose = tn_arg_int(call, 3);
    tn_dims batch;
    if (!check_system(call, 1, 0, true, &batch))
        return;
    int64_t order = tn_size(A, -1);
    tn_set_result(call, 0, triangular_solution(transpose ? tn_mt(A) : A, B, upper != transpose, tn_arg_int(call, 4)));
    tn_set_result(call, 1, tn_clone(tn_expand(A, matrices_shape(batch, order, order))));
}

const tn_op triangular_solve_op = {
    SCHEMA("triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False) "
           "-> (Tensor, Tensor)"),
    .compose = triangular_solve_compose,
    AUTOCAST(FLOAT32, KEEP),
};
