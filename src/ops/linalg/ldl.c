/* The LDL factorization of symmetric and Hermitian matrices. Only the CPU has kernels for it, since cuSOLVER has no
   Hermitian form. */
#include "ops/linalg/systems.h"

/* The `compose` of a primitive whose first arguments are tensors, and whose last is `hermitian`. */
static void run_on_host(tn_op_call *call) {
    tn_device device = tn_call_device(call);
    if (!check_composable(call, device.type != TN_DEVICE_CPU))
        return;
    int last = tn_arg_count(call) - 1, count = tn_op_result_count(tn_call_op(call));
    tn_value args[TN_MAX_ARGS];
    for (int i = 0; i < last; i++)
        args[i] = TENSOR(tn_to_device(tn_arg_tensor(call, i), tn_cpu()));
    args[last] = tn_arg_value(call, last);
    tn_tensor *results[TN_MAX_RESULTS];
    call_for_several(tn_call_op(call), args, last + 1, results, count);
    for (int i = 0; i < count; i++)
        tn_set_result(call, i, tn_to_device(results[i], device));
}

static void lack_derivative(tn_backward_step *step) {
    (void)step;
    tn_error_set(TN_ERROR_AUTOGRAD, "the LDL factorization has no derivative; use linalg_solve");
}

/* ---- Factoring ---- */

static void ldl_packed_shape(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0);
    if (!check_square_matrices(call, 0, "A"))
        return;
    define_matrices(call, 0, a->dtype, batch_of(a), rows_of(a), rows_of(a));
    define_vectors(call, 1, TN_INT32, batch_of(a), rows_of(a));
    define_info(call, 2, batch_of(a));
}

const tn_op ldl_packed_op = {
    SCHEMA("_ldl_factor(Tensor A, bool hermitian=False) -> (Tensor, Tensor, Tensor)"),
    .shape = ldl_packed_shape,
    .compose = run_on_host,
    .derivative = lack_derivative,
    .batch = batch_matrices,
};

static void factor_and_check(tn_op_call *call, bool checks, int result_count) {
    tn_tensor *results[3];
    if (check_square_matrices(call, 0, "A") &&
        call_for_several(&ldl_packed_op, TN_ARGS(tn_arg_value(call, 0), tn_arg_value(call, 1)), results, 3) &&
        (!checks || check_info(call, results[2], SINGULAR)))
        set_results(call, results, result_count);
}

static void ldl_factor_ex_compose(tn_op_call *call) {
    factor_and_check(call, tn_arg_int(call, 2), 3);
}

const tn_op ldl_factor_ex_op = {
    SCHEMA("linalg_ldl_factor_ex(Tensor self, *, bool hermitian=False, bool check_errors=False) "
           "-> (Tensor, Tensor, Tensor)"),
    .compose = ldl_factor_ex_compose,
};

tn_status tn_linalg_ldl_factor_ex(tn_tensor *A, bool hermitian, tn_tensor **LD, tn_tensor **pivots, tn_tensor **info) {
    return call_for_tensors(&ldl_factor_ex_op, TN_ARGS(TENSOR(A), BOOL(hermitian)),
                            (tn_tensor * *const[]){LD, pivots, info}, 3);
}

static void ldl_factor_compose(tn_op_call *call) {
    factor_and_check(call, true, 2);
}

const tn_op ldl_factor_op = {
    SCHEMA("linalg_ldl_factor(Tensor self, *, bool hermitian=False) -> (Tensor, Tensor)"),
    .compose = ldl_factor_compose,
};

tn_status tn_linalg_ldl_factor(tn_tensor *A, bool hermitian, tn_tensor **LD, tn_tensor **pivots) {
    return call_for_pair(&ldl_factor_op, TN_ARGS(TENSOR(A), BOOL(hermitian)), LD, pivots);
}

/* ---- Solving ---- */

static void ldl_solve_shape(tn_op_call *call) {
    const tn_array *b = tn_arg_array(call, 2);
    tn_dims batch;
    if (!check_system(call, 0, 2, true, &batch) || !check_pivots(call, 1, 0))
        return;
    tn_require_arg(call, 1, TN_INT32, TN_CONTIGUOUS_FORMAT);
    define_matrices(call, 0, b->dtype, batch, rows_of(b), columns_of(b));
}

const tn_op ldl_solve_op = {
    SCHEMA("linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> Tensor"),
    .shape = ldl_solve_shape,
    .compose = run_on_host,
    .derivative = lack_derivative,
    .batch = batch_matrices,
};

tn_tensor *tn_linalg_ldl_solve(tn_tensor *LD, tn_tensor *pivots, tn_tensor *B, bool hermitian) {
    return CALL(ldl_solve_op, TENSOR(LD), TENSOR(pivots), TENSOR(B), BOOL(hermitian));
}
