/* Sums and means, with or without the NaNs. */
#include "ops/reduce/reduce.h"

/* `natural` is what a kernel gives for this input. Any other dtype is reached by converting. */
static void define_sum(tn_op_call *call, tn_dtype natural, enum dtype_set allowed) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dtype dtype = arg_dtype(call, 3, natural);
    tn_dims dims;
    if (!check_dtype(call, dtype, allowed) || !reduced_dims(call, &dims))
        return;
    if (dtype != natural)
        tn_skip_kernels(call);
    tn_define_result(call, 0, dtype, reduced_shape(self, &dims, tn_arg_int(call, 2)), TN_CONTIGUOUS_FORMAT);
}

static void convert_and_reduce(tn_op_call *call) {
    tn_dtype dtype = (tn_dtype)tn_arg_int(call, 3);
    if (!check_composable(call, dtype != TN_DTYPE_AUTO))
        return;
    tn_tensor *converted = tn_to_dtype(tn_arg_tensor(call, 0), dtype);
    tn_tensor *result = CALL(*tn_call_op(call), TENSOR(converted), tn_arg_value(call, 1), tn_arg_value(call, 2));
    tn_set_result(call, 0, tn_to_dtype(result, dtype));
}

/* Gives every element that was reduced this gradient. */
static void spread(tn_backward_step *step, tn_tensor *grad) {
    const tn_array *self = tn_saved_array(step, 0);
    tn_tensor *kept = keep_dims(step, tn_to_dtype(grad, self->dtype), tn_saved_dims(step, 1));
    tn_set_arg_grad(step, 0, tn_expand(kept, tn_array_shape(self)));
}

/* ---- sum ---- */

static void sum_shape(tn_op_call *call) {
    define_sum(call, summed_dtype(tn_arg_array(call, 0)->dtype), ANY_DTYPE);
}

static void sum_derivative(tn_backward_step *step) {
    spread(step, tn_result_grad(step, 0));
}

const tn_op sum_dim_op = {
    SCHEMA("sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .shape = sum_shape,
    .compose = convert_and_reduce,
    .derivative = sum_derivative,
    AUTOCAST(KEEP, FLOAT32_RESULT),
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};

static void sum_compose(tn_op_call *call) {
    FORWARD(call, sum_dim_op, tn_arg_value(call, 0), NONE, BOOL(false), tn_arg_value(call, 1));
}

const tn_op sum_op = {
    SCHEMA("sum(Tensor self, *, ScalarType? dtype=None) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = sum_compose,
    AUTOCAST(KEEP, FLOAT32_RESULT),
};

tn_tensor *tn_sum(tn_tensor *self) {
    return CALL(sum_dim_op, TENSOR(self), NONE);
}

tn_tensor *tn_sum_dim(tn_tensor *self, tn_dims dims, bool keepdim) {
    return CALL(sum_dim_op, TENSOR(self), DIMS(&dims), BOOL(keepdim));
}

tn_tensor *tn_sum_with(tn_tensor *self, tn_dims dims, bool keepdim, tn_dtype dtype) {
    return CALL(sum_dim_op, TENSOR(self), DIMS(&dims), BOOL(keepdim), INT(dtype));
}

static void sum_to_size_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims shape = tn_arg_dims(call, 1), dims = TN_NO_DIMS;
    if (!array_broadcasts_to(&(tn_array){.shape = shape.at, .ndim = (int32_t)shape.count}, self)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot sum %s to %s, which does not broadcast to it",
                     array_shape_text(self).text, tn_dims_text(shape).text);
        return;
    }
    int64_t leading = self->ndim - shape.count;
    for (int d = 0; d < self->ndim; d++)
        if (d < leading || shape.at[d - leading] != self->shape[d])
            dims.at[dims.count++] = d;
    tn_tensor *result = tn_arg_tensor(call, 0);
    if (dims.count > 0)
        result = tn_sum_dim(result, dims, dims.count > leading);
    if (leading > 0 && dims.count > leading)
        result = CALL(unsafe_view_op, TENSOR(result), DIMS(&shape));
    tn_set_result(call, 0, result);
}

