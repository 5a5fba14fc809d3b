/* The activations that are made of straight or simple pieces. Each fused backward op has a composed twin, which gives
   the higher derivatives. */
#include "ops/pointwise/pointwise.h"

/* Argument 0 of a backward op, in the dtype of its result. */
static tn_tensor *promoted_gradient(tn_op_call *call) {
    return tn_to_dtype(tn_arg_tensor(call, 0), tn_promote_args(call, 0, 2));
}

/* ---- relu ---- */

static void relu_shape(tn_op_call *call) {
    define_with_real_scalars(call, 1, SIGNED_ORDERED);
}

static void relu_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, CALL(threshold_backward_op, TENSOR(grad), TENSOR(tn_saved_result(step, 0)), INT(0)));
}

const tn_op relu_op = {
    SCHEMA("relu(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = relu_shape,
    .derivative = relu_derivative,         .saves = {TN_SAVE_RESULT(0)},
};

tn_tensor *tn_relu(tn_tensor *input) {
    return CALL(relu_op, TENSOR(input));
}

tn_status tn_relu_(tn_tensor *input) {
    return CALL_IN_PLACE(relu_op, TENSOR(input));
}

/* ---- threshold ---- */

static void threshold_derivative(tn_backward_step *step) {
    tn_value grad = TENSOR(tn_result_grad(step, 0)), x = TENSOR(tn_saved_arg(step, 0));
    tn_set_arg_grad(step, 0, CALL(threshold_backward_op, grad, x, TENSOR(tn_saved_arg(step, 1))));
}

const tn_op threshold_op = {
    SCHEMA("threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = relu_shape,
    .derivative = threshold_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_threshold(tn_tensor *input, double threshold, double value) {
    return CALL(threshold_op, TENSOR(input), FLOAT(threshold), FLOAT(value));
}

tn_status tn_threshold_(tn_tensor *input, double threshold, double value) {
    return CALL_IN_PLACE(threshold_op, TENSOR(input), FLOAT(threshold), FLOAT(value));
}

static void threshold_backward_shape(tn_op_call *call) {
    define_with_real_scalars(call, 2, SIGNED_ORDERED);
}

static void threshold_backward_compose(tn_op_call *call) {
    tn_tensor *off = tn_le(tn_arg_tensor(call, 1), tn_arg_tensor(call, 2));
    set_promoted(call, 2, tn_where(off, tn_int(0), promoted_gradient(call)));
}

const tn_op threshold_backward_op = {
    SCHEMA("threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = threshold_backward_shape,
    .compose = threshold_backward_compose,
};

/* ---- leaky_relu ---- */

static void leaky_relu_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0), *x = tn_saved_arg(step, 0);
    tn_set_arg_grad(step, 0, CALL(leaky_relu_backward_op, TENSOR(grad), TENSOR(x), FLOAT(tn_saved_float(step, 1))));
}

const tn_op leaky_relu_op = {
    SCHEMA("leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_shape,
    .derivative = leaky_relu_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

static void leaky_relu_backward_shape(tn_op_call *call) {
    if (check_dtype(call, tn_promote_args(call, 0, 2), REALS))
        define_promoted(call, 3, REALS);
}

static void leaky_relu_backward_compose(tn_op_call *call) {
    tn_tensor *grad = tn_arg_tensor(call, 0), *positive = tn_gt(tn_arg_tensor(call, 1), tn_int(0));
    set_promoted(call, 3, tn_where(positive, grad, tn_mul(grad, tn_arg_tensor(call, 2))));
}

const tn_op leaky_relu_backward_op = {
    SCHEMA("_leaky_relu_backward(Tensor grad_output, Tensor self, Tensor negative_slope) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = leaky_relu_backward_shape,
    .compose = leaky_relu_backward_compose,
};

tn_tensor *tn_leaky_relu(tn_tensor *input, double negative_slope) {
    return CALL(leaky_relu_op, TENSOR(input), FLOAT(negative_slope));
}

tn_status tn_leaky_relu_(tn_tensor *input, double negative_slope) {
    return CALL_IN_PLACE(leaky_relu_op, TENSOR(input), FLOAT(negative_slope));
}

/* ---- prelu and rrelu, which have a tensor of slopes ---- */

static void prelu_kernel_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0), *x = tn_saved_arg(step, 0);
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, CALL(leaky_relu_backward_op, TENSOR(grad), TENSOR(x), TENSOR(tn_saved_arg(step, 1))));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_mul(grad, tn_clamp_max(x, tn_int(0))));
}

static void prelu_kernel_shape(tn_op_call *call) {
    define_promoted(call, 2, REALS);
}

const tn_op prelu_kernel_op = {
    SCHEMA("_prelu_kernel(Tensor self, Tensor weight) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = prelu_kernel_shape,
    .derivative = prelu_kernel_derivative,
    .saves = {BOTH_OPERANDS, TN_SAVE_ARG(0)},
};

static void prelu_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0), *weight = tn_arg_array(call, 1);
    int64_t channels = self->ndim > 1 ? self->shape[1] : 1;
    if (!check_dtype(call, self->dtype, REALS) || !check_same_dtype(call, 0, 1))
        return;
    if (weight->ndim > 1 || (weight->numel != 1 && weight->numel != channels))
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "`weight` must be one slope, or a vector of one for each of %lld channels, but has shape %s",
                     (long long)channels, array_shape_text(weight).text);
    tn_tensor *slopes = tn_arg_tensor(call, 1);
    slopes = weight->numel == 1 ? tn_view(slopes, TN_NO_DIMS) : lay_along(slopes, 1, self->ndim);
    FORWARD(call, prelu_kernel_op, TENSOR(tn_arg_tensor(call, 0)), TENSOR(slopes));
}

