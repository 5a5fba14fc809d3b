/* Variances and standard deviations, alone or with the mean. */
#include "ops/reduce/reduce.h"

#include <math.h>

/* ---- The primitive: sum((x - mean)^2) / divisor or its root, and the mean ---- */

static void moments_shape(tn_op_call *call) {
    define_statistics(call, 2);
}

/* A deviation of 0 has the subgradient 0. */
static tn_tensor *spread_gradient(tn_backward_step *step, tn_dims dims) {
    tn_tensor *offsets = tn_sub(widened(tn_saved_arg(step, 0)), keep_dims(step, tn_saved_result(step, 1), dims));
    tn_tensor *grad = tn_div(keep_dims(step, tn_result_grad(step, 0), dims), tn_float(tn_saved_float(step, 3)));
    if (!tn_saved_int(step, 4))
        return tn_mul(offsets, tn_mul(grad, tn_int(2)));
    return tn_mul(norm_slopes(offsets, keep_dims(step, tn_saved_result(step, 0), dims), 2), grad);
}

static void moments_derivative(tn_backward_step *step) {
    const tn_array *self = tn_saved_array(step, 0);
    tn_dims dims = tn_saved_dims(step, 1);
    tn_tensor *grad = tn_result_grad(step, 0) ? spread_gradient(step, dims) : NULL;
    if (tn_result_grad(step, 1)) {
        tn_tensor *share = tn_div(keep_dims(step, tn_result_grad(step, 1), dims), tn_int(term_count(self, &dims)));
        grad = grad ? tn_add(grad, share) : tn_expand(share, tn_array_shape(self));
    }
    tn_set_arg_grad(step, 0, grad);
}

const tn_op moments_op = {
    SCHEMA("_moments(Tensor self, int[1]? dim, bool keepdim, float divisor, bool take_root) -> (Tensor, Tensor)"),
    .tags = TN_OP_REDUCTION,
    .shape = moments_shape,
    .derivative = moments_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0) | TN_SAVE_RESULT(1)},
    .batch = batch_along_dim,
};

/* ---- The ops ---- */

struct moments {
    tn_tensor *spread, *mean;
};

static struct moments real_moments(tn_tensor *x, tn_dims dims, bool keepdim, double divisor, bool take_root) {
    struct moments found;
    call_for_pair(&moments_op, TN_ARGS(TENSOR(x), DIMS(&dims), BOOL(keepdim), FLOAT(divisor), BOOL(take_root)),
                  &found.spread, &found.mean);
    return found;
}

/* The variances of the two parts add. */
static struct moments complex_moments(tn_tensor *z, tn_dims dims, bool keepdim, double divisor, bool take_root) {
    struct moments real = real_moments(tn_real(z), dims, keepdim, divisor, take_root);
    struct moments imaginary = real_moments(tn_imag(z), dims, keepdim, divisor, take_root);
    tn_tensor *spreads = tn_stack(TN_LIST(real.spread, imaginary.spread), -1);
    return (struct moments){take_root ? tn_linalg_vector_norm(spreads, 2, TN_DIMS(-1), false)
                                      : tn_sum_dim(spreads, TN_DIMS(-1), false),
                            tn_view_as_complex(tn_stack(TN_LIST(real.mean, imaginary.mean), -1))};
}

/* The arguments are (self, unbiased) or (self, dim, correction, keepdim). */
static void find_moments(tn_op_call *call, bool take_root) {
    const tn_array *self = tn_arg_array(call, 0);
    bool whole = tn_arg_count(call) == 2, keepdim = !whole && tn_arg_int(call, 3);
    tn_dims dims = whole ? TN_NO_DIMS : tn_arg_dims(call, 1);
    const tn_array *given = whole ? NULL : tn_arg_array(call, 2);
    if (!check_dtype(call, self->dtype, INEXACT) || (given && !check_dtype(call, given->dtype, ORDERED)) ||
        !list_reduced_dims(call, &dims, self->ndim))
        return;
    double correction = whole ? (double)tn_arg_int(call, 1) : given ? tn_array_float(given) : 1;
    double divisor = fmax(0, (double)term_count(self, &dims) - correction);
    struct moments found = (tn_dtype_is_complex(self->dtype) ? complex_moments : real_moments)(
        tn_arg_tensor(call, 0), dims, keepdim, divisor, take_root);
    tn_set_result(call, 0, tn_to_dtype(found.spread, dtype_real(self->dtype)));
    if (tn_op_result_count(tn_call_op(call)) == 2)
        tn_set_result(call, 1, tn_to_dtype(found.mean, self->dtype));
}

