/* The circular and hyperbolic functions, and their inverses. */
#include "ops/pointwise/pointwise.h"

/* ---- Circular ---- */

static void sin_derivative(tn_backward_step *step) {
    chain_times(step, tn_cos(tn_saved_arg(step, 0)));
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
    chain_times(step, tn_neg(tn_sin(tn_saved_arg(step, 0))));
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

static void tan_derivative(tn_backward_step *step) {
    tn_tensor *y = widened(tn_saved_result(step, 0));
    chain_times(step, tn_add(tn_mul(y, y), tn_int(1)));
}

const tn_op tan_op = {
    SCHEMA("tan(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = tan_derivative,         .saves = {TN_SAVE_RESULT(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_tan(tn_tensor *self) {
    return CALL(tan_op, TENSOR(self));
}

tn_status tn_tan_(tn_tensor *self) {
    return CALL_IN_PLACE(tan_op, TENSOR(self));
}

/* As a product, which does not cancel near 1. */
static tn_tensor *one_minus_square(tn_backward_step *step) {
    tn_tensor *x = saved_wide(step, 0), *one = tn_int(1);
    return tn_mul(tn_sub(one, x), tn_add(one, x));
}

static tn_tensor *one_plus_square(tn_backward_step *step) {
    tn_tensor *x = saved_wide(step, 0);
    return tn_add(tn_mul(x, x), tn_int(1));
}

static void asin_derivative(tn_backward_step *step) {
    chain_times(step, tn_rsqrt(one_minus_square(step)));
}

const tn_op asin_op = {
    SCHEMA("asin(Tensor self) -> Tensor"), .aliases = "arcsin",       .tags = TN_OP_POINTWISE, .shape = function_shape,
    .derivative = asin_derivative,         .saves = {TN_SAVE_ARG(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_asin(tn_tensor *self) {
    return CALL(asin_op, TENSOR(self));
}

tn_status tn_asin_(tn_tensor *self) {
    return CALL_IN_PLACE(asin_op, TENSOR(self));
}

static void acos_derivative(tn_backward_step *step) {
    chain_times(step, tn_neg(tn_rsqrt(one_minus_square(step))));
}

const tn_op acos_op = {
    SCHEMA("acos(Tensor self) -> Tensor"), .aliases = "arccos",       .tags = TN_OP_POINTWISE, .shape = function_shape,
    .derivative = acos_derivative,         .saves = {TN_SAVE_ARG(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_acos(tn_tensor *self) {
    return CALL(acos_op, TENSOR(self));
}

tn_status tn_acos_(tn_tensor *self) {
    return CALL_IN_PLACE(acos_op, TENSOR(self));
}

static void atan_derivative(tn_backward_step *step) {
    chain_over(step, one_plus_square(step));
}

const tn_op atan_op = {
    SCHEMA("atan(Tensor self) -> Tensor"), .aliases = "arctan",       .tags = TN_OP_POINTWISE, .shape = function_shape,
    .derivative = atan_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_atan(tn_tensor *self) {
    return CALL(atan_op, TENSOR(self));
}

tn_status tn_atan_(tn_tensor *self) {
    return CALL_IN_PLACE(atan_op, TENSOR(self));
}

/* ---- Hyperbolic; tanh is among the activations ---- */

static void sinh_derivative(tn_backward_step *step) {
    chain_times(step, tn_cosh(tn_saved_arg(step, 0)));
}

const tn_op sinh_op = {
    SCHEMA("sinh(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = function_shape,
    .derivative = sinh_derivative,         .saves = {TN_SAVE_ARG(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_sinh(tn_tensor *self) {
    return CALL(sinh_op, TENSOR(self));
}

tn_status tn_sinh_(tn_tensor *self) {
    return CALL_IN_PLACE(sinh_op, TENSOR(self));
}

static void cosh_derivative(tn_backward_step *step) {
    chain_times(step, tn_sinh(tn_saved_arg(step, 0)));
}

const tn_op cosh_op = {
    SCHEMA("cosh(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = function_shape,
    .derivative = cosh_derivative,         .saves = {TN_SAVE_ARG(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_cosh(tn_tensor *self) {
    return CALL(cosh_op, TENSOR(self));
}

tn_status tn_cosh_(tn_tensor *self) {
    return CALL_IN_PLACE(cosh_op, TENSOR(self));
}

static void asinh_derivative(tn_backward_step *step) {
    chain_times(step, tn_rsqrt(one_plus_square(step)));
}

const tn_op asinh_op = {
    SCHEMA("asinh(Tensor self) -> Tensor"), .aliases = "arcsinh",      .tags = TN_OP_POINTWISE, .shape = function_shape,
    .derivative = asinh_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_asinh(tn_tensor *self) {
    return CALL(asinh_op, TENSOR(self));
}

tn_status tn_asinh_(tn_tensor *self) {
    return CALL_IN_PLACE(asinh_op, TENSOR(self));
}

/* In the left half of the complex plane, the root of the product has the wrong sign. */
static void acosh_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_wide(step, 0), *below = tn_sub(x, tn_int(1)), *above = tn_add(x, tn_int(1));
    bool is_complex = tn_dtype_is_complex(tn_saved_array(step, 0)->dtype);
    chain_times(step, is_complex ? tn_mul(tn_rsqrt(below), tn_rsqrt(above)) : tn_rsqrt(tn_mul(below, above)));
}

const tn_op acosh_op = {
    SCHEMA("acosh(Tensor self) -> Tensor"), .aliases = "arccosh",      .tags = TN_OP_POINTWISE, .shape = function_shape,
    .derivative = acosh_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_acosh(tn_tensor *self) {
    return CALL(acosh_op, TENSOR(self));
}

tn_status tn_acosh_(tn_tensor *self) {
    return CALL_IN_PLACE(acosh_op, TENSOR(self));
}

static void atanh_derivative(tn_backward_step *step) {
    chain_over(step, one_minus_square(step));
}

const tn_op atanh_op = {
    SCHEMA("atanh(Tensor self) -> Tensor"), .aliases = "arctanh",      .tags = TN_OP_POINTWISE, .shape = function_shape,
    .derivative = atanh_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_atanh(tn_tensor *self) {
    return CALL(atanh_op, TENSOR(self));
}

tn_status tn_atanh_(tn_tensor *self) {
    return CALL_IN_PLACE(atanh_op, TENSOR(self));
}

/* ---- Points in the plane ---- */

/* With r = hypot(y, x), the slopes are x / r^2 and -y / r^2. At the origin they are 0. */
static void atan2_derivative(tn_backward_step *step) {
    tn_tensor *y = saved_wide(step, 0), *x = saved_wide(step, 1), *r = tn_hypot(y, x);
    tn_tensor *radius = tn_where(tn_eq(r, tn_int(0)), tn_int(1), r), *turn = tn_div(tn_result_grad(step, 0), radius);
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, tn_mul(turn, tn_div(x, radius)));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_neg(tn_mul(turn, tn_div(y, radius))));
}

const tn_op atan2_op = {
    SCHEMA("atan2(Tensor self, Tensor other) -> Tensor"),
    .aliases = "arctan2",
    .tags = TN_OP_POINTWISE,
    .shape = real_pair_shape,
    .derivative = atan2_derivative,
    .saves = {BOTH_OPERANDS, BOTH_OPERANDS},
    AUTOCAST(KEEP, WIDEST),
};

tn_tensor *tn_atan2(tn_tensor *self, tn_tensor *other) {
    return CALL(atan2_op, TENSOR(self), TENSOR(other));
}

tn_status tn_atan2_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(atan2_op, TENSOR(self), TENSOR(other));
}

static void hypot_shape(tn_op_call *call) {
    define_promoted(call, 2, REALS);
}

static void hypot_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0), *length = tn_saved_result(step, 0);
    for (int arg = 0; arg < 2; arg++)
        if (tn_needs_grad(step, arg))
            tn_set_arg_grad(step, arg, tn_mul(grad, tn_div(tn_saved_arg(step, arg), length)));
}

const tn_op hypot_op = {
    SCHEMA("hypot(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = hypot_shape,
    .derivative = hypot_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0), TN_SAVE_ARG(1) | TN_SAVE_RESULT(0)},
};

tn_tensor *tn_hypot(tn_tensor *self, tn_tensor *other) {
    return CALL(hypot_op, TENSOR(self), TENSOR(other));
}

tn_status tn_hypot_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(hypot_op, TENSOR(self), TENSOR(other));
}

/* ---- Degrees ---- */

static void convert_angle(tn_op_call *call, double factor) {
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, ORDERED))
        FORWARD(call, mul_op, TENSOR(tn_arg_tensor(call, 0)), FLOAT(factor));
}

static void deg2rad_compose(tn_op_call *call) {
    convert_angle(call, M_PI / 180);
}

static void rad2deg_compose(tn_op_call *call) {
    convert_angle(call, 180 / M_PI);
}

const tn_op deg2rad_op = {
    SCHEMA("deg2rad(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = deg2rad_compose,
};

tn_tensor *tn_deg2rad(tn_tensor *self) {
    return CALL(deg2rad_op, TENSOR(self));
}

tn_status tn_deg2rad_(tn_tensor *self) {
    return CALL_IN_PLACE(deg2rad_op, TENSOR(self));
}

const tn_op rad2deg_op = {
    SCHEMA("rad2deg(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = rad2deg_compose,
};

tn_tensor *tn_rad2deg(tn_tensor *self) {
    return CALL(rad2deg_op, TENSOR(self));
}

tn_status tn_rad2deg_(tn_tensor *self) {
    return CALL_IN_PLACE(rad2deg_op, TENSOR(self));
}
