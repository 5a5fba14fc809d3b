/* Bessel functions of orders 0 and 1, and Airy's. */
#include "ops/special/special.h"

/* value / x, where `value` vanishes at 0. Close to it, `series` stands in, so that every derivative there is right. */
static tn_tensor *quotient_or_series(tn_tensor *value, tn_tensor *x, tn_tensor *(*series)(tn_tensor *x)) {
    tn_tensor *near = tn_lt(tn_abs(x), tn_float(0.03));
    return tn_where(near, series(tn_where(near, x, tn_int(0))), tn_div(value, tn_where(near, tn_int(1), x)));
}

/* ---- I, and I exp(-|x|) ---- */

static tn_tensor *i1_over_x(tn_tensor *x) {
    return power_series(tn_mul(x, x), TN_FLOATS(1.0 / 2, 1.0 / 16, 1.0 / 384, 1.0 / 18432));
}

static tn_tensor *i1e_over_x(tn_tensor *x) {
    return tn_mul(i1_over_x(x), tn_exp(tn_neg(tn_abs(x))));
}

static void i0_derivative(tn_backward_step *step) {
    chain_times(step, tn_special_i1(saved_wide(step, 0)));
}

const tn_op i0_op = {
    SCHEMA("i0(Tensor self) -> Tensor"),
    .aliases = "special_i0 special_modified_bessel_i0",
    FUNCTION_OF_SELF(i0_derivative),
};

tn_tensor *tn_i0(tn_tensor *self) {
    return CALL(i0_op, TENSOR(self));
}

tn_status tn_i0_(tn_tensor *self) {
    return CALL_IN_PLACE(i0_op, TENSOR(self));
}

static void i1_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0);
    chain_times(step, tn_sub(tn_i0(x), quotient_or_series(tn_special_i1(x), x, i1_over_x)));
}

const tn_op i1_op = {
    SCHEMA("special_i1(Tensor self) -> Tensor"),
    .aliases = "special_modified_bessel_i1",
    FUNCTION_OF_SELF(i1_derivative),
};

tn_tensor *tn_special_i1(tn_tensor *self) {
    return CALL(i1_op, TENSOR(self));
}

static void i0e_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0);
    chain_times(step, tn_sub(tn_special_i1e(x), tn_mul(tn_sgn(x), tn_special_i0e(x))));
}

const tn_op i0e_op = {
    SCHEMA("special_i0e(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(i0e_derivative),
};

tn_tensor *tn_special_i0e(tn_tensor *self) {
    return CALL(i0e_op, TENSOR(self));
}

static void i1e_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0), *y = tn_special_i1e(x);
    chain_times(step, tn_sub(tn_sub(tn_special_i0e(x), tn_mul(tn_sgn(x), y)), quotient_or_series(y, x, i1e_over_x)));
}

const tn_op i1e_op = {
    SCHEMA("special_i1e(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(i1e_derivative),
};

tn_tensor *tn_special_i1e(tn_tensor *self) {
    return CALL(i1e_op, TENSOR(self));
}

/* ---- K, and K exp(x) ---- */

static void k0_derivative(tn_backward_step *step) {
    chain_times(step, tn_neg(tn_special_modified_bessel_k1(saved_wide(step, 0))));
}

const tn_op k0_op = {
    SCHEMA("special_modified_bessel_k0(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(k0_derivative),
};

tn_tensor *tn_special_modified_bessel_k0(tn_tensor *self) {
    return CALL(k0_op, TENSOR(self));
}

static void k1_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_wide(step, 0);
    chain_times(step, tn_neg(tn_addcdiv(tn_special_modified_bessel_k0(x), tn_special_modified_bessel_k1(x), x)));
}

const tn_op k1_op = {
    SCHEMA("special_modified_bessel_k1(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(k1_derivative),
};

tn_tensor *tn_special_modified_bessel_k1(tn_tensor *self) {
    return CALL(k1_op, TENSOR(self));
}

static void k0e_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0);
    chain_times(step, tn_sub(tn_special_scaled_modified_bessel_k0(x), tn_special_scaled_modified_bessel_k1(x)));
}

