/* The smooth activations. Each fused backward op has a composed twin, which gives the higher derivatives. */
#include "ops/pointwise/pointwise.h"

#include <math.h>

/* ---- tanh and sigmoid ---- */

static void through_output_shape(tn_op_call *call) {
    define_promoted(call, 2, INEXACT);
}

static void tanh_backward_compose(tn_op_call *call) {
    tn_tensor *y = tn_arg_tensor(call, 1);
    tn_set_result(call, 0, tn_mul(tn_arg_tensor(call, 0), tn_conj(tn_sub(tn_int(1), tn_mul(y, y)))));
}

const tn_op tanh_backward_op = {
    SCHEMA("tanh_backward(Tensor grad_output, Tensor output) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = through_output_shape,
    .compose = tanh_backward_compose,
};

static void tanh_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, CALL(tanh_backward_op, TENSOR(tn_result_grad(step, 0)), TENSOR(tn_saved_result(step, 0))));
}

const tn_op tanh_op = {
    SCHEMA("tanh(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = tanh_derivative,         .saves = {TN_SAVE_RESULT(0)},
};

tn_tensor *tn_tanh(tn_tensor *self) {
    return CALL(tanh_op, TENSOR(self));
}

tn_status tn_tanh_(tn_tensor *self) {
    return CALL_IN_PLACE(tanh_op, TENSOR(self));
}

static void sigmoid_backward_compose(tn_op_call *call) {
    tn_tensor *y = tn_arg_tensor(call, 1);
    tn_set_result(call, 0, tn_mul(tn_arg_tensor(call, 0), tn_conj(tn_mul(y, tn_sub(tn_int(1), y)))));
}

const tn_op sigmoid_backward_op = {
    SCHEMA("sigmoid_backward(Tensor grad_output, Tensor output) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = through_output_shape,
    .compose = sigmoid_backward_compose,
};

static void sigmoid_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, CALL(sigmoid_backward_op, TENSOR(grad), TENSOR(tn_saved_result(step, 0))));
}

const tn_op sigmoid_op = {
    SCHEMA("sigmoid(Tensor self) -> Tensor"),
    .aliases = "special_expit",
    .tags = TN_OP_POINTWISE,
    .shape = function_shape,
    .derivative = sigmoid_derivative,
    .saves = {TN_SAVE_RESULT(0)},
};

tn_tensor *tn_sigmoid(tn_tensor *self) {
    return CALL(sigmoid_op, TENSOR(self));
}

tn_status tn_sigmoid_(tn_tensor *self) {
    return CALL_IN_PLACE(sigmoid_op, TENSOR(self));
}

static void tanhshrink_compose(tn_op_call *call) {
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, NUMERIC))
        return;
    tn_tensor *x = widened(tn_arg_tensor(call, 0));
    set_narrowed(call, tn_sub(x, tn_tanh(x)));
}

const tn_op tanhshrink_op = {
    SCHEMA("tanhshrink(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = tanhshrink_compose,
};

tn_tensor *tn_tanhshrink(tn_tensor *input) {
    return CALL(tanhshrink_op, TENSOR(input));
}

static void softsign_compose(tn_op_call *call) {
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, NUMERIC))
        return;
    tn_tensor *x = widened(tn_arg_tensor(call, 0));
    set_narrowed(call, tn_div(x, tn_add(tn_abs(x), tn_float(1))));
}

