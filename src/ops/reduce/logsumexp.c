/* The logarithm of a sum of exponentials. */
#include "ops/reduce/reduce.h"

static void real_shape(tn_op_call *call) {
    define_statistics(call, 1);
}

/* The weights would total 1 but for the rounding of the result, which is large if that is. */
static void real_derivative(tn_backward_step *step) {
    tn_dims dims = tn_saved_dims(step, 1);
    tn_tensor *y = bounded(keep_dims(step, tn_detach(tn_saved_result(step, 0)), dims));
    tn_tensor *weights = tn_exp(tn_sub(widened(tn_saved_arg(step, 0)), y));
    tn_tensor *totals = tn_sum_dim(weights, dims, true), *grad = keep_dims(step, tn_result_grad(step, 0), dims);
    tn_set_arg_grad(step, 0, tn_mul(weights, tn_div(grad, tn_add(totals, tn_eq(totals, tn_int(0))))));
}

const tn_op real_logsumexp_op = {
    SCHEMA("_logsumexp(Tensor self, int[1]? dim, bool keepdim) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .shape = real_shape,
    .derivative = real_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
    .batch = batch_along_dim,
};

static tn_tensor *complex_logsumexp(tn_tensor *z, tn_dims dims, bool keepdim) {
    tn_tensor *scale = bounded(tn_logsumexp(tn_real(tn_detach(z)), dims, true));
    tn_tensor *sums = tn_sum_dim(tn_exp(tn_sub(z, scale)), dims, keepdim);
    return tn_add(tn_log(sums), tn_view_as(scale, sums));
}

static void logsumexp_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dtype dtype = floating_dtype(self->dtype);
    tn_dims dims = tn_arg_dims(call, 1);
    if (!list_reduced_dims(call, &dims, self->ndim))
        return;
    tn_tensor *x = tn_to_dtype(tn_arg_tensor(call, 0), dtype);
    if (tn_dtype_is_complex(dtype))
        tn_set_result(call, 0, complex_logsumexp(x, dims, tn_arg_int(call, 2)));
    else
        tn_set_result(call, 0,
                      tn_to_dtype(CALL(real_logsumexp_op, TENSOR(x), DIMS(&dims), tn_arg_value(call, 2)), dtype));
}

const tn_op logsumexp_op = {
    SCHEMA("logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor"),
    .aliases = "special_logsumexp",
    .tags = TN_OP_REDUCTION,
    .compose = logsumexp_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_logsumexp(tn_tensor *self, tn_dims dims, bool keepdim) {
    return CALL(logsumexp_op, TENSOR(self), DIMS(&dims), BOOL(keepdim));
}
