/* Eigenvalues and eigenvectors, of Hermitian matrices and of any others. */
#include "ops/linalg/spectral.h"

/* ---- What both primitives share. Argument 1 says whether vectors are wanted. ---- */

static void define_eigen(tn_op_call *call, tn_dtype of_values, tn_dtype of_vectors) {
    const tn_array *A = tn_arg_array(call, 0);
    if (!check_square_matrices(call, 0, "A"))
        return;
    define_vectors(call, 0, of_values, batch_of(A), rows_of(A));
    if (tn_arg_int(call, 1))
        define_matrices(call, 1, of_vectors, batch_of(A), rows_of(A), rows_of(A));
    else
        define_absent(call, 1, of_vectors);
    define_info(call, 2, batch_of(A));
    if (rows_of(A) == 0)
        tn_skip_kernels(call);
}

static void compose_empty(tn_op_call *call) {
    if (!check_composable(call, rows_of(tn_arg_array(call, 0)) == 0))
        return;
    for (int i = 0; i < 3; i++)
        set_defined_result(call, i, tn_int(0));
}

static struct eigen checked(const tn_op_call *call, const tn_op *op, const tn_value *args, int count) {
    tn_tensor *results[3];
    if (call_for_several(op, args, count, results, 3))
        check_info(call, results[2], NO_CONVERGENCE);
    return (struct eigen){results[0], results[1]};
}

static void set_eigen(tn_op_call *call, struct eigen eigen, bool vectors) {
    set_results(call, (tn_tensor *[]){eigen.values, eigen.vectors}, vectors ? 2 : 1);
}

/* ---- Hermitian matrices ---- */

static void raw_eigh_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    define_eigen(call, dtype_real(dtype), dtype);
}

/* dA = V (diag(dL) + (P - P^H) / 2 (L[j] - L[i])) V^H, where P = V^H dV. */
static void raw_eigh_derivative(tn_backward_step *step) {
    if (!check_has_vectors(step, 1, "_eigh"))
        return;
    tn_tensor *V = tn_saved_result(step, 1), *dL = tn_result_grad(step, 0), *dV = tn_result_grad(step, 1);
    tn_tensor *scaled = dL ? tn_mul(V, as_row(dL)) : NULL, *turned = NULL;
    if (dV) {
        tn_tensor *P = adjoint_times(V, dV);
        check_phases(P, "linalg_eigh");
        tn_tensor *weights = tn_mul(inverse_gaps(tn_saved_result(step, 0)), tn_float(0.5));
        turned = tn_matmul(V, tn_mul(minus_adjoint(P), weights));
    }
    tn_set_arg_grad(step, 0, times_adjoint(add_present(scaled, turned), V));
}

const tn_op raw_eigh_op = {
    SCHEMA("_eigh(Tensor A, bool vectors, bool upper) -> (Tensor values, Tensor vectors, Tensor info)"),
    .shape = raw_eigh_shape,
    .compose = compose_empty,
    .derivative = raw_eigh_derivative,
    .saves = {TN_SAVE_RESULT(0) | TN_SAVE_RESULT(1)},
    .batch = batch_leading,
};

struct eigen eigh_of(const tn_op_call *call, tn_tensor *A, bool upper, bool vectors) {
    return checked(call, &raw_eigh_op, TN_ARGS(TENSOR(A), BOOL(vectors || tn_needs_derivative(A)), BOOL(upper)));
}

static void compose_hermitian(tn_op_call *call, bool vectors) {
    static const char *const triangles[] = {"L", "U", "l", "u", NULL};
    int triangle = arg_choice(call, 1, triangles);
    if (triangle >= 0 && check_square_matrices(call, 0, "A"))
        set_eigen(call, eigh_of(call, tn_arg_tensor(call, 0), triangle % 2 == 1, vectors), vectors);
}

static void eigh_compose(tn_op_call *call) {
    compose_hermitian(call, true);
}

