/* Norms of matrices, and condition numbers. */
#include "ops/linalg/spectral.h"

#include <math.h>
#include <stdlib.h>

/* ---- Orders. A schema has one overload for a number and one for a name. ---- */

static const char *const order_names[] = {"fro", "nuc", NULL};

/* Reads argument 1, where None means 2. */
static bool arg_order(const tn_op_call *call, tn_matrix_norm *order) {
    if (tn_arg_value(call, 1).kind == TN_VALUE_STRING) {
        *order = arg_choice(call, 1, order_names) == 0 ? TN_NORM_FROBENIUS : TN_NORM_NUCLEAR;
        return !tn_error();
    }
    const tn_array *number = tn_arg_array(call, 1);
    double value = number && check_dtype(call, number->dtype, ORDERED) ? tn_array_float(number) : 2;
    int size = isinf(value) ? TN_NORM_INFINITY : fabs(value) == 2 ? TN_NORM_2 : TN_NORM_1;
    if (size == TN_NORM_1 && fabs(value) != 1)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "a matrix has norms of order 1, 2, inf and their negatives, but not %g",
                     value);
    *order = (tn_matrix_norm)(value < 0 ? -size : size);
    return !tn_error();
}

static bool has_name(tn_matrix_norm order) {
    return order == TN_NORM_FROBENIUS || order == TN_NORM_NUCLEAR;
}

static tn_value order_value(const tn_op *op, tn_matrix_norm order) {
    if (order < TN_NORM_MINUS_INFINITY || order > TN_NORM_NUCLEAR)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %d is not a tn_matrix_norm", op_label(op), (int)order);
    if (has_name(order))
        return STRING(order_names[order == TN_NORM_NUCLEAR]);
    bool infinite = order == TN_NORM_INFINITY || order == TN_NORM_MINUS_INFINITY;
    return FLOAT(infinite ? copysign(INFINITY, order) : order);
}

/* ---- The norms of matrices in the last two dimensions ---- */

static bool needs_singular_values(tn_matrix_norm order) {
    return abs(order) == TN_NORM_2 || order == TN_NORM_NUCLEAR;
}

/* The largest of nothing is 0, as a sum gives it. */
static tn_tensor *extreme_of(const tn_op_call *call, tn_tensor *sizes, bool smallest) {
    if (tn_size(sizes, -1) != 0)
        return (smallest ? tn_amin : tn_amax)(sizes, TN_DIMS(-1), false);
    if (smallest)
        tn_call_fail(call, TN_ERROR_SHAPE, "an empty matrix has no norm of this negative order");
    return tn_sum_dim(sizes, TN_DIMS(-1), false);
}

static tn_tensor *norms_of(const tn_op_call *call, tn_tensor *A, tn_matrix_norm order) {
    if (order == TN_NORM_FROBENIUS)
        return tn_linalg_vector_norm(A, 2, TN_DIMS(-2, -1), false);
    if (order == TN_NORM_NUCLEAR)
        return tn_sum_dim(singular_values_of(call, A), TN_DIMS(-1), false);
    if (needs_singular_values(order))
        return extreme_of(call, singular_values_of(call, A), order < 0);
    return extreme_of(call, tn_linalg_vector_norm(A, 1, TN_DIMS(abs(order) == TN_NORM_1 ? -2 : -1), false), order < 0);
}

static bool check_norm_dtype(const tn_op_call *call, tn_matrix_norm order, tn_dtype own, tn_dtype dtype) {
    if (!check_dtype(call, own, INEXACT))
        return false;
    if (dtype_category(dtype) != dtype_category(own) || tn_promote_types(own, dtype) != dtype)
        tn_call_fail(call, TN_ERROR_DTYPE, "`dtype` must be %s or a wider one of its kind, but is %s",
                     tn_dtype_name(own), tn_dtype_name(dtype));
    else if (needs_singular_values(order) && compute_dtype(dtype) != dtype)
        tn_call_fail(call, TN_ERROR_DTYPE, "this norm needs singular values, which %s is too narrow for",
                     tn_dtype_name(dtype));
    return !tn_error();
}

