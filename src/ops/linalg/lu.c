/* The LU factorization: packed as LAPACK has it, unpacked, and applied to right-hand sides. */
#include "ops/linalg/systems.h"

bool check_pivots(const tn_op_call *call, int pivots_arg, int factors_arg) {
    const tn_array *factors = tn_arg_array(call, factors_arg);
    tn_dtype dtype = tn_arg_array(call, pivots_arg)->dtype;
    if (dtype != TN_INT32)
        tn_call_fail(call, TN_ERROR_DTYPE, "`pivots` must be int32, but is %s", tn_dtype_name(dtype));
    return dtype == TN_INT32 &&
           check_shape(call, pivots_arg, "pivots", vectors_shape(batch_of(factors), shorter_side(factors)));
}

/* ---- Exchanging rows ---- */

/* P^T B, which is what the factorization did to A; or with `undo`, P B. */
static tn_tensor *exchanged(tn_tensor *B, tn_tensor *pivots, bool undo) {
    return CALL(exchange_rows_op, TENSOR(B), TENSOR(pivots), BOOL(undo));
}

static void exchange_rows_shape(tn_op_call *call) {
    const tn_array *b = tn_arg_array(call, 0), *pivots = tn_arg_array(call, 1);
    if (!check_matrices(call, 0, "B") || !check_dtype(call, pivots->dtype, INTEGERS) ||
        !check_ndim(call, pivots->ndim + 1))
        return;
    tn_dims batch = batch_of(b);
    if (pivots->ndim == 0 || pivots->shape[pivots->ndim - 1] > rows_of(b) ||
        !dims_broadcast(&batch, pivots->shape, pivots->ndim - 1)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "pivots of shape %s do not fit matrices of shape %s",
                     array_shape_text(pivots).text, array_shape_text(b).text);
        return;
    }
    tn_require_arg(call, 1, TN_INT32, TN_CONTIGUOUS_FORMAT);
    define_matrices(call, 0, b->dtype, batch, rows_of(b), columns_of(b));
}

static void exchange_rows_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, exchanged(tn_result_grad(step, 0), tn_saved_arg(step, 1), !tn_saved_int(step, 2)));
}

const tn_op exchange_rows_op = {
    SCHEMA("_exchange_rows(Tensor B, Tensor pivots, bool undo=False) -> Tensor"),
    .shape = exchange_rows_shape,
    .derivative = exchange_rows_derivative,
    .saves = {TN_SAVE_ARG(1)},
    .batch = batch_matrices,
};

/* ---- The packed form ---- */

static void lu_packed_shape(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0);
    if (!check_matrices(call, 0, "A"))
        return;
    define_matrices(call, 0, a->dtype, batch_of(a), rows_of(a), columns_of(a));
    define_vectors(call, 1, TN_INT32, batch_of(a), shorter_side(a));
    define_info(call, 2, batch_of(a));
}

/* A matrix as its leading square, and what lies beside or below that. At least one of those two is empty. */
struct blocks {
    tn_tensor *square, *beside, *below;
};

static struct blocks blocks_of(tn_tensor *matrices, const tn_array *shape) {
    int64_t k = shorter_side(shape);
    tn_tensor *top = tn_narrow(matrices, -2, 0, k);
    return (struct blocks){tn_narrow(top, -1, 0, k), tn_narrow(top, -1, k, columns_of(shape) - k),
                           tn_narrow(tn_narrow(matrices, -2, k, rows_of(shape) - k), -1, 0, k)};
}

/* For a square A, dA = P L^-H M U^-H, where M has the strict lower triangle of L^H dL and the upper one of dU U^H.
   The rest of a wide U is L^-1 times its part of A, and the rest of a tall L is its part times U^-1. Each adds a term.
 */