const tn_op prelu_op = {
    SCHEMA("prelu(Tensor self, Tensor weight) -> Tensor"),
    .compose = prelu_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_prelu(tn_tensor *input, tn_tensor *weight) {
    return CALL(prelu_op, TENSOR(input), TENSOR(weight));
}

static void rrelu_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (!check_dtype(call, dtype, REALS) || !check_dtype(call, tn_promote_args(call, 1, 2), ORDERED))
        return;
    double lower = tn_array_float(tn_arg_array(call, 1)), upper = tn_array_float(tn_arg_array(call, 2));
    if (!(lower <= upper))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`lower` cannot be above `upper`, but they are %g and %g", lower, upper);
    tn_value self = TENSOR(tn_arg_tensor(call, 0));
    if (!tn_arg_int(call, 3)) {
        FORWARD(call, leaky_relu_op, self, FLOAT((lower + upper) / 2));
        return;
    }
    tn_tensor *slopes = new_like(call, dtype, tn_call_device(call), TN_PRESERVE_FORMAT);
    tn_uniform_(slopes, lower, upper, arg_is_none(call, 4) ? NULL : tn_arg_value(call, 4).as.generator);
    FORWARD(call, prelu_kernel_op, self, TENSOR(slopes));
}

const tn_op rrelu_op = {
    SCHEMA("rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False, Generator? "
           "generator=None) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = rrelu_compose,
};

tn_tensor *tn_rrelu(tn_tensor *input, double lower, double upper, bool training) {
    return CALL(rrelu_op, TENSOR(input), FLOAT(lower), FLOAT(upper), BOOL(training));
}

tn_status tn_rrelu_(tn_tensor *input, double lower, double upper, bool training) {
    return CALL_IN_PLACE(rrelu_op, TENSOR(input), FLOAT(lower), FLOAT(upper), BOOL(training));
}

/* ---- hardtanh and relu6 ---- */

/* Unlike in clamp, a bound never promotes the result. */
static tn_value bound_for(const tn_op_call *call, int arg, tn_dtype dtype) {
    const tn_array *bound = tn_arg_array(call, arg);
    if (!check_dtype(call, bound->dtype, ORDERED) || dtype_is_inexact(dtype))
        return FLOAT(tn_array_float(bound));
    if (check_number_fits(call, bound, dtype) && dtype == TN_UINT8 && tn_array_int(bound) < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "uint8 cannot have the negative bound %g", tn_array_float(bound));
    return INT(tn_array_int(bound));
}

static void hardtanh_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (check_dtype(call, dtype, SIGNED_ORDERED))
        FORWARD(call, clamp_op, TENSOR(tn_arg_tensor(call, 0)), bound_for(call, 1, dtype), bound_for(call, 2, dtype));
}

static void hardtanh_derivative(tn_backward_step *step) {
    tn_value grad = TENSOR(tn_result_grad(step, 0)), x = TENSOR(tn_saved_arg(step, 0));
    tn_set_arg_grad(
        step, 0, CALL(hardtanh_backward_op, grad, x, FLOAT(tn_saved_float(step, 1)), FLOAT(tn_saved_float(step, 2))));
}

const tn_op hardtanh_op = {
    SCHEMA("hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = hardtanh_compose,
    .derivative = hardtanh_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_hardtanh(tn_tensor *input, double min_val, double max_val) {
    return CALL(hardtanh_op, TENSOR(input), FLOAT(min_val), FLOAT(max_val));
}

tn_status tn_hardtanh_(tn_tensor *input, double min_val, double max_val) {
    return CALL_IN_PLACE(hardtanh_op, TENSOR(input), FLOAT(min_val), FLOAT(max_val));
}

static void hardtanh_backward_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 1);
    tn_tensor *flat = tn_logical_or(tn_le(x, tn_arg_tensor(call, 2)), tn_ge(x, tn_arg_tensor(call, 3)));
    set_promoted(call, 2, tn_where(flat, tn_int(0), promoted_gradient(call)));
}