/* Sets the norms of argument 0 over two dimensions. */
static void set_norms(tn_op_call *call, tn_matrix_norm order, tn_dims dims, bool keepdim, tn_dtype dtype) {
    const tn_array *A = tn_arg_array(call, 0);
    if (A->ndim < 2 || dims.count != 2) {
        tn_call_fail(call, TN_ERROR_SHAPE, "the norm of a matrix takes two dimensions, but got %s of shape %s",
                     tn_dims_text(dims).text, array_shape_text(A).text);
        return;
    }
    if (!check_norm_dtype(call, order, A->dtype, dtype) || !wrap_dims(call, &dims, A->ndim))
        return;
    tn_tensor *matrices = widened(tn_to_dtype(tn_movedim(tn_arg_tensor(call, 0), dims, TN_DIMS(-2, -1)), dtype));
    tn_tensor *norms = tn_to_dtype(norms_of(call, matrices, order), dtype_real(dtype));
    tn_dims kept = tn_array_shape(A);
    kept.at[dims.at[0]] = kept.at[dims.at[1]] = 1;
    tn_set_result(call, 0, keepdim ? tn_reshape(norms, kept) : norms);
}

/* The same for the arguments (self, ord, dim, keepdim, dtype). */
static void set_norms_by_args(tn_op_call *call, tn_dims dims) {
    tn_matrix_norm order;
    if (arg_order(call, &order))
        set_norms(call, order, dims, tn_arg_int(call, 3), arg_dtype(call, 4, tn_arg_array(call, 0)->dtype));
}

static void matrix_norm_compose(tn_op_call *call) {
    set_norms_by_args(call, tn_arg_dims(call, 2));
}

#define NORM_OPTIONS "bool keepdim=False, *, ScalarType? dtype=None) -> Tensor"

const tn_op matrix_norm_op = {
    SCHEMA("linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2,-1], " NORM_OPTIONS),
    .compose = matrix_norm_compose,
    AUTOCAST(KEEP, FLOAT32_RESULT),
};

const tn_op named_matrix_norm_op = {
    SCHEMA("linalg_matrix_norm.str_ord(Tensor self, str ord=\"fro\", int[] dim=[-2,-1], " NORM_OPTIONS),
    .compose = matrix_norm_compose,
    AUTOCAST(KEEP, FLOAT32_RESULT),
};

tn_tensor *tn_linalg_matrix_norm(tn_tensor *A, tn_matrix_norm ord) {
    return tn_linalg_matrix_norm_with(A, ord, TN_DIMS(-2, -1), false, TN_DTYPE_AUTO);
}

tn_tensor *tn_linalg_matrix_norm_with(tn_tensor *A, tn_matrix_norm ord, tn_dims dims, bool keepdim, tn_dtype dtype) {
    const tn_op *op = has_name(ord) ? &named_matrix_norm_op : &matrix_norm_op;
    return CALL(*op, TENSOR(A), order_value(op, ord), DIMS(&dims), BOOL(keepdim), INT(dtype));
}

/* ---- The norms of vectors or of matrices, by the number of dimensions ---- */

/* Argument `arg`, or else all the dimensions. */
static tn_dims dims_or_every(const tn_op_call *call, int arg) {
    tn_dims dims = tn_arg_dims(call, arg);
    if (dims.count == 0)
        for (; dims.count < tn_arg_array(call, 0)->ndim; dims.count++)
            dims.at[dims.count] = dims.count;
    return dims;
}

static void linalg_norm_compose(tn_op_call *call) {
    bool has_order = !arg_is_none(call, 1);
    tn_dims dims = has_order ? dims_or_every(call, 2) : tn_arg_dims(call, 2);
    if (dims.count > 2 || (has_order && dims.count == 0))
        tn_call_fail(call, TN_ERROR_SHAPE, "takes the norm over one or two dimensions, but got %lld",
                     (long long)dims.count);
    else if (tn_arg_value(call, 1).kind == TN_VALUE_STRING || (has_order && dims.count == 2))
        set_norms_by_args(call, dims);
    else
        FORWARD(call, vector_norm_op, tn_arg_value(call, 0), tn_arg_value(call, 1), DIMS(&dims), tn_arg_value(call, 3),
                tn_arg_value(call, 4));
}

const tn_op linalg_norm_op = {
    SCHEMA("linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, " NORM_OPTIONS),
    .compose = linalg_norm_compose,
    AUTOCAST(KEEP, FLOAT32_RESULT),
};