static void lu_packed_derivative(tn_backward_step *step) {
    const tn_array *a = tn_saved_array(step, 0);
    struct blocks LU = blocks_of(tn_saved_result(step, 0), a), grad = blocks_of(tn_result_grad(step, 0), a);
    tn_tensor *turned = tn_adjoint(LU.square);
    tn_tensor *from_L = tn_add(grad.square, tn_matmul(tn_triu(turned, 1), grad.square));
    tn_tensor *from_U = tn_matmul(grad.square, tn_tril(turned, 0));
    if (columns_of(a) > rows_of(a))
        from_L = tn_sub(from_L, tn_matmul(grad.beside, tn_adjoint(LU.beside)));
    if (rows_of(a) > columns_of(a))
        from_U = tn_sub(from_U, tn_matmul(tn_adjoint(LU.below), grad.below));
    tn_tensor *M = tn_add(tn_tril(from_L, -1), tn_triu(from_U, 0)), *dA;
    if (columns_of(a) > rows_of(a)) {
        tn_tensor *wide =
            tn_cat(TN_LIST(tn_linalg_solve_triangular_with(turned, M, false, false, false), grad.beside), -1);
        dA = triangular_solution(turned, wide, true, true);
    } else {
        tn_tensor *tall = tn_cat(TN_LIST(triangular_solution(turned, M, true, true), grad.below), -2);
        dA = tn_linalg_solve_triangular_with(turned, tall, false, false, false);
    }
    tn_set_arg_grad(step, 0, exchanged(dA, tn_saved_result(step, 1), true));
}

const tn_op lu_packed_op = {
    SCHEMA("_lu_factor(Tensor A, bool pivot=True) -> (Tensor, Tensor, Tensor)"),
    .shape = lu_packed_shape,
    .derivative = lu_packed_derivative,
    .saves = {TN_SAVE_RESULT(0) | TN_SAVE_RESULT(1)},
    .batch = batch_matrices,
};

/* From the arguments (A, pivot). */
static bool factor_args(tn_op_call *call, tn_tensor *results[3]) {
    return check_matrices(call, 0, "A") &&
           call_for_several(&lu_packed_op, TN_ARGS(tn_arg_value(call, 0), tn_arg_value(call, 1)), results, 3);
}

static void lu_factor_ex_compose(tn_op_call *call) {
    tn_tensor *results[3];
    if (factor_args(call, results) && (!tn_arg_int(call, 2) || check_info(call, results[2], SINGULAR)))
        set_results(call, results, 3);
}

const tn_op lu_factor_ex_op = {
    SCHEMA("linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (Tensor, Tensor, Tensor)"),
    .compose = lu_factor_ex_compose,
};

tn_status tn_linalg_lu_factor_ex(tn_tensor *A, bool pivot, tn_tensor **LU, tn_tensor **pivots, tn_tensor **info) {
    return call_for_tensors(&lu_factor_ex_op, TN_ARGS(TENSOR(A), BOOL(pivot)), (tn_tensor * *const[]){LU, pivots, info},
                            3);
}

/* What torch.lu calls. Whatever its last argument says, it does not check. */
static void lu_with_info_compose(tn_op_call *call) {
    tn_tensor *results[3];
    if (factor_args(call, results))
        set_results(call, results, 3);
}

const tn_op lu_with_info_op = {
    SCHEMA("_lu_with_info(Tensor self, bool pivot=True, bool check_errors=True) -> (Tensor, Tensor, Tensor)"),
    .compose = lu_with_info_compose,
    AUTOCAST(FLOAT32, KEEP),
};

static void lu_factor_compose(tn_op_call *call) {
    tn_tensor *results[3];
    if (factor_args(call, results) && check_info(call, results[2], SINGULAR))
        set_results(call, results, 2);
}

const tn_op lu_factor_op = {
    SCHEMA("linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor, Tensor)"),
    .compose = lu_factor_compose,
};

tn_status tn_linalg_lu_factor(tn_tensor *A, tn_tensor **LU, tn_tensor **pivots) {
    return tn_linalg_lu_factor_with(A, true, LU, pivots);
}

tn_status tn_linalg_lu_factor_with(tn_tensor *A, bool pivot, tn_tensor **LU, tn_tensor **pivots) {
    return call_for_pair(&lu_factor_op, TN_ARGS(TENSOR(A), BOOL(pivot)), LU, pivots);
}

/* ---- P, L and U ---- */

/* Sets the three results. One that is not wanted is empty. */
static void unpack(tn_op_call *call, tn_tensor *LU, tn_tensor *pivots, bool with_triangles, bool with_permutation) {
    const tn_array *a = tn_arg_array(call, 0);
    int64_t rows = rows_of(a), k = shorter_side(a);
    if (with_permutation) {
        tn_tensor *identity = tn_eye(rows, rows, compute_dtype(a->dtype), a->device);
        tn_set_result(call, 0, tn_to_dtype(exchanged(identity, pivots, true), a->dtype));
    } else {
        tn_set_result(call, 0, tn_new_empty(LU, TN_DIMS(0)));
    }
    if (with_triangles) {
        tn_set_result(call, 1, tn_add(tn_tril(tn_narrow(LU, -1, 0, k), -1), tn_eye(rows, k, a->dtype, a->device)));
        tn_set_result(call, 2, tn_triu(tn_narrow(LU, -2, 0, k), 0));
    } else {
        tn_set_result(call, 1, tn_new_empty(LU, TN_DIMS(0)));
        tn_set_result(call, 2, tn_new_empty(LU, TN_DIMS(0)));
    }
}

