/* Householder reflectors: finding them, and multiplying by their product. */
#include "ops/linalg/spectral.h"

static void geqrf_shape(tn_op_call *call) {
    const tn_array *A = tn_arg_array(call, 0);
    if (!check_matrices(call, 0, "self"))
        return;
    define_matrices(call, 0, A->dtype, batch_of(A), rows_of(A), columns_of(A));
    define_vectors(call, 1, A->dtype, batch_of(A), shorter_side(A));
}

const tn_op geqrf_op = {
    SCHEMA("geqrf(Tensor self) -> (Tensor a, Tensor tau)"),
    .shape = geqrf_shape,
    AUTOCAST(FLOAT32, KEEP),
    .batch = batch_leading,
};

tn_status tn_geqrf(tn_tensor *A, tn_tensor **packed, tn_tensor **tau) {
    return call_for_pair(&geqrf_op, TN_ARGS(TENSOR(A)), packed, tau);
}

/* ---- The product of all the reflectors at once ----

   With the vectors as the columns of V, D = diag(tau), and S the part of V^H V above its diagonal,

       Q C = C - V X,  where  (I + D S) X = D V^H C.

   Q^H has the conjugate of D, and the part below the diagonal. The system has a unit diagonal, so no tau is singular,
   and the number of ops does not grow with that of the reflectors. */

struct reflectors {
    tn_tensor *V, *D, *S; /* D is a column */
    bool adjoint;
};

static tn_tensor *strict_triangle(tn_tensor *matrices, bool lower) {
    return lower ? tn_tril(matrices, -1) : tn_triu(matrices, 1);
}

static tn_tensor *first_columns_of_identity(tn_tensor *like, int64_t count) {
    return tn_eye(tn_size(like, -2), count, tn_tensor_dtype(like), tn_tensor_device(like));
}

static struct reflectors reflectors_of(tn_tensor *packed, tn_tensor *tau, bool adjoint) {
    int64_t count = tn_size(tau, -1);
    tn_tensor *V = tn_add(tn_tril(resized(packed, -1, count), -1), first_columns_of_identity(packed, count));
    return (struct reflectors){V, as_column(adjoint ? tn_conj(tau) : tau),
                               strict_triangle(adjoint_times(V, V), adjoint), adjoint};
}

/* X, from W = V^H C. */
static tn_tensor *coefficients(struct reflectors h, tn_tensor *W) {
    return tn_linalg_solve_triangular_with(tn_mul(h.D, h.S), tn_mul(h.D, W), !h.adjoint, true, true);
}

static tn_tensor *reflected(struct reflectors h, tn_tensor *C) {
    return tn_sub(C, tn_matmul(h.V, coefficients(h, adjoint_times(h.V, C))));
}

/* From the gradient G of the product, sets those of arguments 0 and 1. Returns that of W; that of C is G + V dW. */
static tn_tensor *set_reflector_grads(tn_backward_step *step, struct reflectors h, tn_tensor *C, tn_tensor *G) {
    tn_tensor *W = adjoint_times(h.V, C), *X = coefficients(h, W);
    tn_tensor *Z = tn_linalg_solve_triangular_with(tn_adjoint(tn_mul(h.D, h.S)), tn_neg(adjoint_times(h.V, G)),
                                                   h.adjoint, true, true);
    tn_tensor *dW = tn_mul(tn_conj(h.D), Z);
    if (tn_needs_grad(step, 0)) {
        tn_tensor *minus_dS = strict_triangle(times_adjoint(dW, X), h.adjoint);
        tn_tensor *through_S = tn_matmul(h.V, tn_add(minus_dS, tn_adjoint(minus_dS)));
        tn_tensor *dV = tn_sub(tn_sub(times_adjoint(C, dW), times_adjoint(G, X)), through_S);
        tn_set_arg_grad(step, 0, resized(tn_tril(dV, -1), -1, columns_of(tn_saved_array(step, 0))));
    }
    if (tn_needs_grad(step, 1)) {
        tn_tensor *dD = tn_sum_dim(tn_mul(Z, tn_conj(tn_sub(W, tn_matmul(h.S, X)))), TN_DIMS(-1), false);
        tn_set_arg_grad(step, 1, h.adjoint ? tn_conj(dD) : dD);
    }
    return dW;
}

/* Arguments 0 and 1, whose kernels take contiguous values of tau. */
static bool check_reflectors(tn_op_call *call) {
    const tn_array *packed = tn_arg_array(call, 0), *tau = tn_arg_array(call, 1);
    if (!check_matrices(call, 0, "packed") || !check_same_dtype(call, 0, 1))
        return false;
    if (tau->ndim != packed->ndim - 1 || !tn_dims_equal(tn_dims_from(tau->shape, tau->ndim - 1), batch_of(packed)) ||
        tau->shape[tau->ndim - 1] > shorter_side(packed)) {
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "`tau` must hold at most %lld values for each matrix of %s, but has shape %s",
                     (long long)shorter_side(packed), array_shape_text(packed).text, array_shape_text(tau).text);
        return false;
    }
    tn_require_arg(call, 1, tau->dtype, TN_CONTIGUOUS_FORMAT);
    return true;
}