const tn_op softsign_op = {
    SCHEMA("softsign(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = softsign_compose,
};

tn_tensor *tn_softsign(tn_tensor *input) {
    return CALL(softsign_op, TENSOR(input));
}

/* It is softplus with a beta of -1. */
static void log_sigmoid_derivative(tn_backward_step *step) {
    tn_value grad = TENSOR(tn_result_grad(step, 0)), x = TENSOR(tn_saved_arg(step, 0));
    tn_set_arg_grad(step, 0, CALL(softplus_backward_op, grad, x, FLOAT(-1), FLOAT(INFINITY)));
}

const tn_op log_sigmoid_op = {
    SCHEMA("log_sigmoid(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = activation_shape,
    .derivative = log_sigmoid_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_log_sigmoid(tn_tensor *input) {
    return CALL(log_sigmoid_op, TENSOR(input));
}

/* ---- elu and its kin ---- */

static void elu_derivative(tn_backward_step *step) {
    double alpha = tn_saved_float(step, 1), scale = tn_saved_float(step, 2), input_scale = tn_saved_float(step, 3);
    tn_tensor *grad = scale == 1 ? tn_result_grad(step, 0) : tn_mul(tn_result_grad(step, 0), tn_float(scale));
    tn_set_arg_grad(step, 0,
                    CALL(elu_backward_op, TENSOR(grad), TENSOR(tn_saved_arg(step, 0)), FLOAT(alpha * input_scale),
                         FLOAT(input_scale)));
}

/* The exponential sees 0 in place of a positive input, so that the branch not taken stays finite. */
static void elu_backward_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 1), *positive = tn_gt(x, tn_int(0));
    tn_tensor *exponent = tn_mul(tn_where(positive, tn_int(0), x), tn_arg_tensor(call, 3));
    tn_tensor *below = tn_mul(tn_exp(exponent), tn_arg_tensor(call, 2));
    set_promoted(call, 2, tn_mul(tn_arg_tensor(call, 0), tn_where(positive, tn_int(1), below)));
}

const tn_op elu_backward_op = {
    SCHEMA("_elu_backward(Tensor grad_output, Tensor self, Scalar slope, Scalar input_scale) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = elu_backward_compose,
};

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

static void celu_compose(tn_op_call *call) {
    const tn_array *number = tn_arg_array(call, 1);
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, REALS) || !check_dtype(call, number->dtype, ORDERED))
        return;
    double alpha = tn_array_float(number);
    if (alpha == 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`alpha` cannot be 0");
    FORWARD(call, elu_op, TENSOR(tn_arg_tensor(call, 0)), FLOAT(alpha), INT(1), FLOAT(1 / alpha));
}

const tn_op celu_op = {
    SCHEMA("celu(Tensor self, Scalar alpha=1.0) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = celu_compose,
};

tn_tensor *tn_celu(tn_tensor *input, double alpha) {
    return CALL(celu_op, TENSOR(input), FLOAT(alpha));
}

tn_status tn_celu_(tn_tensor *input, double alpha) {
    return CALL_IN_PLACE(celu_op, TENSOR(input), FLOAT(alpha));
}

static void selu_compose(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, REALS))
        FORWARD(call, elu_op, TENSOR(tn_arg_tensor(call, 0)), FLOAT(SELU_ALPHA), FLOAT(SELU_SCALE));
}

const tn_op selu_op = {
    SCHEMA("selu(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = selu_compose,
};

tn_tensor *tn_selu(tn_tensor *input) {
    return CALL(selu_op, TENSOR(input));
}

tn_status tn_selu_(tn_tensor *input) {
    return CALL_IN_PLACE(selu_op, TENSOR(input));
}

/* ---- silu ---- */

/* The slope of x * sigmoid(u) is s * (1 + x * u' * (1 - s)), where s = sigmoid(u). */
static tn_tensor *gated_slope(tn_tensor *u, tn_tensor *x_times_slope_of_u) {
    tn_tensor *s = tn_sigmoid(u), *one = tn_int(1);
    return tn_mul(s, tn_add(one, tn_mul(x_times_slope_of_u, tn_sub(one, s))));
}

static void silu_shape(tn_op_call *call) {
    if (tn_dtype_is_complex(define_promoted(call, 1, INEXACT)))
        tn_skip_kernels(call);
}

static void silu_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 0);
    FORWARD(call, mul_op, TENSOR(x), TENSOR(tn_sigmoid(x)));
}

static void silu_derivative(tn_backward_step *step) {
    if (tn_dtype_is_complex(tn_saved_array(step, 0)->dtype)) {
        tn_tensor *x = tn_saved_arg(step, 0);
        chain_times(step, gated_slope(x, x));
    } else {
        chain_through(step, &silu_backward_op);
    }
}

const tn_op silu_op = {
    SCHEMA("silu(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = silu_shape, .compose = silu_compose,
    .derivative = silu_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_silu(tn_tensor *input) {
    return CALL(silu_op, TENSOR(input));
}

tn_status tn_silu_(tn_tensor *input) {
    return CALL_IN_PLACE(silu_op, TENSOR(input));
}

static void silu_backward_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 1);
    set_promoted(call, 2, tn_mul(tn_arg_tensor(call, 0), gated_slope(x, x)));
}

