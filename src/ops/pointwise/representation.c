/* The parts of a floating-point number, and the values that are not finite. */
#include "ops/pointwise/pointwise.h"

/* ---- NaN and the infinities ---- */

static void isnan_compose(tn_op_call *call) {
    tn_value self = TENSOR(tn_arg_tensor(call, 0));
    FORWARD(call, ne_op, self, self);
}

const tn_op isnan_op = {
    SCHEMA("isnan(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .compose = isnan_compose,
};

tn_tensor *tn_isnan(tn_tensor *self) {
    return CALL(isnan_op, TENSOR(self));
}

/* An integer keeps its sign as a float32, and stays finite. */
static void kind_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    define_truth(call, 1, dtype_is_inexact(dtype) ? dtype : TN_FLOAT32);
}

const tn_op isinf_op = {
    SCHEMA("isinf(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = kind_shape,
};

tn_tensor *tn_isinf(tn_tensor *self) {
    return CALL(isinf_op, TENSOR(self));
}

const tn_op isfinite_op = {
    SCHEMA("isfinite(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = kind_shape,
};

tn_tensor *tn_isfinite(tn_tensor *self) {
    return CALL(isfinite_op, TENSOR(self));
}

static void compare_with_infinity(tn_op_call *call, double infinity) {
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, ORDERED))
        FORWARD(call, eq_op, TENSOR(tn_arg_tensor(call, 0)), FLOAT(infinity));
}

static void isposinf_compose(tn_op_call *call) {
    compare_with_infinity(call, INFINITY);
}

static void isneginf_compose(tn_op_call *call) {
    compare_with_infinity(call, -INFINITY);
}

const tn_op isposinf_op = {
    SCHEMA("isposinf(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .compose = isposinf_compose,
};

tn_tensor *tn_isposinf(tn_tensor *self) {
    return CALL(isposinf_op, TENSOR(self));
}

const tn_op isneginf_op = {
    SCHEMA("isneginf(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .compose = isneginf_compose,
};

tn_tensor *tn_isneginf(tn_tensor *self) {
    return CALL(isneginf_op, TENSOR(self));
}

static void made_finite_shape(tn_op_call *call) {
    define_with_real_scalars(call, 1, INEXACT);
}

static void made_finite_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, tn_where(tn_isfinite(tn_saved_arg(step, 0)), tn_result_grad(step, 0), tn_int(0)));
}

const tn_op made_finite_op = {
    SCHEMA("_nan_to_num(Tensor self, Scalar nan, Scalar posinf, Scalar neginf) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = made_finite_shape,
    .derivative = made_finite_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

static tn_value float_or(const tn_op_call *call, int arg, double otherwise) {
    return FLOAT(arg_is_none(call, arg) ? otherwise : tn_arg_float(call, arg));
}

static void nan_to_num_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    tn_tensor *self = tn_arg_tensor(call, 0);
    double highest = dtype_facts[dtype].highest;
    if (dtype_is_inexact(dtype))
        FORWARD(call, made_finite_op, TENSOR(self), float_or(call, 1, 0), float_or(call, 2, highest),
                float_or(call, 3, -highest));
    else
        tn_set_result(call, 0, tn_clone(self));
}

const tn_op nan_to_num_op = {
    SCHEMA("nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = nan_to_num_compose,
};

tn_tensor *tn_nan_to_num(tn_tensor *self) {
    return CALL(nan_to_num_op, TENSOR(self));
}

tn_status tn_nan_to_num_(tn_tensor *self) {
    return CALL_IN_PLACE(nan_to_num_op, TENSOR(self));
}

tn_tensor *tn_nan_to_num_with(tn_tensor *self, tn_tensor *nan, tn_tensor *posinf, tn_tensor *neginf) {
    return CALL(nan_to_num_op, TENSOR(self), TENSOR(nan), TENSOR(posinf), TENSOR(neginf));
}

tn_status tn_nan_to_num_with_(tn_tensor *self, tn_tensor *nan, tn_tensor *posinf, tn_tensor *neginf) {
    return CALL_IN_PLACE(nan_to_num_op, TENSOR(self), TENSOR(nan), TENSOR(posinf), TENSOR(neginf));
}

/* ---- The sign ---- */

static void signbit_shape(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, ORDERED))
        kind_shape(call);
}

const tn_op signbit_op = {
    SCHEMA("signbit(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = signbit_shape,
};

tn_tensor *tn_signbit(tn_tensor *self) {
    return CALL(signbit_op, TENSOR(self));
}

static void copysign_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 1, NULL);
    if (tn_needs_grad(step, 0))
        chain_times(step, tn_mul(tn_sgn(tn_saved_arg(step, 0)), tn_sgn(tn_saved_result(step, 0))));
}

