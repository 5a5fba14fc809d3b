/* The normal distribution's functions, and the terms of entropies. */
#include "ops/special/special.h"

/* ---- The normal distribution ---- */

static tn_tensor *normal_density(tn_tensor *x) {
    return tn_div(tn_exp(tn_mul(tn_mul(x, x), tn_float(-0.5))), tn_float(sqrt(2 * M_PI)));
}

/* The slope is 2 x erfcx(x) - 2 / sqrt(pi). That cancels as x grows, and the asymptotic series takes over. */
static void erfcx_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0);
    tn_tensor *far = tn_gt(x, tn_int(100));
    tn_tensor *within = tn_where(far, tn_int(0), x), *u = tn_pow(tn_where(far, x, tn_int(1)), tn_int(-2));
    tn_tensor *plain = tn_addcmul_with(tn_float(-M_2_SQRTPI), within, tn_special_erfcx(within), tn_int(2));
    tn_tensor *series = power_series(u, TN_FLOATS(0, -1.0 / 2, 3.0 / 4, -15.0 / 8, 105.0 / 16));
    chain_times(step, tn_where(far, tn_mul(series, tn_float(M_2_SQRTPI)), plain));
}

const tn_op erfcx_op = {
    SCHEMA("special_erfcx(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(erfcx_derivative),
};

tn_tensor *tn_special_erfcx(tn_tensor *self) {
    return CALL(erfcx_op, TENSOR(self));
}

static void ndtr_derivative(tn_backward_step *step) {
    chain_times(step, normal_density(saved_double(step, 0)));
}

const tn_op ndtr_op = {
    SCHEMA("special_ndtr(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(ndtr_derivative),
};

tn_tensor *tn_special_ndtr(tn_tensor *self) {
    return CALL(ndtr_op, TENSOR(self));
}

/* The density over ndtr. Below 0 both vanish, and erfcx is their ratio. */
static void log_ndtr_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0);
    tn_tensor *negative = tn_lt(x, tn_int(0));
    tn_tensor *left = tn_where(negative, x, tn_int(0)), *right = tn_where(negative, tn_int(0), x);
    tn_tensor *scaled = tn_div(tn_float(sqrt(M_2_PI)), tn_special_erfcx(tn_mul(left, tn_float(-M_SQRT1_2))));
    chain_times(step, tn_where(negative, scaled, tn_div(normal_density(right), tn_special_ndtr(right))));
}

const tn_op log_ndtr_op = {
    SCHEMA("special_log_ndtr(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(log_ndtr_derivative),
};

tn_tensor *tn_special_log_ndtr(tn_tensor *self) {
    return CALL(log_ndtr_op, TENSOR(self));
}

static void ndtri_derivative(tn_backward_step *step) {
    chain_over(step, normal_density(tn_special_ndtri(saved_double(step, 0))));
}

const tn_op ndtri_op = {
    SCHEMA("special_ndtri(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(ndtri_derivative),
};

tn_tensor *tn_special_ndtri(tn_tensor *self) {
    return CALL(ndtri_op, TENSOR(self));
}

/* ---- Entropy ---- */

static void entr_derivative(tn_backward_step *step) {
    chain_times(step, tn_sub(tn_int(-1), tn_log(saved_wide(step, 0))));
}

const tn_op entr_op = {
    SCHEMA("special_entr(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(entr_derivative),
};

tn_tensor *tn_special_entr(tn_tensor *self) {
    return CALL(entr_op, TENSOR(self));
}

static void xlog1py_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_wide(step, 0), *y = saved_wide(step, 1), *grad = tn_result_grad(step, 0);
    if (tn_needs_grad(step, 0)) {
        tn_tensor *flat = tn_logical_and(tn_eq(x, tn_int(0)), tn_le(y, tn_int(-1)));
        tn_set_arg_grad(step, 0, tn_special_xlog1py(grad, tn_where(flat, tn_int(0), y)));
    }
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_div(tn_mul(grad, x), tn_add(y, tn_int(1))));
}

const tn_op xlog1py_op = {
    SCHEMA("special_xlog1py(Tensor self, Tensor other) -> Tensor"),
    .aliases = "special_xlog1py.self_scalar special_xlog1py.other_scalar",
    .tags = TN_OP_POINTWISE,
    .shape = real_pair_shape,
    .derivative = xlog1py_derivative,
    .saves = {BOTH_OPERANDS, BOTH_OPERANDS},
};

tn_tensor *tn_special_xlog1py(tn_tensor *self, tn_tensor *other) {
    return CALL(xlog1py_op, TENSOR(self), TENSOR(other));
}
