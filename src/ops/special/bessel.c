/* Bessel functions of orders 0 and 1, and Airy's. */
#include "ops/special/special.h"

/* ---- I, and I exp(-|x|) ---- */

/* value / x, for the value of i1, or if `scaled` of i1e. Close to 0 a series stands in, which has every derivative. */
static tn_tensor *i1_over_x(tn_tensor *value, tn_tensor *x, bool scaled) {
    tn_tensor *near = tn_lt(tn_abs(x), tn_float(0.03)), *small = tn_where(near, x, tn_int(0));
    tn_tensor *series = power_series(tn_mul(small, small), TN_FLOATS(1.0 / 2, 1.0 / 16, 1.0 / 384, 1.0 / 18432));
    series = scaled ? tn_mul(series, tn_exp(tn_neg(tn_abs(small)))) : series;
    return tn_where(near, series, tn_div(value, tn_where(near, tn_int(1), x)));
}

static void i0_derivative(tn_backward_step *step) {
    chain_times(step, tn_special_i1(saved_wide(step, 0)));
}

const tn_op i0_op = {
    SCHEMA("i0(Tensor self) -> Tensor"),
    .aliases = "special_i0",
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
    chain_times(step, tn_sub(tn_i0(x), i1_over_x(tn_special_i1(x), x, false)));
}

const tn_op i1_op = {
    SCHEMA("special_i1(Tensor self) -> Tensor"),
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
    chain_times(step, tn_sub(tn_sub(tn_special_i0e(x), tn_mul(tn_sgn(x), y)), i1_over_x(y, x, true)));
}

const tn_op i1e_op = {
    SCHEMA("special_i1e(Tensor self) -> Tensor"),
    FUNCTION_OF_SELF(i1e_derivative),
};

tn_tensor *tn_special_i1e(tn_tensor *self) {
    return CALL(i1e_op, TENSOR(self));
}

/* ---- Those whose results, as in PyTorch, never require a gradient ---- */

#define CUTS_GRADIENT .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT, .shape = real_function_shape

const tn_op modified_i0_op = {SCHEMA("special_modified_bessel_i0(Tensor self) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_modified_bessel_i0(tn_tensor *self) {
    return CALL(modified_i0_op, TENSOR(self));
}

const tn_op modified_i1_op = {SCHEMA("special_modified_bessel_i1(Tensor self) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_modified_bessel_i1(tn_tensor *self) {
    return CALL(modified_i1_op, TENSOR(self));
}

const tn_op bessel_k0_op = {SCHEMA("special_modified_bessel_k0(Tensor self) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_modified_bessel_k0(tn_tensor *self) {
    return CALL(bessel_k0_op, TENSOR(self));
}

const tn_op bessel_k1_op = {SCHEMA("special_modified_bessel_k1(Tensor self) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_modified_bessel_k1(tn_tensor *self) {
    return CALL(bessel_k1_op, TENSOR(self));
}

const tn_op bessel_k0e_op = {SCHEMA("special_scaled_modified_bessel_k0(Tensor x) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_scaled_modified_bessel_k0(tn_tensor *self) {
    return CALL(bessel_k0e_op, TENSOR(self));
}

const tn_op bessel_k1e_op = {SCHEMA("special_scaled_modified_bessel_k1(Tensor x) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_scaled_modified_bessel_k1(tn_tensor *self) {
    return CALL(bessel_k1e_op, TENSOR(self));
}

const tn_op bessel_j0_op = {SCHEMA("special_bessel_j0(Tensor self) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_bessel_j0(tn_tensor *self) {
    return CALL(bessel_j0_op, TENSOR(self));
}

const tn_op bessel_j1_op = {SCHEMA("special_bessel_j1(Tensor self) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_bessel_j1(tn_tensor *self) {
    return CALL(bessel_j1_op, TENSOR(self));
}

const tn_op bessel_y0_op = {SCHEMA("special_bessel_y0(Tensor self) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_bessel_y0(tn_tensor *self) {
    return CALL(bessel_y0_op, TENSOR(self));
}

const tn_op bessel_y1_op = {SCHEMA("special_bessel_y1(Tensor self) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_bessel_y1(tn_tensor *self) {
    return CALL(bessel_y1_op, TENSOR(self));
}

const tn_op spherical_j0_op = {SCHEMA("special_spherical_bessel_j0(Tensor x) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_spherical_bessel_j0(tn_tensor *self) {
    return CALL(spherical_j0_op, TENSOR(self));
}

const tn_op airy_ai_op = {SCHEMA("special_airy_ai(Tensor x) -> Tensor"), CUTS_GRADIENT};

tn_tensor *tn_special_airy_ai(tn_tensor *self) {
    return CALL(airy_ai_op, TENSOR(self));
}