const tn_op hardtanh_backward_op = {
    SCHEMA("hardtanh_backward(Tensor grad_output, Tensor self, Scalar min_val, Scalar max_val) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = hardtanh_backward_compose,
};

static void relu6_compose(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, SIGNED_ORDERED))
        FORWARD(call, hardtanh_op, TENSOR(tn_arg_tensor(call, 0)), INT(0), INT(6));
}

const tn_op relu6_op = {
    SCHEMA("relu6(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = relu6_compose,
};

tn_tensor *tn_relu6(tn_tensor *input) {
    return CALL(relu6_op, TENSOR(input));
}

tn_status tn_relu6_(tn_tensor *input) {
    return CALL_IN_PLACE(relu6_op, TENSOR(input));
}

/* ---- hardsigmoid and hardswish ---- */

static void hardsigmoid_derivative(tn_backward_step *step) {
    chain_through(step, &hardsigmoid_backward_op);
}

const tn_op hardsigmoid_op = {
    SCHEMA("hardsigmoid(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = activation_shape,
    .derivative = hardsigmoid_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_hardsigmoid(tn_tensor *input) {
    return CALL(hardsigmoid_op, TENSOR(input));
}

tn_status tn_hardsigmoid_(tn_tensor *input) {
    return CALL_IN_PLACE(hardsigmoid_op, TENSOR(input));
}

static void hardsigmoid_backward_compose(tn_op_call *call) {
    tn_tensor *sloped = tn_lt(tn_abs(tn_arg_tensor(call, 1)), tn_int(3));
    set_promoted(call, 2, tn_where(sloped, tn_div(promoted_gradient(call), tn_int(6)), tn_int(0)));
}

const tn_op hardsigmoid_backward_op = {
    SCHEMA("hardsigmoid_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = hardsigmoid_backward_compose,
};

static void hardswish_derivative(tn_backward_step *step) {
    chain_through(step, &hardswish_backward_op);
}

const tn_op hardswish_op = {
    SCHEMA("hardswish(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = activation_shape,
    .derivative = hardswish_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_hardswish(tn_tensor *input) {
    return CALL(hardswish_op, TENSOR(input));
}

tn_status tn_hardswish_(tn_tensor *input) {
    return CALL_IN_PLACE(hardswish_op, TENSOR(input));
}

static void hardswish_backward_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 1), *within = tn_add(tn_div(x, tn_int(3)), tn_float(0.5));
    tn_tensor *slope = tn_where(tn_lt(x, tn_int(3)), within, tn_int(1));
    set_promoted(call, 2, tn_where(tn_le(x, tn_int(-3)), tn_int(0), tn_mul(tn_arg_tensor(call, 0), slope)));
}

const tn_op hardswish_backward_op = {
    SCHEMA("hardswish_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = hardswish_backward_compose,
};

/* ---- hardshrink and softshrink ---- */

static void shrink_derivative(tn_backward_step *step) {
    tn_value grad = TENSOR(tn_result_grad(step, 0)), x = TENSOR(tn_saved_arg(step, 0));
    tn_set_arg_grad(step, 0, CALL(shrink_backward_op, grad, x, FLOAT(tn_saved_float(step, 1))));
}

static void shrink_backward_compose(tn_op_call *call) {
    tn_tensor *flat = tn_le(tn_abs(tn_arg_tensor(call, 1)), tn_arg_tensor(call, 2));
    set_promoted(call, 2, tn_where(flat, tn_int(0), promoted_gradient(call)));
}

const tn_op shrink_backward_op = {
    SCHEMA("hardshrink_backward(Tensor grad_out, Tensor self, Scalar lambd) -> Tensor"),
    .aliases = "softshrink_backward",
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = shrink_backward_compose,
};

/* It does to the input just what its derivative does to a gradient. */
static void hardshrink_compose(tn_op_call *call) {
    tn_value self = TENSOR(tn_arg_tensor(call, 0));
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, REALS))
        FORWARD(call, shrink_backward_op, self, self, tn_arg_value(call, 1));
}

const tn_op hardshrink_op = {
    SCHEMA("hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = hardshrink_compose,
    .derivative = shrink_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_hardshrink(tn_tensor *input, double lambd) {
    return CALL(hardshrink_op, TENSOR(input), FLOAT(lambd));
}

static void softshrink_shape(tn_op_call *call) {
    double reach = tn_array_float(tn_arg_array(call, 1));
    activation_shape(call);
    if (!(reach >= 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`lambd` cannot be negative, but is %g", reach);
}

const tn_op softshrink_op = {
    SCHEMA("softshrink(Tensor self, Scalar lambd=0.5) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = softshrink_shape,
    .derivative = shrink_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_softshrink(tn_tensor *input, double lambd) {
    return CALL(softshrink_op, TENSOR(input), FLOAT(lambd));
}