const tn_op silu_backward_op = {
    SCHEMA("silu_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = silu_backward_compose,
};

/* ---- softplus ---- */

static void softplus_derivative(tn_backward_step *step) {
    tn_value grad = TENSOR(tn_result_grad(step, 0)), x = TENSOR(tn_saved_arg(step, 0));
    tn_set_arg_grad(step, 0,
                    CALL(softplus_backward_op, grad, x, TENSOR(tn_saved_arg(step, 1)), TENSOR(tn_saved_arg(step, 2))));
}

static void softplus_backward_compose(tn_op_call *call) {
    tn_tensor *z = tn_mul(tn_arg_tensor(call, 1), tn_arg_tensor(call, 2)), *grad = tn_arg_tensor(call, 0);
    set_promoted(call, 2, tn_where(tn_gt(z, tn_arg_tensor(call, 3)), grad, tn_mul(grad, tn_sigmoid(z))));
}

const tn_op softplus_backward_op = {
    SCHEMA("softplus_backward(Tensor grad_output, Tensor self, Scalar beta, Scalar threshold) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = softplus_backward_compose,
};

const tn_op softplus_op = {
    SCHEMA("softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_shape,
    .derivative = softplus_derivative,
    .saves = {TN_SAVE_ARG(0)},
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_softplus(tn_tensor *input) {
    return CALL(softplus_op, TENSOR(input));
}

tn_tensor *tn_softplus_with(tn_tensor *input, double beta, double threshold) {
    return CALL(softplus_op, TENSOR(input), FLOAT(beta), FLOAT(threshold));
}

/* ---- mish ---- */

static void mish_derivative(tn_backward_step *step) {
    chain_through(step, &mish_backward_op);
}

const tn_op mish_op = {
    SCHEMA("mish(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = activation_shape,
    .derivative = mish_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_mish(tn_tensor *input) {
    return CALL(mish_op, TENSOR(input));
}

tn_status tn_mish_(tn_tensor *input) {
    return CALL_IN_PLACE(mish_op, TENSOR(input));
}

/* With t = tanh(softplus(x)), the slope is t + x * sigmoid(x) * (1 - t^2). */
static void mish_backward_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 1), *t = tn_tanh(tn_softplus(x));
    tn_tensor *bend = CALL(tanh_backward_op, TENSOR(tn_silu(x)), TENSOR(t));
    set_promoted(call, 2, tn_mul(tn_arg_tensor(call, 0), tn_add(t, bend)));
}

const tn_op mish_backward_op = {
    SCHEMA("mish_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = mish_backward_compose,
};

/* ---- gelu ---- */

static void gelu_erf_derivative(tn_backward_step *step) {
    chain_through(step, &gelu_erf_backward_op);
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
    set_promoted(call, 2, tn_mul(tn_arg_tensor(call, 0), tn_add(below, tn_mul(x, density))));
}

const tn_op gelu_erf_backward_op = {
    SCHEMA("_gelu_erf_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = gelu_erf_backward_compose,
};

static void gelu_tanh_derivative(tn_backward_step *step) {
    chain_through(step, &gelu_tanh_backward_op);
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
    set_promoted(call, 2, tn_mul(tn_arg_tensor(call, 0), slope));
}

const tn_op gelu_tanh_backward_op = {
    SCHEMA("_gelu_tanh_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = activation_backward_shape,
    .compose = gelu_tanh_backward_compose,
};

static const char *const gelu_forms[] = {[TN_GELU_EXACT] = "none", [TN_GELU_TANH] = "tanh", NULL};

static void gelu_compose(tn_op_call *call) {
    const tn_op *form = arg_choice(call, 1, gelu_forms) == TN_GELU_TANH ? &gelu_tanh_op : &gelu_erf_op;
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, REALS))
        FORWARD(call, *form, TENSOR(tn_arg_tensor(call, 0)));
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
    return CALL(gelu_op, TENSOR(input), choice_value(&gelu_op, "tn_gelu_form", (int)approximate, gelu_forms));
}