static void variance_compose(tn_op_call *call) {
    find_moments(call, false);
}

static void deviation_compose(tn_op_call *call) {
    find_moments(call, true);
}

/* The `.dim` overloads have `unbiased` in the place of `correction`, and as a number it means the same. */
#define WHOLE "(Tensor self, bool unbiased=True) -> "
#define ALONG ".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> "

const tn_op var_op = {
    SCHEMA("var" WHOLE "Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = variance_compose,
};

const tn_op var_dim_op = {
    SCHEMA("var" ALONG "Tensor"),
    .aliases = "var.dim",
    .tags = TN_OP_REDUCTION,
    .compose = variance_compose,
};

tn_tensor *tn_var(tn_tensor *self) {
    return CALL(var_op, TENSOR(self));
}

tn_tensor *tn_var_dim(tn_tensor *self, tn_dims dims, bool keepdim) {
    return tn_var_with(self, dims, 1, keepdim);
}

tn_tensor *tn_var_with(tn_tensor *self, tn_dims dims, double correction, bool keepdim) {
    return CALL(var_dim_op, TENSOR(self), DIMS(&dims), FLOAT(correction), BOOL(keepdim));
}

const tn_op std_op = {
    SCHEMA("std" WHOLE "Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = deviation_compose,
};

const tn_op std_dim_op = {
    SCHEMA("std" ALONG "Tensor"),
    .aliases = "std.dim",
    .tags = TN_OP_REDUCTION,
    .compose = deviation_compose,
};

tn_tensor *tn_std(tn_tensor *self) {
    return CALL(std_op, TENSOR(self));
}

tn_tensor *tn_std_dim(tn_tensor *self, tn_dims dims, bool keepdim) {
    return tn_std_with(self, dims, 1, keepdim);
}

tn_tensor *tn_std_with(tn_tensor *self, tn_dims dims, double correction, bool keepdim) {
    return CALL(std_dim_op, TENSOR(self), DIMS(&dims), FLOAT(correction), BOOL(keepdim));
}

const tn_op var_mean_op = {
    SCHEMA("var_mean" WHOLE "(Tensor, Tensor)"),
    .tags = TN_OP_REDUCTION,
    .compose = variance_compose,
};

const tn_op var_mean_dim_op = {
    SCHEMA("var_mean" ALONG "(Tensor, Tensor)"),
    .aliases = "var_mean.dim",
    .tags = TN_OP_REDUCTION,
    .compose = variance_compose,
};

tn_status tn_var_mean(tn_tensor *self, tn_dims dims, double correction, bool keepdim, tn_tensor **var,
                      tn_tensor **mean) {
    return call_for_pair(&var_mean_dim_op, TN_ARGS(TENSOR(self), DIMS(&dims), FLOAT(correction), BOOL(keepdim)), var,
                         mean);
}

const tn_op std_mean_op = {
    SCHEMA("std_mean" WHOLE "(Tensor, Tensor)"),
    .tags = TN_OP_REDUCTION,
    .compose = deviation_compose,
};

const tn_op std_mean_dim_op = {
    SCHEMA("std_mean" ALONG "(Tensor, Tensor)"),
    .aliases = "std_mean.dim",
    .tags = TN_OP_REDUCTION,
    .compose = deviation_compose,
};

tn_status tn_std_mean(tn_tensor *self, tn_dims dims, double correction, bool keepdim, tn_tensor **deviation,
                      tn_tensor **mean) {
    return call_for_pair(&std_mean_dim_op, TN_ARGS(TENSOR(self), DIMS(&dims), FLOAT(correction), BOOL(keepdim)),
                         deviation, mean);
}