const tn_op named_linalg_norm_op = {
    SCHEMA("linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, " NORM_OPTIONS),
    .compose = linalg_norm_compose,
    AUTOCAST(KEEP, FLOAT32_RESULT),
};

tn_tensor *tn_linalg_norm(tn_tensor *A, double ord, tn_dims dims, bool keepdim) {
    return CALL(linalg_norm_op, TENSOR(A), isnan(ord) ? NONE : FLOAT(ord), DIMS(&dims), BOOL(keepdim));
}

/* ---- The old forms ---- */

static void frobenius_norm_compose(tn_op_call *call) {
    FORWARD(call, linalg_norm_op, tn_arg_value(call, 0), NONE, tn_arg_value(call, 1), tn_arg_value(call, 2));
}

const tn_op frobenius_norm_op = {
    SCHEMA("frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor"),
    .compose = frobenius_norm_compose,
    AUTOCAST(KEEP, FLOAT32),
};

static void nuclear_norm_dim_compose(tn_op_call *call) {
    set_norms(call, TN_NORM_NUCLEAR, tn_arg_dims(call, 1), tn_arg_int(call, 2), tn_arg_array(call, 0)->dtype);
}

const tn_op nuclear_norm_dim_op = {
    SCHEMA("nuclear_norm.dim(Tensor self, int[2] dim, bool keepdim=False) -> Tensor"),
    .compose = nuclear_norm_dim_compose,
    AUTOCAST(KEEP, FLOAT32),
};

static void nuclear_norm_compose(tn_op_call *call) {
    FORWARD(call, named_linalg_norm_op, tn_arg_value(call, 0), STRING("nuc"), NONE, tn_arg_value(call, 1));
}

const tn_op nuclear_norm_op = {
    SCHEMA("nuclear_norm(Tensor self, bool keepdim=False) -> Tensor"),
    .compose = nuclear_norm_compose,
    AUTOCAST(KEEP, FLOAT32),
};

/* ---- Condition numbers ---- */

static tn_tensor *cond_by_singular_values(const tn_op_call *call, tn_tensor *A, bool inverted) {
    tn_tensor *values = singular_values_of(call, A);
    return tn_div(tn_select(values, -1, inverted ? -1 : 0), tn_select(values, -1, inverted ? 0 : -1));
}

/* A failed inverse is replaced, since the nuclear norm would refuse it. */
static tn_tensor *cond_by_inverse(const tn_op_call *call, tn_tensor *A, tn_matrix_norm order) {
    tn_tensor *inverse, *info;
    tn_linalg_inv_ex(A, &inverse, &info);
    tn_tensor *exists =
        tn_logical_and(tn_eq(info, tn_int(0)), tn_all_dim(tn_isfinite(inverse), TN_DIMS(-2, -1), false));
    inverse = tn_where(per_matrix(exists), inverse, tn_int(0));
    return tn_where(exists, tn_mul(norms_of(call, A, order), norms_of(call, inverse, order)), tn_float(INFINITY));
}

static void cond_compose(tn_op_call *call) {
    tn_matrix_norm order;
    if (!arg_order(call, &order) || !check_matrices(call, 0, "A"))
        return;
    bool is_ratio = abs(order) == TN_NORM_2;
    if (!is_ratio && !check_square_shape(call, 0, "A"))
        return;
    tn_tensor *A = tn_arg_tensor(call, 0);
    if (shorter_side(tn_arg_array(call, 0)) == 0)
        tn_set_result(call, 0, norms_of(call, A, TN_NORM_FROBENIUS)); /* zeros, as in PyTorch */
    else
        tn_set_result(call, 0,
                      is_ratio ? cond_by_singular_values(call, A, order < 0) : cond_by_inverse(call, A, order));
}

const tn_op cond_op = {
    SCHEMA("linalg_cond(Tensor self, Scalar? p=None) -> Tensor"),
    .compose = cond_compose,
    AUTOCAST(FLOAT32, KEEP),
};

const tn_op named_cond_op = {
    SCHEMA("linalg_cond.p_str(Tensor self, str p) -> Tensor"),
    .compose = cond_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_linalg_cond(tn_tensor *A, tn_matrix_norm ord) {
    const tn_op *op = has_name(ord) ? &named_cond_op : &cond_op;
    return CALL(*op, TENSOR(A), order_value(op, ord));
}
