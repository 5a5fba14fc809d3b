/* Pointwise activations. Each fused backward op has a composed twin, which gives the higher derivatives. */
#include "ops/ops.h"

#include <string.h>

/* Scalars after the tensors must be real too. */
static void define_activation(tn_op_call *call, int tensors, enum dtype_set allowed) {
    define_promoted(call, tensors, allowed);
    for (int arg = tensors; arg < tn_arg_count(call); arg++)
        check_dtype(call, tn_arg_array(call, arg)->dtype, ORDERED);
}

static void activation_shape(tn_op_call *call) {
    define_activation(call, 1, REALS);
}

static void backward_shape(tn_op_call *call) {
    define_activation(call, 2, REALS);
}

/* The derivative of an activation whose fused backward op takes (grad, input). */
static void through_input(tn_backward_step *step, const tn_op *backward) {
    tn_set_arg_grad(step, 0, CALL(*backward, TENSOR(tn_result_grad(step, 0)), TENSOR(tn_saved_arg(step, 0))));
}

/* ---- relu ---- */

static void relu_shape(tn_op_call *call) {
    define_activation(call, 1, SIGNED_ORDERED);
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

static void threshold_backward_shape(tn_op_call *call) {
    define_activation(call, 2, SIGNED_ORDERED);
}

static void threshold_backward_compose(tn_op_call *call) {
    tn_tensor *off = tn_le(tn_arg_tensor(call, 1), tn_arg_tensor(call, 2));
    tn_tensor *grad = tn_to_dtype(tn_arg_tensor(call, 0), tn_promote_args(call, 0, 2));
    tn_set_result(call, 0, tn_where(off, tn_int(0), grad));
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

static void leaky_relu_backward_compose(tn_op_call *call) {
    tn_tensor *grad = tn_arg_tensor(call, 0), *positive = tn_gt(tn_arg_tensor(call, 1), tn_int(0));
    tn_set_result(call, 0, tn_where(positive, grad, tn_mul(grad, tn_arg_tensor(call, 2))));
}

const tn_op leaky_relu_backward_op = {
    SCHEMA("_leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = backward_shape,
    .compose = leaky_relu_backward_compose,
};

tn_tensor *tn_leaky_relu(tn_tensor *input, double negative_slope) {
    return CALL(leaky_relu_op, TENSOR(input), FLOAT(negative_slope));
}

tn_status tn_leaky_relu_(tn_tensor *input, double negative_slope) {
    return CALL_IN_PLACE(leaky_relu_op, TENSOR(input), FLOAT(negative_slope));
}

/* ---- elu ---- */

/* The exponential sees 0 in place of a positive input, so that the branch not taken stays finite. */
static void elu_derivative(tn_backward_step *step) {
    double alpha = tn_saved_float(step, 1), scale = tn_saved_float(step, 2), input_scale = tn_saved_float(step, 3);
    tn_tensor *x = tn_saved_arg(step, 0), *positive = tn_gt(x, tn_int(0));
    tn_tensor *exponent = tn_mul(tn_where(positive, tn_int(0), x), tn_float(input_scale));
    tn_tensor *below = tn_mul(tn_exp(exponent), tn_float(alpha * scale * input_scale));
    tn_set_arg_grad(step, 0, tn_mul(tn_result_grad(step, 0), tn_where(positive, tn_float(scale), below)));
}

const tn_op elu_op = {
    SCHEMA("elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_shape,
    .derivative = elu_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_elu(tn_tensor *input, double alpha) {
    return CALL(elu_op, TENSOR(input), FLOAT(alpha));
}

tn_status tn_elu_(tn_tensor *input, double alpha) {
    return CALL_IN_PLACE(elu_op, TENSOR(input), FLOAT(alpha));
}

/* ---- silu ---- */

static void silu_derivative(tn_backward_step *step) {
    through_input(step, &silu_backward_op);
}

const tn_op silu_op = {
    SCHEMA("silu(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = activation_shape,
    .derivative = silu_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_silu(tn_tensor *input) {
    return CALL(silu_op, TENSOR(input));
}

tn_status tn_silu_(tn_tensor *input) {
    return CALL_IN_PLACE(silu_op, TENSOR(input));
}

/* The slope of x * sigmoid(u) is s * (1 + x * u' * (1 - s)), where s = sigmoid(u). */
static tn_tensor *gated_slope(tn_tensor *u, tn_tensor *x_times_slope_of_u) {
    tn_tensor *s = tn_sigmoid(u), *one = tn_int(1);
    return tn_mul(s, tn_add(one, tn_mul(x_times_slope_of_u, tn_sub(one, s))));
}

static void silu_backward_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 1);
    tn_set_result(call, 0, tn_mul(tn_arg_tensor(call, 0), gated_slope(x, x)));
}

const tn_op silu_backward_op = {
    SCHEMA("silu_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = backward_shape,
    .compose = silu_backward_compose,
};

/* ---- softplus ---- */

static void softplus_derivative(tn_backward_step *step) {
    tn_tensor *z = tn_mul(tn_saved_arg(step, 0), tn_saved_arg(step, 1)), *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, tn_where(tn_gt(z, tn_saved_arg(step, 2)), grad, tn_mul(grad, tn_sigmoid(z))));
}

const tn_op softplus_op = {
    SCHEMA("softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_shape,
    .derivative = softplus_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_softplus(tn_tensor *input) {
    return CALL(softplus_op, TENSOR(input));
}

tn_tensor *tn_softplus_with(tn_tensor *input, double beta, double threshold) {
    return CALL(softplus_op, TENSOR(input), FLOAT(beta), FLOAT(threshold));
}

/* ---- gelu ---- */

static void gelu_erf_derivative(tn_backward_step *step) {
    through_input(step, &gelu_erf_backward_op);
}

const tn_op gelu_erf_op = {
    SCHEMA("_gelu_erf(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = activation_shape,
    .derivative = gelu_erf_derivative,          .saves = {TN_SAVE_ARG(0)},
};

/* The slope is the normal distribution function plus x times its density. */
static void gelu_erf_backward_compose(tn_op_call *call) {
    const double root_half = 0.70710678118654752440, peak = 0.39894228040143267794;
    tn_tensor *x = tn_arg_tensor(call, 1);
    tn_tensor *below = tn_mul(tn_add(tn_erf(tn_mul(x, tn_float(root_half))), tn_int(1)), tn_float(0.5));
    tn_tensor *density = tn_mul(tn_exp(tn_mul(tn_mul(x, x), tn_float(-0.5))), tn_float(peak));
    tn_set_result(call, 0, tn_mul(tn_arg_tensor(call, 0), tn_add(below, tn_mul(x, density))));
}

const tn_op gelu_erf_backward_op = {
    SCHEMA("_gelu_erf_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = backward_shape,
    .compose = gelu_erf_backward_compose,
};

static void gelu_tanh_derivative(tn_backward_step *step) {
    through_input(step, &gelu_tanh_backward_op);
}

const tn_op gelu_tanh_op = {
    SCHEMA("_gelu_tanh(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = activation_shape,
    .derivative = gelu_tanh_derivative,          .saves = {TN_SAVE_ARG(0)},
};

/* This form is x * sigmoid(u), with u = 2 sqrt(2 / pi) * (x + 0.044715 x^3). */
static void gelu_tanh_backward_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 1), *linear = tn_mul(x, tn_float(1.59576912160573071176));
    tn_tensor *cubic = tn_mul(linear, tn_mul(tn_mul(x, x), tn_float(0.044715)));
    tn_tensor *slope = gated_slope(tn_add(linear, cubic), tn_add_with(linear, cubic, tn_int(3)));
    tn_set_result(call, 0, tn_mul(tn_arg_tensor(call, 0), slope));
}

const tn_op gelu_tanh_backward_op = {
    SCHEMA("_gelu_tanh_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = backward_shape,
    .compose = gelu_tanh_backward_compose,
};

static void gelu_compose(tn_op_call *call) {
    const char *form = tn_arg_string(call, 1);
    bool exact = strcmp(form, "none") == 0;
    if (!exact && strcmp(form, "tanh") != 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`approximate` must be \"none\" or \"tanh\", but is \"%s\"", form);
    else if (check_dtype(call, tn_arg_array(call, 0)->dtype, REALS))
        forward_call(call, exact ? &gelu_erf_op : &gelu_tanh_op, TN_ARGS(TENSOR(tn_arg_tensor(call, 0))));
}

const tn_op gelu_op = {
    SCHEMA("gelu(Tensor self, *, str approximate='none') -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = gelu_compose,
};

tn_tensor *tn_gelu(tn_tensor *input) {
    return CALL(gelu_op, TENSOR(input));
}

tn_tensor *tn_gelu_with(tn_tensor *input, tn_gelu_form approximate) {
    if (approximate != TN_GELU_EXACT && approximate != TN_GELU_TANH)
        tn_error_set(TN_ERROR_ARGUMENT, "gelu: %d is not a tn_gelu_form", (int)approximate);
    return CALL(gelu_op, TENSOR(input), tn_value_string(approximate == TN_GELU_TANH ? "tanh" : "none"));
}
