/* The formulas and checks that the derivatives of the factorizations share. */
#include "ops/linalg/spectral.h"

tn_tensor *resized(tn_tensor *matrices, int64_t dim, int64_t size) {
    tn_dims missing = tn_shape(matrices);
    if (tn_error())
        return NULL;
    int64_t *own = &missing.at[missing.count + dim];
    if (size <= *own)
        return size == *own ? matrices : tn_narrow(matrices, dim, 0, size);
    *own = size - *own;
    return tn_cat(TN_LIST(matrices, tn_new_zeros(matrices, missing)), dim);
}

tn_tensor *off_diagonal_reciprocals(tn_tensor *matrices) {
    tn_tensor *identity = identity_for(matrices, tn_size(matrices, -1));
    return tn_div(tn_sub(tn_int(1), identity), tn_add(matrices, identity));
}

tn_tensor *inverse_gaps(tn_tensor *values) {
    return off_diagonal_reciprocals(tn_sub(as_row(values), as_column(values)));
}

/* The absolute bound is PyTorch's. The relative one keeps rounding in a large gradient from counting. */
void check_phases(tn_tensor *products, const char *op) {
    if (tn_error() || !tn_dtype_is_complex(tn_tensor_dtype(products)))
        return;
    tn_tensor *slopes = tn_abs(tn_imag(diagonal_of(products)));
    tn_tensor *size = as_column(tn_linalg_vector_norm(products, 2, TN_DIMS(-2, -1), false));
    tn_tensor *depends = tn_any(tn_gt(slopes, tn_add_with(tn_float(1e-2), size, tn_float(1e-3))));
    char message[TN_ERROR_MESSAGE_SIZE];
    snprintf(message, sizeof message,
             "%s: the loss depends on the phase of a complex vector, which is arbitrary, so it has no gradient", op);
    tn_call(&assert_async_op, TN_ARGS(TENSOR(tn_logical_not(depends)), STRING(message)), NULL, 0);
}

bool check_has_vectors(const tn_backward_step *step, int arg, const char *op) {
    if (!tn_saved_int(step, arg))
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: has no derivative unless it computes the vectors", op);
    return !tn_error();
}
