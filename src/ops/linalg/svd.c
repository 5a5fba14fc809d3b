/* The singular value decomposition. */
#include "ops/linalg/spectral.h"

/* ---- The primitive ---- */

static void raw_svd_shape(tn_op_call *call) {
    const tn_array *A = tn_arg_array(call, 0);
    if (!check_matrices(call, 0, "A"))
        return;
    bool full = tn_arg_int(call, 1);
    int64_t m = rows_of(A), n = columns_of(A), k = shorter_side(A);
    if (tn_arg_int(call, 2)) {
        define_matrices(call, 0, A->dtype, batch_of(A), m, full ? m : k);
        define_matrices(call, 2, A->dtype, batch_of(A), full ? n : k, n);
    } else {
        define_absent(call, 0, A->dtype);
        define_absent(call, 2, A->dtype);
    }
    define_vectors(call, 1, dtype_real(A->dtype), batch_of(A), k);
    define_info(call, 3, batch_of(A));
    if (k == 0)
        tn_skip_kernels(call);
}

/* A matrix without elements has any basis for its vectors. */
static void raw_svd_compose(tn_op_call *call) {
    if (!check_composable(call, shorter_side(tn_arg_array(call, 0)) == 0))
        return;
    for (int i = 0; i < 4; i++) {
        tn_tensor *result = tn_empty_result(call, i);
        tn_zero_(result);
        if (i % 2 == 0 && tn_numel(result) > 0)
            tn_fill_(diagonal_of(result), tn_int(1));
        tn_set_result(call, i, result);
    }
}

/* From U^H dU and V^H dV, of which one may be NULL, the part of U^H dA V that turns the vectors among themselves. With
   u and v their skew parts X - X^H, element (i, j) is (u + v) / 2 (S[j] - S[i]) + (u - v) / 2 (S[j] + S[i]). The second
   term has a diagonal only if complex. No value is squared, so none overflows. */
static tn_tensor *rotation_grad(tn_tensor *left, tn_tensor *right, tn_tensor *S) {
    tn_tensor *sum = add_present(left, right), *difference = add_present(left, right ? tn_neg(right) : NULL);
    check_phases(sum, "linalg_svd");
    tn_tensor *sums = tn_add(as_row(S), as_column(S));
    bool is_complex = !tn_error() && tn_dtype_is_complex(tn_tensor_dtype(sum));
    tn_tensor *inverse_sums = is_complex ? tn_reciprocal(sums) : off_diagonal_reciprocals(sums);
    tn_tensor *twice = tn_addcmul(tn_mul(minus_adjoint(sum), inverse_gaps(S)), minus_adjoint(difference), inverse_sums);
    return tn_mul(twice, tn_float(0.5));
}

/* dA = U (rotations + diag(dS)) Vh, plus (I - U U^H) dU S^-1 Vh if m > n, or U S^-1 dVh (I - V Vh) if m < n. */
static void raw_svd_derivative(tn_backward_step *step) {
    if (!check_has_vectors(step, 2, "_svd"))
        return;
    const tn_array *A = tn_saved_array(step, 0);
    int64_t k = shorter_side(A);
    tn_tensor *U = resized(tn_saved_result(step, 0), -1, k), *Vh = resized(tn_saved_result(step, 2), -2, k);
    tn_tensor *dU = tn_result_grad(step, 0), *dS = tn_result_grad(step, 1), *dVh = tn_result_grad(step, 2);
    if (!dU && !dVh) {
        tn_set_arg_grad(step, 0, tn_matmul(tn_mul(U, as_row(dS)), Vh));
        return;
    }
    dU = dU ? resized(dU, -1, k) : NULL;
    dVh = dVh ? resized(dVh, -2, k) : NULL;
    tn_tensor *S = tn_saved_result(step, 1);
    tn_tensor *left = dU ? adjoint_times(U, dU) : NULL, *right = dVh ? times_adjoint(Vh, dVh) : NULL;
    tn_tensor *inner = add_present(rotation_grad(left, right, S), dS ? tn_diag_embed(dS, 0, -2, -1) : NULL);
    if (dVh && columns_of(A) > k) {
        tn_tensor *outside = tn_div(tn_sub(dVh, adjoint_times(right, Vh)), as_column(S));
        tn_set_arg_grad(step, 0, tn_matmul(U, tn_add(tn_matmul(inner, Vh), outside)));
        return;
    }
    tn_tensor *outside = dU && rows_of(A) > k ? tn_div(tn_sub(dU, tn_matmul(U, left)), as_row(S)) : NULL;
    tn_set_arg_grad(step, 0, tn_matmul(add_present(tn_matmul(U, inner), outside), Vh));
}