const tn_op k0e_op = {
    SCHEMA("special_scaled_modified_bessel_k0(Tensor x) -> Tensor"),
    FUNCTION_OF_SELF(k0e_derivative),
};

tn_tensor *tn_special_scaled_modified_bessel_k0(tn_tensor *self) {
    return CALL(k0e_op, TENSOR(self));
}

static void k1e_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0), *y = tn_special_scaled_modified_bessel_k1(x);
    chain_times(step, tn_sub(tn_sub(y, tn_special_scaled_modified_bessel_k0(x)), tn_div(y, x)));
}

const tn_op k1e_op = {
    SCHEMA("special_scaled_modified_bessel_k1(Tensor x) -> Tensor"),
    FUNCTION_OF_SELF(k1e_derivative),
};

tn_tensor *tn_special_scaled_modified_bessel_k1(tn_tensor *self) {
    return CALL(k1e_op, TENSOR(self));
}

/* ---- J and Y ---- */

static tn_tensor *j1_over_x(tn_tensor *x) {
    return power_series(tn_mul(x, x), TN_FLOATS(1.0 / 2, -1.0 / 16, 1.0 / 384, -1.0 / 18432));
}

static void j0_derivative(tn_backward_step *step) {
    chain_times(step, tn_neg(tn_special_bessel_j1(saved_wide(step, 0))));
}

const tn_op j0_op = {
    SCHEMA("special_bessel_j0(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(j0_derivative),
};

tn_tensor *tn_special_bessel_j0(tn_tensor *self) {
    return CALL(j0_op, TENSOR(self));
}

static void j1_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0);
    chain_times(step, tn_sub(tn_special_bessel_j0(x), quotient_or_series(tn_special_bessel_j1(x), x, j1_over_x)));
}

const tn_op j1_op = {
    SCHEMA("special_bessel_j1(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(j1_derivative),
};

tn_tensor *tn_special_bessel_j1(tn_tensor *self) {
    return CALL(j1_op, TENSOR(self));
}

static void y0_derivative(tn_backward_step *step) {
    chain_times(step, tn_neg(tn_special_bessel_y1(saved_wide(step, 0))));
}

const tn_op y0_op = {
    SCHEMA("special_bessel_y0(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(y0_derivative),
};

tn_tensor *tn_special_bessel_y0(tn_tensor *self) {
    return CALL(y0_op, TENSOR(self));
}

static void y1_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0);
    chain_times(step, tn_sub(tn_special_bessel_y0(x), tn_div(tn_special_bessel_y1(x), x)));
}

const tn_op y1_op = {
    SCHEMA("special_bessel_y1(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(y1_derivative),
};

tn_tensor *tn_special_bessel_y1(tn_tensor *self) {
    return CALL(y1_op, TENSOR(self));
}

static tn_tensor *spherical_j0_slope(tn_tensor *x) {
    return tn_mul(x, power_series(tn_mul(x, x), TN_FLOATS(-1.0 / 3, 1.0 / 30, -1.0 / 840, 1.0 / 45360)));
}

static void spherical_j0_derivative(tn_backward_step *step) {
    tn_tensor *x = saved_double(step, 0);
    chain_times(step, quotient_or_series(tn_sub(tn_cos(x), tn_special_spherical_bessel_j0(x)), x, spherical_j0_slope));
}

const tn_op spherical_j0_op = {
    SCHEMA("special_spherical_bessel_j0(Tensor x) -> Tensor"),
    FUNCTION_OF_SELF(spherical_j0_derivative),
};

tn_tensor *tn_special_spherical_bessel_j0(tn_tensor *self) {
    return CALL(spherical_j0_op, TENSOR(self));
}

/* ---- Ai ---- */

const tn_op airy_ai_op = {
    SCHEMA("special_airy_ai(Tensor x) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = real_function_shape,
};

tn_tensor *tn_special_airy_ai(tn_tensor *self) {
    return CALL(airy_ai_op, TENSOR(self));
}