#define SAVE_REFLECTORS (TN_SAVE_ARG(0) | TN_SAVE_ARG(1))

/* ---- Forming Q ---- */

static void householder_product_shape(tn_op_call *call) {
    const tn_array *packed = tn_arg_array(call, 0);
    if (!check_reflectors(call))
        return;
    if (rows_of(packed) < columns_of(packed))
        tn_call_fail(call, TN_ERROR_SHAPE, "`packed` must have no more columns than rows, but has shape %s",
                     array_shape_text(packed).text);
    else
        define_matrices(call, 0, packed->dtype, batch_of(packed), rows_of(packed), columns_of(packed));
}

static void householder_product_derivative(tn_backward_step *step) {
    tn_tensor *packed = tn_saved_arg(step, 0);
    set_reflector_grads(step, reflectors_of(packed, tn_saved_arg(step, 1), false),
                        first_columns_of_identity(packed, tn_size(packed, -1)), tn_result_grad(step, 0));
}

const tn_op householder_product_op = {
    SCHEMA("linalg_householder_product(Tensor input, Tensor tau) -> Tensor"),
    .aliases = "orgqr",
    .shape = householder_product_shape,
    .derivative = householder_product_derivative,
    .saves = {SAVE_REFLECTORS, SAVE_REFLECTORS},
    AUTOCAST(FLOAT32, KEEP),
    .batch = batch_leading,
};

tn_tensor *tn_linalg_householder_product(tn_tensor *packed, tn_tensor *tau) {
    return CALL(householder_product_op, TENSOR(packed), TENSOR(tau));
}

/* ---- Multiplying by Q. From the right, C Q is (Q^H C^H)^H. ---- */

static tn_tensor *seen_from(bool left, tn_tensor *matrices) {
    return left ? matrices : tn_adjoint(matrices);
}

static void ormqr_shape(tn_op_call *call) {
    const tn_array *packed = tn_arg_array(call, 0), *other = tn_arg_array(call, 2);
    bool left = tn_arg_int(call, 3);
    if (!check_reflectors(call) || !check_matrices(call, 2, "other") || !check_same_dtype(call, 0, 2))
        return;
    if (!tn_dims_equal(batch_of(packed), batch_of(other)) ||
        rows_of(packed) != (left ? rows_of(other) : columns_of(other)))
        tn_call_fail(call, TN_ERROR_SHAPE, "the reflectors in %s cannot multiply %s from the %s",
                     array_shape_text(packed).text, array_shape_text(other).text, left ? "left" : "right");
    else
        define_matrices(call, 0, other->dtype, batch_of(other), rows_of(other), columns_of(other));
}

static void ormqr_compose(tn_op_call *call) {
    bool left = tn_arg_int(call, 3), transpose = tn_arg_int(call, 4);
    struct reflectors h = reflectors_of(tn_arg_tensor(call, 0), tn_arg_tensor(call, 1), transpose == left);
    set_defined_result(call, 0, seen_from(left, reflected(h, seen_from(left, tn_arg_tensor(call, 2)))));
}

static void ormqr_derivative(tn_backward_step *step) {
    bool left = tn_saved_int(step, 3), transpose = tn_saved_int(step, 4);
    tn_tensor *packed = tn_saved_arg(step, 0), *tau = tn_saved_arg(step, 1), *grad = tn_result_grad(step, 0);
    if (!tn_needs_grad(step, 0) && !tn_needs_grad(step, 1)) {
        tn_set_arg_grad(step, 2, tn_ormqr(packed, tau, grad, left, !transpose));
        return;
    }
    struct reflectors h = reflectors_of(packed, tau, transpose == left);
    tn_tensor *G = seen_from(left, grad), *dW = set_reflector_grads(step, h, seen_from(left, tn_saved_arg(step, 2)), G);
    if (tn_needs_grad(step, 2))
        tn_set_arg_grad(step, 2, seen_from(left, tn_add(G, tn_matmul(h.V, dW))));
}

const tn_op ormqr_op = {
    SCHEMA("ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False) -> Tensor"),
    .shape = ormqr_shape,
    .compose = ormqr_compose,
    .derivative = ormqr_derivative,
    .saves = {SAVE_REFLECTORS | TN_SAVE_ARG(2), SAVE_REFLECTORS | TN_SAVE_ARG(2), SAVE_REFLECTORS},
    AUTOCAST(FLOAT32, KEEP),
    .batch = batch_leading,
};

tn_tensor *tn_ormqr(tn_tensor *packed, tn_tensor *tau, tn_tensor *other, bool left, bool transpose) {
    return CALL(ormqr_op, TENSOR(packed), TENSOR(tau), TENSOR(other), BOOL(left), BOOL(transpose));
}
