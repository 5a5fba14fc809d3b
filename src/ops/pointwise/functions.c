/* The elementary functions, applied to each element. */
#include "ops/ops.h"

static void function_shape(tn_op_call *call) {
    define_inexact(call, 1, ANY_DTYPE);
}

/* The chain rule for a holomorphic function with this slope. */
static void chain(tn_backward_step *step, tn_tensor *slope) {
    tn_set_arg_grad(step, 0, tn_mul(tn_result_grad(step, 0), tn_conj(slope)));
}

/* The same for a slope of 1 / `run`. */
static void chain_over(tn_backward_step *step, tn_tensor *run) {
    tn_set_arg_grad(step, 0, tn_div(tn_result_grad(step, 0), tn_conj(run)));
}

static void reciprocal_derivative(tn_backward_step *step) {
    tn_tensor *y = tn_saved_result(step, 0);
    chain(step, tn_neg(tn_mul(y, y)));
}

const tn_op reciprocal_op = {
    SCHEMA("reciprocal(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = reciprocal_derivative,         .saves = {TN_SAVE_RESULT(0)},
};

tn_tensor *tn_reciprocal(tn_tensor *self) {
    return CALL(reciprocal_op, TENSOR(self));
}

tn_status tn_reciprocal_(tn_tensor *self) {
    return CALL_IN_PLACE(reciprocal_op, TENSOR(self));
}

static void sqrt_derivative(tn_backward_step *step) {
    chain_over(step, tn_mul(tn_saved_result(step, 0), tn_int(2)));
}

const tn_op sqrt_op = {
    SCHEMA("sqrt(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = sqrt_derivative,         .saves = {TN_SAVE_RESULT(0)},
};

tn_tensor *tn_sqrt(tn_tensor *self) {
    return CALL(sqrt_op, TENSOR(self));
}

tn_status tn_sqrt_(tn_tensor *self) {
    return CALL_IN_PLACE(sqrt_op, TENSOR(self));
}

static void rsqrt_derivative(tn_backward_step *step) {
    tn_tensor *y = tn_saved_result(step, 0);
    chain(step, tn_mul(tn_mul(y, y), tn_mul(y, tn_float(-0.5))));
}

const tn_op rsqrt_op = {
    SCHEMA("rsqrt(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = rsqrt_derivative,         .saves = {TN_SAVE_RESULT(0)},
};

tn_tensor *tn_rsqrt(tn_tensor *self) {
    return CALL(rsqrt_op, TENSOR(self));
}

tn_status tn_rsqrt_(tn_tensor *self) {
    return CALL_IN_PLACE(rsqrt_op, TENSOR(self));
}

static void exp_derivative(tn_backward_step *step) {
    chain(step, tn_saved_result(step, 0));
}

const tn_op exp_op = {
    SCHEMA("exp(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = exp_derivative,         .saves = {TN_SAVE_RESULT(0)},
};

tn_tensor *tn_exp(tn_tensor *self) {
    return CALL(exp_op, TENSOR(self));
}

tn_status tn_exp_(tn_tensor *self) {
    return CALL_IN_PLACE(exp_op, TENSOR(self));
}

static void log_derivative(tn_backward_step *step) {
    chain_over(step, tn_saved_arg(step, 0));
}

const tn_op log_op = {
    SCHEMA("log(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = function_shape,
    .derivative = log_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_log(tn_tensor *self) {
    return CALL(log_op, TENSOR(self));
}

tn_status tn_log_(tn_tensor *self) {
    return CALL_IN_PLACE(log_op, TENSOR(self));
}

static void sin_derivative(tn_backward_step *step) {
    chain(step, tn_cos(tn_saved_arg(step, 0)));
}

const tn_op sin_op = {
    SCHEMA("sin(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = function_shape,
    .derivative = sin_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_sin(tn_tensor *self) {
    return CALL(sin_op, TENSOR(self));
}

tn_status tn_sin_(tn_tensor *self) {
    return CALL_IN_PLACE(sin_op, TENSOR(self));
}

static void cos_derivative(tn_backward_step *step) {
    chain(step, tn_neg(tn_sin(tn_saved_arg(step, 0))));
}

const tn_op cos_op = {
    SCHEMA("cos(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = function_shape,
    .derivative = cos_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_cos(tn_tensor *self) {
    return CALL(cos_op, TENSOR(self));
}

tn_status tn_cos_(tn_tensor *self) {
    return CALL_IN_PLACE(cos_op, TENSOR(self));
}

static void erf_shape(tn_op_call *call) {
    define_inexact(call, 1, ORDERED);
}

static void erf_derivative(tn_backward_step *step) {
    const double two_over_root_pi = 1.12837916709551257390;
    tn_tensor *x = tn_saved_arg(step, 0);
    chain(step, tn_mul(tn_exp(tn_neg(tn_mul(x, x))), tn_float(two_over_root_pi)));
}

const tn_op erf_op = {
    SCHEMA("erf(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = erf_shape,
    .derivative = erf_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_erf(tn_tensor *self) {
    return CALL(erf_op, TENSOR(self));
}

tn_status tn_erf_(tn_tensor *self) {
    return CALL_IN_PLACE(erf_op, TENSOR(self));
}

/* ---- tanh and sigmoid, whose gradients are fused ---- */

static void backward_shape(tn_op_call *call) {
    define_promoted(call, 2, INEXACT);
}

static void tanh_backward_compose(tn_op_call *call) {
    tn_tensor *y = tn_arg_tensor(call, 1);
    tn_set_result(call, 0, tn_mul(tn_arg_tensor(call, 0), tn_conj(tn_sub(tn_int(1), tn_mul(y, y)))));
}

const tn_op tanh_backward_op = {
    SCHEMA("tanh_backward(Tensor grad_output, Tensor output) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = backward_shape,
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
    .shape = backward_shape,
    .compose = sigmoid_backward_compose,
};

static void sigmoid_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, CALL(sigmoid_backward_op, TENSOR(grad), TENSOR(tn_saved_result(step, 0))));
}

const tn_op sigmoid_op = {
    SCHEMA("sigmoid(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = sigmoid_derivative,         .saves = {TN_SAVE_RESULT(0)},
};

tn_tensor *tn_sigmoid(tn_tensor *self) {
    return CALL(sigmoid_op, TENSOR(self));
}

tn_status tn_sigmoid_(tn_tensor *self) {
    return CALL_IN_PLACE(sigmoid_op, TENSOR(self));
}