const tn_op eigh_op = {
    SCHEMA("linalg_eigh(Tensor self, str UPLO=\"L\") -> (Tensor eigenvalues, Tensor eigenvectors)"),
    .compose = eigh_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_status tn_linalg_eigh(tn_tensor *A, bool upper, tn_tensor **values, tn_tensor **vectors) {
    return call_for_pair(&eigh_op, TN_ARGS(TENSOR(A), STRING(upper ? "U" : "L")), values, vectors);
}

static void eigvalsh_compose(tn_op_call *call) {
    compose_hermitian(call, false);
}

const tn_op eigvalsh_op = {
    SCHEMA("linalg_eigvalsh(Tensor self, str UPLO=\"L\") -> Tensor"),
    .compose = eigvalsh_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_eigvalsh(tn_tensor *A, bool upper) {
    return CALL(eigvalsh_op, TENSOR(A), STRING(upper ? "U" : "L"));
}

/* ---- General matrices ---- */

static void raw_eig_shape(tn_op_call *call) {
    tn_dtype dtype = dtype_real(tn_arg_array(call, 0)->dtype) == TN_FLOAT64 ? TN_COMPLEX128 : TN_COMPLEX64;
    define_eigen(call, dtype, dtype);
}

/* A device without a kernel borrows the host's. */
static void raw_eig_compose(tn_op_call *call) {
    const tn_array *A = tn_arg_array(call, 0);
    if (rows_of(A) == 0 || A->device.type == TN_DEVICE_CPU) {
        compose_empty(call);
        return;
    }
    tn_tensor *on_host = tn_to_device(tn_arg_tensor(call, 0), tn_cpu()), *results[3];
    if (!call_for_several(&raw_eig_op, TN_ARGS(TENSOR(on_host), tn_arg_value(call, 1)), results, 3))
        return;
    for (int i = 0; i < 3; i++)
        set_defined_result(call, i, results[i]);
}

/* dA = V^-H (diag(dL) + (P - V^H V diag(real(P))) / conj(L[j] - L[i])) V^H, where P = V^H dV. What is taken from P
   would have changed the vectors' lengths. A real matrix takes the real part. */
static void raw_eig_derivative(tn_backward_step *step) {
    if (!check_has_vectors(step, 1, "_eig"))
        return;
    tn_tensor *V = tn_saved_result(step, 1), *dL = tn_result_grad(step, 0), *dV = tn_result_grad(step, 1);
    tn_tensor *Vh = tn_adjoint(V), *scaled = dL ? tn_mul(as_column(dL), Vh) : NULL, *turned = NULL;
    if (dV) {
        tn_tensor *P = tn_matmul(Vh, dV);
        check_phases(P, "linalg_eig");
        P = tn_sub(P, tn_matmul(Vh, tn_mul(V, as_row(tn_real(diagonal_of(P))))));
        turned = tn_matmul(tn_mul(P, inverse_gaps(tn_conj(tn_saved_result(step, 0)))), Vh);
    }
    tn_tensor *dA = tn_linalg_solve(Vh, add_present(scaled, turned));
    tn_set_arg_grad(step, 0, tn_dtype_is_complex(tn_saved_array(step, 0)->dtype) ? dA : tn_real(dA));
}

const tn_op raw_eig_op = {
    SCHEMA("_eig(Tensor A, bool vectors) -> (Tensor values, Tensor vectors, Tensor info)"),
    .shape = raw_eig_shape,
    .compose = raw_eig_compose,
    .derivative = raw_eig_derivative,
    .saves = {TN_SAVE_RESULT(0) | TN_SAVE_RESULT(1)},
    .batch = batch_leading,
};

static void compose_general(tn_op_call *call, bool vectors) {
    if (!check_square_matrices(call, 0, "A"))
        return;
    tn_tensor *A = tn_arg_tensor(call, 0);
    set_eigen(call, checked(call, &raw_eig_op, TN_ARGS(TENSOR(A), BOOL(vectors || tn_needs_derivative(A)))), vectors);
}

static void eig_compose(tn_op_call *call) {
    compose_general(call, true);
}

const tn_op eig_op = {
    SCHEMA("linalg_eig(Tensor self) -> (Tensor eigenvalues, Tensor eigenvectors)"),
    .compose = eig_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_status tn_linalg_eig(tn_tensor *A, tn_tensor **values, tn_tensor **vectors) {
    return call_for_pair(&eig_op, TN_ARGS(TENSOR(A)), values, vectors);
}

static void eigvals_compose(tn_op_call *call) {
    compose_general(call, false);
}

const tn_op eigvals_op = {
    SCHEMA("linalg_eigvals(Tensor self) -> Tensor"),
    .compose = eigvals_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_eigvals(tn_tensor *A) {
    return CALL(eigvals_op, TENSOR(A));
}