static void lu_unpack_compose(tn_op_call *call) {
    bool with_permutation = tn_arg_int(call, 3);
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, INEXACT) && check_two_dims(call, 0, "LU") &&
        (!with_permutation || check_pivots(call, 1, 0)))
        unpack(call, tn_arg_tensor(call, 0), tn_arg_tensor(call, 1), tn_arg_int(call, 2), with_permutation);
}

const tn_op lu_unpack_op = {
    SCHEMA("lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True) "
           "-> (Tensor, Tensor, Tensor)"),
    .compose = lu_unpack_compose,
};

tn_status tn_lu_unpack(tn_tensor *LU, tn_tensor *pivots, tn_tensor **P, tn_tensor **L, tn_tensor **U) {
    return call_for_tensors(&lu_unpack_op, TN_ARGS(TENSOR(LU), TENSOR(pivots), BOOL(L || U), BOOL(P != NULL)),
                            (tn_tensor * *const[]){P, L, U}, 3);
}

static void lu_compose(tn_op_call *call) {
    tn_tensor *packed[3];
    if (factor_args(call, packed))
        unpack(call, packed[0], packed[1], true, tn_arg_int(call, 1));
}

const tn_op lu_op = {
    SCHEMA("linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor, Tensor, Tensor)"),
    .compose = lu_compose,
};

tn_status tn_linalg_lu(tn_tensor *A, bool pivot, tn_tensor **P, tn_tensor **L, tn_tensor **U) {
    return call_for_tensors(&lu_op, TN_ARGS(TENSOR(A), BOOL(pivot)), (tn_tensor * *const[]){P, L, U}, 3);
}

/* ---- Solving ---- */

tn_tensor *lu_solution(tn_tensor *LU, tn_tensor *pivots, tn_tensor *B, bool adjoint) {
    if (!adjoint)
        return triangular_solution(LU, triangular_solution(LU, exchanged(B, pivots, false), false, true), true, false);
    tn_tensor *turned = tn_adjoint(LU), *half_solved = triangular_solution(turned, B, false, false);
    return exchanged(triangular_solution(turned, half_solved, true, true), pivots, true);
}

static void solve_with_factors(tn_op_call *call, int lu_arg, int b_arg, bool left, bool adjoint) {
    tn_tensor *LU = tn_arg_tensor(call, lu_arg), *pivots = tn_arg_tensor(call, lu_arg + 1);
    tn_tensor *B = tn_arg_tensor(call, b_arg);
    tn_dims batch;
    if (check_system(call, lu_arg, b_arg, left, &batch) && check_pivots(call, lu_arg + 1, lu_arg))
        tn_set_result(call, 0,
                      left ? lu_solution(LU, pivots, B, adjoint)
                           : tn_adjoint(lu_solution(LU, pivots, tn_adjoint(B), !adjoint)));
}

static void linalg_lu_solve_compose(tn_op_call *call) {
    solve_with_factors(call, 0, 2, tn_arg_int(call, 3), tn_arg_int(call, 4));
}

const tn_op linalg_lu_solve_op = {
    SCHEMA("linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) -> Tensor"),
    .compose = linalg_lu_solve_compose,
};

tn_tensor *tn_linalg_lu_solve(tn_tensor *LU, tn_tensor *pivots, tn_tensor *B) {
    return CALL(linalg_lu_solve_op, TENSOR(LU), TENSOR(pivots), TENSOR(B));
}

tn_tensor *tn_linalg_lu_solve_with(tn_tensor *LU, tn_tensor *pivots, tn_tensor *B, bool left, bool adjoint) {
    return CALL(linalg_lu_solve_op, TENSOR(LU), TENSOR(pivots), TENSOR(B), BOOL(left), BOOL(adjoint));
}

static void lu_solve_compose(tn_op_call *call) {
    solve_with_factors(call, 1, 0, true, false);
}

const tn_op lu_solve_op = {
    SCHEMA("lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor"),
    .compose = lu_solve_compose,
    AUTOCAST(FLOAT32, KEEP),
};