const tn_op raw_svd_op = {
    SCHEMA("_svd(Tensor A, bool full_matrices, bool vectors) -> (Tensor U, Tensor S, Tensor Vh, Tensor info)"),
    .shape = raw_svd_shape,
    .compose = raw_svd_compose,
    .derivative = raw_svd_derivative,
    .saves = {TN_SAVE_RESULT(0) | TN_SAVE_RESULT(1) | TN_SAVE_RESULT(2)},
    .batch = batch_leading,
};

struct svd svd_of(const tn_op_call *call, tn_tensor *A, bool full_matrices, bool vectors) {
    tn_tensor *results[4];
    if (call_for_several(&raw_svd_op, TN_ARGS(TENSOR(A), BOOL(full_matrices), BOOL(vectors)), results, 4))
        check_info(call, results[3], NO_CONVERGENCE);
    return (struct svd){results[0], results[1], results[2]};
}

tn_tensor *singular_values_of(const tn_op_call *call, tn_tensor *A) {
    return svd_of(call, A, false, tn_needs_derivative(A)).S;
}

/* ---- The public forms ---- */

/* In PyTorch, `driver` picks one of cuSOLVER's methods. */
static bool check_svd_args(const tn_op_call *call, int driver) {
    if (arg_is_none(call, driver))
        return check_matrices(call, 0, "A");
    tn_call_fail(call, TN_ERROR_ARGUMENT, "`driver` must be None, since the size of the matrices decides the method");
    return false;
}

static void linalg_svd_compose(tn_op_call *call) {
    if (!check_svd_args(call, 2))
        return;
    struct svd svd = svd_of(call, tn_arg_tensor(call, 0), tn_arg_int(call, 1), true);
    set_results(call, (tn_tensor *[]){svd.U, svd.S, svd.Vh}, 3);
}

const tn_op linalg_svd_op = {
    SCHEMA("linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)"),
    .compose = linalg_svd_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_status tn_linalg_svd(tn_tensor *A, bool full_matrices, tn_tensor **U, tn_tensor **S, tn_tensor **Vh) {
    return call_for_tensors(&linalg_svd_op, TN_ARGS(TENSOR(A), BOOL(full_matrices)), (tn_tensor * *const[]){U, S, Vh},
                            3);
}

static void svdvals_compose(tn_op_call *call) {
    if (check_svd_args(call, 1))
        tn_set_result(call, 0, singular_values_of(call, tn_arg_tensor(call, 0)));
}

const tn_op svdvals_op = {
    SCHEMA("linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor"),
    .compose = svdvals_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_svdvals(tn_tensor *A) {
    return CALL(svdvals_op, TENSOR(A));
}

/* The old form gives V and not Vh, and squares of zeros for vectors that are not wanted. */
static void svd_compose(tn_op_call *call) {
    const tn_array *array = tn_arg_array(call, 0);
    if (!check_matrices(call, 0, "self"))
        return;
    tn_tensor *A = tn_arg_tensor(call, 0);
    if (tn_arg_int(call, 2)) {
        struct svd svd = svd_of(call, A, !tn_arg_int(call, 1), true);
        set_results(call, (tn_tensor *[]){svd.U, svd.S, tn_adjoint(svd.Vh)}, 3);
        return;
    }
    tn_set_result(call, 0, tn_new_zeros(A, matrices_shape(batch_of(array), rows_of(array), rows_of(array))));
    tn_set_result(call, 1, singular_values_of(call, A));
    tn_set_result(call, 2, tn_new_zeros(A, matrices_shape(batch_of(array), columns_of(array), columns_of(array))));
}

const tn_op svd_op = {
    SCHEMA("svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)"),
    .compose = svd_compose,
    AUTOCAST(FLOAT32, KEEP),
};