const tn_op sum_to_size_op = {
    SCHEMA("sum_to_size(Tensor self, int[] size) -> Tensor"),
    .tags = TN_OP_REDUCTION | TN_OP_MAY_ALIAS,
    .compose = sum_to_size_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_sum_to_size(tn_tensor *self, tn_dims shape) {
    return CALL(sum_to_size_op, TENSOR(self), DIMS(&shape));
}

/* ---- mean ---- */

static void mean_shape(tn_op_call *call) {
    define_sum(call, tn_arg_array(call, 0)->dtype, INEXACT);
}

static void mean_derivative(tn_backward_step *step) {
    tn_dims dims = tn_saved_dims(step, 1);
    int64_t count = term_count(tn_saved_array(step, 0), &dims);
    spread(step, CALL(div_op, TENSOR(tn_result_grad(step, 0)), INT(count)));
}

const tn_op mean_dim_op = {
    SCHEMA("mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .shape = mean_shape,
    .compose = convert_and_reduce,
    .derivative = mean_derivative,
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};

static void mean_compose(tn_op_call *call) {
    FORWARD(call, mean_dim_op, tn_arg_value(call, 0), NONE, BOOL(false), tn_arg_value(call, 1));
}

const tn_op mean_op = {
    SCHEMA("mean(Tensor self, *, ScalarType? dtype=None) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = mean_compose,
};

tn_tensor *tn_mean(tn_tensor *self) {
    return CALL(mean_dim_op, TENSOR(self), NONE);
}

tn_tensor *tn_mean_dim(tn_tensor *self, tn_dims dims, bool keepdim) {
    return CALL(mean_dim_op, TENSOR(self), DIMS(&dims), BOOL(keepdim));
}

tn_tensor *tn_mean_with(tn_tensor *self, tn_dims dims, bool keepdim, tn_dtype dtype) {
    return CALL(mean_dim_op, TENSOR(self), DIMS(&dims), BOOL(keepdim), INT(dtype));
}

/* ---- Without the NaNs ---- */

/* Kernels take reals in their own dtype. */
static void nansum_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (!check_dtype(call, dtype, ORDERED))
        return;
    sum_shape(call);
    if (!dtype_is_inexact(dtype))
        tn_skip_kernels(call);
}

static void nansum_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 0);
    x = dtype_is_inexact(tn_arg_array(call, 0)->dtype) ? tn_where(tn_isnan(x), tn_int(0), x) : x;
    FORWARD(call, sum_dim_op, TENSOR(x), tn_arg_value(call, 1), tn_arg_value(call, 2), tn_arg_value(call, 3));
}

static void nansum_derivative(tn_backward_step *step) {
    tn_tensor *grad = keep_dims(step, tn_result_grad(step, 0), tn_saved_dims(step, 1));
    tn_set_arg_grad(step, 0, tn_where(tn_isnan(tn_saved_arg(step, 0)), tn_int(0), grad));
}

const tn_op nansum_op = {
    SCHEMA("nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .shape = nansum_shape,
    .compose = nansum_compose,
    .derivative = nansum_derivative,
    .saves = {TN_SAVE_ARG(0)},
    .batch = batch_along_dim,
};

tn_tensor *tn_nansum(tn_tensor *self) {
    return CALL(nansum_op, TENSOR(self));
}

tn_tensor *tn_nansum_dim(tn_tensor *self, tn_dims dims, bool keepdim) {
    return CALL(nansum_op, TENSOR(self), DIMS(&dims), BOOL(keepdim));
}

tn_tensor *tn_nansum_with(tn_tensor *self, tn_dims dims, bool keepdim, tn_dtype dtype) {
    return CALL(nansum_op, TENSOR(self), DIMS(&dims), BOOL(keepdim), INT(dtype));
}

static void nanmean_compose(tn_op_call *call) {
    tn_dtype own = tn_arg_array(call, 0)->dtype, dtype = arg_dtype(call, 3, own);
    if (!check_dtype(call, own, REALS) || !check_dtype(call, dtype, REALS))
        return;
    tn_dims dims = tn_arg_dims(call, 1);
    bool keepdim = tn_arg_int(call, 2);
    tn_tensor *x = widened(tn_to_dtype(tn_arg_tensor(call, 0), dtype)), *counted = tn_eq(x, x);
    tn_tensor *sums = tn_nansum_dim(x, dims, keepdim);
    tn_set_result(call, 0, tn_to_dtype(tn_div(sums, tn_sum_dim(counted, dims, keepdim)), dtype));
}

const tn_op nanmean_op = {
    SCHEMA("nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = nanmean_compose,
};

tn_tensor *tn_nanmean(tn_tensor *self) {
    return CALL(nanmean_op, TENSOR(self));
}

tn_tensor *tn_nanmean_dim(tn_tensor *self, tn_dims dims, bool keepdim) {
    return CALL(nanmean_op, TENSOR(self), DIMS(&dims), BOOL(keepdim));
}

tn_tensor *tn_nanmean_with(tn_tensor *self, tn_dims dims, bool keepdim, tn_dtype dtype) {
    return CALL(nanmean_op, TENSOR(self), DIMS(&dims), BOOL(keepdim), INT(dtype));
}
