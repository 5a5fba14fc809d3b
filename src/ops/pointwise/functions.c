/* Roots, exponentials and logarithms. */
#include "ops/pointwise/pointwise.h"

/* ---- Reciprocals and roots ---- */

static void reciprocal_derivative(tn_backward_step *step) {
    tn_tensor *y = tn_saved_result(step, 0);
    chain_times(step, tn_neg(tn_mul(y, y)));
}

const tn_op reciprocal_op = {
    SCHEMA("reciprocal(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = reciprocal_derivative,         .saves = {TN_SAVE_RESULT(0)}, AUTOCAST(KEEP, FLOAT32),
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
    chain_times(step, tn_mul(tn_mul(y, y), tn_mul(y, tn_float(-0.5))));
}

const tn_op rsqrt_op = {
    SCHEMA("rsqrt(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = rsqrt_derivative,         .saves = {TN_SAVE_RESULT(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_rsqrt(tn_tensor *self) {
    return CALL(rsqrt_op, TENSOR(self));
}

tn_status tn_rsqrt_(tn_tensor *self) {
    return CALL_IN_PLACE(rsqrt_op, TENSOR(self));
}

/* ---- Exponentials ---- */

static void exp_derivative(tn_backward_step *step) {
    chain_times(step, tn_saved_result(step, 0));
}

const tn_op exp_op = {
    SCHEMA("exp(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,      .shape = function_shape,
    .derivative = exp_derivative,         .saves = {TN_SAVE_RESULT(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_exp(tn_tensor *self) {
    return CALL(exp_op, TENSOR(self));
}

tn_status tn_exp_(tn_tensor *self) {
    return CALL_IN_PLACE(exp_op, TENSOR(self));
}

static void exp2_derivative(tn_backward_step *step) {
    chain_times(step, tn_mul(tn_saved_result(step, 0), tn_float(M_LN2)));
}

const tn_op exp2_op = {
    SCHEMA("exp2(Tensor self) -> Tensor"),
    .aliases = "special_exp2",
    .tags = TN_OP_POINTWISE,
    .shape = function_shape,
    .derivative = exp2_derivative,
    .saves = {TN_SAVE_RESULT(0)},
};

tn_tensor *tn_exp2(tn_tensor *self) {
    return CALL(exp2_op, TENSOR(self));
}

tn_status tn_exp2_(tn_tensor *self) {
    return CALL_IN_PLACE(exp2_op, TENSOR(self));
}

/* The result plus 1 would lose the slope at a large negative input. */
static void expm1_derivative(tn_backward_step *step) {
    chain_times(step, tn_exp(tn_saved_arg(step, 0)));
}

const tn_op expm1_op = {
    SCHEMA("expm1(Tensor self) -> Tensor"),
    .aliases = "special_expm1",
    .tags = TN_OP_POINTWISE,
    .shape = function_shape,
    .derivative = expm1_derivative,
    .saves = {TN_SAVE_ARG(0)},
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_expm1(tn_tensor *self) {
    return CALL(expm1_op, TENSOR(self));
}

tn_status tn_expm1_(tn_tensor *self) {
    return CALL_IN_PLACE(expm1_op, TENSOR(self));
}

/* ---- Logarithms ---- */

static void log_derivative(tn_backward_step *step) {
    chain_over(step, tn_saved_arg(step, 0));
}

const tn_op log_op = {
    SCHEMA("log(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = function_shape,
    .derivative = log_derivative,         .saves = {TN_SAVE_ARG(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_log(tn_tensor *self) {
    return CALL(log_op, TENSOR(self));
}

tn_status tn_log_(tn_tensor *self) {
    return CALL_IN_PLACE(log_op, TENSOR(self));
}

static void log2_derivative(tn_backward_step *step) {
    chain_over(step, tn_mul(saved_wide(step, 0), tn_float(M_LN2)));
}

const tn_op log2_op = {
    SCHEMA("log2(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = function_shape,
    .derivative = log2_derivative,         .saves = {TN_SAVE_ARG(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_log2(tn_tensor *self) {
    return CALL(log2_op, TENSOR(self));
}

tn_status tn_log2_(tn_tensor *self) {
    return CALL_IN_PLACE(log2_op, TENSOR(self));
}

static void log10_derivative(tn_backward_step *step) {
    chain_over(step, tn_mul(saved_wide(step, 0), tn_float(M_LN10)));
}

const tn_op log10_op = {
    SCHEMA("log10(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = function_shape,
    .derivative = log10_derivative,         .saves = {TN_SAVE_ARG(0)}, AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_log10(tn_tensor *self) {
    return CALL(log10_op, TENSOR(self));
}

tn_status tn_log10_(tn_tensor *self) {
    return CALL_IN_PLACE(log10_op, TENSOR(self));
}

static void log1p_derivative(tn_backward_step *step) {
    chain_over(step, tn_add(tn_saved_arg(step, 0), tn_int(1)));
}

const tn_op log1p_op = {
    SCHEMA("log1p(Tensor self) -> Tensor"),
    .aliases = "special_log1p",
    .tags = TN_OP_POINTWISE,
    .shape = function_shape,
    .derivative = log1p_derivative,
    .saves = {TN_SAVE_ARG(0)},
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_log1p(tn_tensor *self) {
    return CALL(log1p_op, TENSOR(self));
}

tn_status tn_log1p_(tn_tensor *self) {
    return CALL_IN_PLACE(log1p_op, TENSOR(self));
}

/* ---- Logarithms of sums ---- */

static void logaddexp_shape(tn_op_call *call) {
    define_promoted(call, 2, INEXACT);
}

static void logaddexp2_shape(tn_op_call *call) {
    define_promoted(call, 2, REALS);
}

/* Each operand's slope is its share of the sum, 1 / (1 + power(other - own)). */
static void share_of_sum(tn_backward_step *step, tn_tensor *(*power)(tn_tensor *)) {
    tn_tensor *operands[] = {saved_wide(step, 0), saved_wide(step, 1)};
    for (int arg = 0; arg < 2; arg++) {
        if (!tn_needs_grad(step, arg))
            continue;
        tn_tensor *whole = tn_add(power(tn_sub(operands[1 - arg], operands[arg])), tn_int(1));
        tn_set_arg_grad(step, arg, tn_div(tn_result_grad(step, 0), tn_conj(whole)));
    }
}

static void logaddexp_derivative(tn_backward_step *step) {
    share_of_sum(step, tn_exp);
}

static void logaddexp2_derivative(tn_backward_step *step) {
    share_of_sum(step, tn_exp2);
}

const tn_op logaddexp_op = {
    SCHEMA("logaddexp(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = logaddexp_shape,
    .derivative = logaddexp_derivative,
    .saves = {BOTH_OPERANDS, BOTH_OPERANDS},
};

tn_tensor *tn_logaddexp(tn_tensor *self, tn_tensor *other) {
    return CALL(logaddexp_op, TENSOR(self), TENSOR(other));
}

const tn_op logaddexp2_op = {
    SCHEMA("logaddexp2(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = logaddexp2_shape,
    .derivative = logaddexp2_derivative,
    .saves = {BOTH_OPERANDS, BOTH_OPERANDS},
};

tn_tensor *tn_logaddexp2(tn_tensor *self, tn_tensor *other) {
    return CALL(logaddexp2_op, TENSOR(self), TENSOR(other));
}

/* ---- xlogy ---- */

static void xlogy_derivative(tn_backward_step *step) {
    tn_tensor *x = tn_saved_arg(step, 0), *y = tn_saved_arg(step, 1), *grad = tn_result_grad(step, 0),
              *zero = tn_int(0);
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, tn_where(tn_logical_and(tn_eq(x, zero), tn_le(y, zero)), zero, tn_xlogy(grad, y)));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_div(tn_mul(grad, x), y));
}

const tn_op xlogy_op = {
    SCHEMA("xlogy.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases =
        "xlogy.Scalar_Self xlogy.Scalar_Other special_xlogy special_xlogy.self_scalar special_xlogy.other_scalar",
    .tags = TN_OP_POINTWISE,
    .shape = real_pair_shape,
    .derivative = xlogy_derivative,
    .saves = {BOTH_OPERANDS, BOTH_OPERANDS},
};

tn_tensor *tn_xlogy(tn_tensor *self, tn_tensor *other) {
    return CALL(xlogy_op, TENSOR(self), TENSOR(other));
}

tn_status tn_xlogy_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(xlogy_op, TENSOR(self), TENSOR(other));
}

/* ---- logit ---- */

static void clamped_logit_shape(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 1)->dtype, ORDERED))
        real_function_shape(call);
}

/* Beyond its bounds the result is flat, or without a margin NaN. */
static void clamped_logit_derivative(tn_backward_step *step) {
    double margin = tn_saved_float(step, 1), low = fmax(margin, 0);
    tn_tensor *x = saved_wide(step, 0);
    tn_tensor *outside = tn_logical_or(tn_lt(x, tn_float(low)), tn_gt(x, tn_float(1 - low)));
    tn_tensor *within = tn_where(outside, tn_float(0.5), x);
    tn_tensor *grad = tn_div(tn_result_grad(step, 0), tn_mul(within, tn_sub(tn_int(1), within)));
    tn_set_arg_grad(step, 0, tn_where(outside, tn_float(margin < 0 ? NAN : 0), grad));
}

const tn_op clamped_logit_op = {
    SCHEMA("_logit(Tensor self, Scalar margin) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = clamped_logit_shape,
    .derivative = clamped_logit_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

static void logit_compose(tn_op_call *call) {
    double margin = arg_is_none(call, 1) ? -1 : tn_arg_float(call, 1);
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, ORDERED))
        FORWARD(call, clamped_logit_op, TENSOR(tn_arg_tensor(call, 0)), FLOAT(margin));
}

const tn_op logit_op = {
    SCHEMA("logit(Tensor self, float? eps=None) -> Tensor"),
    .aliases = "special_logit",
    .tags = TN_OP_POINTWISE,
    .compose = logit_compose,
};

tn_tensor *tn_logit(tn_tensor *self) {
    return CALL(logit_op, TENSOR(self));
}

tn_status tn_logit_(tn_tensor *self) {
    return CALL_IN_PLACE(logit_op, TENSOR(self));
}

tn_tensor *tn_logit_with(tn_tensor *self, double eps) {
    return CALL(logit_op, TENSOR(self), FLOAT(eps));
}

tn_status tn_logit_with_(tn_tensor *self, double eps) {
    return CALL_IN_PLACE(logit_op, TENSOR(self), FLOAT(eps));
}