const tn_op copysign_op = {
    SCHEMA("copysign.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "copysign.Scalar",
    .tags = TN_OP_POINTWISE,
    .shape = real_pair_shape,
    .derivative = copysign_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
};

tn_tensor *tn_copysign(tn_tensor *self, tn_tensor *other) {
    return CALL(copysign_op, TENSOR(self), TENSOR(other));
}

tn_status tn_copysign_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(copysign_op, TENSOR(self), TENSOR(other));
}

/* ---- The last digit ---- */

static void neighbour_shape(tn_op_call *call) {
    define_with_real_scalars(call, 2, REALS);
}

static void neighbour_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 1, NULL);
    if (tn_needs_grad(step, 0))
        chain_times(step, tn_ne(tn_saved_arg(step, 0), tn_saved_arg(step, 1)));
}

const tn_op neighbour_op = {
    SCHEMA("_nextafter(Tensor self, Tensor other, Scalar digits) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = neighbour_shape,
    .derivative = neighbour_derivative,
    .saves = {BOTH_OPERANDS},
};

/* The kernel computes the 16-bit reals in float32, so it is told their digits, and gets operands that they can hold. */
static void nextafter_compose(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    if (check_dtype(call, dtype, REALS))
        FORWARD(call, neighbour_op, TENSOR(tn_to_dtype(tn_arg_tensor(call, 0), dtype)),
                TENSOR(tn_to_dtype(tn_arg_tensor(call, 1), dtype)), INT(dtype_facts[dtype].digits));
}

const tn_op nextafter_op = {
    SCHEMA("nextafter(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = nextafter_compose,
};

tn_tensor *tn_nextafter(tn_tensor *self, tn_tensor *other) {
    return CALL(nextafter_op, TENSOR(self), TENSOR(other));
}

tn_status tn_nextafter_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(nextafter_op, TENSOR(self), TENSOR(other));
}

/* ---- The exponent ---- */

static void whole_ldexp_shape(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 1)->dtype, BOOLS | INTEGERS))
        real_pair_shape(call);
}

static void ldexp_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, tn_ldexp(grad, tn_conj(tn_saved_arg(step, 1))));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_mul(tn_mul(grad, tn_conj(tn_saved_result(step, 0))), tn_float(M_LN2)));
}

const tn_op whole_ldexp_op = {
    SCHEMA("_ldexp(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = whole_ldexp_shape,
    .derivative = ldexp_derivative,
    .saves = {TN_SAVE_ARG(1)},
};

static void ldexp_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0), *other = tn_arg_tensor(call, 1);
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    bool whole = !dtype_is_inexact(tn_arg_array(call, 1)->dtype);
    if (whole && !tn_dtype_is_complex(dtype))
        FORWARD(call, whole_ldexp_op, TENSOR(self), TENSOR(other));
    else
        FORWARD(call, mul_op, TENSOR(self),
                TENSOR(tn_exp2(tn_arg_is_number(call, 1) ? other : tn_to_dtype(other, dtype))));
}

const tn_op ldexp_op = {
    SCHEMA("ldexp.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "ldexp",
    .tags = TN_OP_POINTWISE,
    .compose = ldexp_compose,
    .derivative = ldexp_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_RESULT(0)},
};

tn_tensor *tn_ldexp(tn_tensor *self, tn_tensor *other) {
    return CALL(ldexp_op, TENSOR(self), TENSOR(other));
}

tn_status tn_ldexp_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(ldexp_op, TENSOR(self), TENSOR(other));
}

static void exponent_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (!check_dtype(call, dtype, REALS))
        return;
    tn_define_pointwise_result(call, TN_INT32, 1);
    tn_set_call_dtype(call, dtype);
}

const tn_op exponent_op = {
    SCHEMA("_exponent(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = exponent_shape,
};

static void frexp_compose(tn_op_call *call) {
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, REALS))
        return;
    tn_tensor *self = tn_arg_tensor(call, 0), *exponent = CALL(exponent_op, TENSOR(self));
    tn_set_result(call, 0, tn_ldexp(self, tn_neg(exponent)));
    tn_set_result(call, 1, exponent);
}

const tn_op frexp_op = {
    SCHEMA("frexp.Tensor(Tensor self) -> (Tensor, Tensor)"),
    .tags = TN_OP_POINTWISE,
    .compose = frexp_compose,
};

tn_status tn_frexp(tn_tensor *self, tn_tensor **mantissa, tn_tensor **exponent) {
    return call_for_pair(&frexp_op, TN_ARGS(TENSOR(self)), mantissa, exponent);
}
