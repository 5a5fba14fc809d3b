/* Special functions. */
#include "ops/pointwise/pointwise.h"

/* ---- The error function ---- */

static tn_tensor *bell(tn_backward_step *step, double height) {
    tn_tensor *x = saved_wide(step, 0);
    return tn_mul(tn_exp(tn_neg(tn_mul(x, x))), tn_float(height));
}

static void erf_derivative(tn_backward_step *step) {
    chain_times(step, bell(step, M_2_SQRTPI));
}

const tn_op erf_op = {
    SCHEMA("erf(Tensor self) -> Tensor"), .aliases = "special_erf",     .tags = TN_OP_POINTWISE,
    .shape = real_function_shape,         .derivative = erf_derivative, .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_erf(tn_tensor *self) {
    return CALL(erf_op, TENSOR(self));
}

tn_status tn_erf_(tn_tensor *self) {
    return CALL_IN_PLACE(erf_op, TENSOR(self));
}

static void erfc_derivative(tn_backward_step *step) {
    chain_times(step, bell(step, -M_2_SQRTPI));
}

const tn_op erfc_op = {
    SCHEMA("erfc(Tensor self) -> Tensor"), .aliases = "special_erfc",     .tags = TN_OP_POINTWISE,
    .shape = real_function_shape,          .derivative = erfc_derivative, .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_erfc(tn_tensor *self) {
    return CALL(erfc_op, TENSOR(self));
}

tn_status tn_erfc_(tn_tensor *self) {
    return CALL_IN_PLACE(erfc_op, TENSOR(self));
}

static void erfinv_derivative(tn_backward_step *step) {
    tn_tensor *y = tn_erfinv(saved_wide(step, 0));
    chain_times(step, tn_div(tn_exp(tn_mul(y, y)), tn_float(M_2_SQRTPI)));
}

const tn_op erfinv_op = {
    SCHEMA("erfinv(Tensor self) -> Tensor"),
    .aliases = "special_erfinv",
    .tags = TN_OP_POINTWISE,
    .shape = real_function_shape,
    .derivative = erfinv_derivative,
    .saves = {TN_SAVE_ARG(0)},
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_erfinv(tn_tensor *self) {
    return CALL(erfinv_op, TENSOR(self));
}

tn_status tn_erfinv_(tn_tensor *self) {
    return CALL_IN_PLACE(erfinv_op, TENSOR(self));
}

/* ---- sinc ---- */

/* With t = pi x, the slope is (cos(t) - sinc(x)) / x. That cancels near 0, where the series is exact enough. */
static void sinc_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_wide(step, 0), *t = tn_mul(x, tn_float(M_PI));
    double reach = dtype_real(tn_tensor_dtype(x)) == TN_FLOAT64 ? 1e-3 : 5e-2;
    tn_tensor *near = tn_lt(tn_abs(t), tn_float(reach));
    tn_tensor *plain = tn_div(tn_sub(tn_cos(t), tn_sinc(x)), tn_where(near, tn_int(1), x));
    tn_tensor *series = tn_mul(t, tn_addcmul_with(tn_float(-M_PI / 3), t, t, tn_float(M_PI / 30)));
    chain_times(step, tn_where(near, series, plain));
}

const tn_op sinc_op = {
    SCHEMA("sinc(Tensor self) -> Tensor"), .aliases = "special_sinc", .tags = TN_OP_POINTWISE, .shape = function_shape,
    .derivative = sinc_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_sinc(tn_tensor *self) {
    return CALL(sinc_op, TENSOR(self));
}

tn_status tn_sinc_(tn_tensor *self) {
    return CALL_IN_PLACE(sinc_op, TENSOR(self));
}
