/* Pointwise arithmetic. */
#include "ops/pointwise/pointwise.h"

/* ---- add and sub ---- */

static void alpha_check(const tn_op_call *call, tn_dtype dtype) {
    tn_dtype alpha = tn_arg_array(call, 2)->dtype;
    if (dtype && dtype_is_inexact(alpha) && dtype_category(alpha) > dtype_category(dtype))
        tn_call_fail(call, TN_ERROR_DTYPE, "`alpha` cannot be %s for tensors of %s",
                     tn_dtype_is_complex(alpha) ? "complex" : "a float", tn_dtype_name(dtype));
}

static void add_shape(tn_op_call *call) {
    alpha_check(call, define_promoted(call, 2, ANY_DTYPE));
}

static void sub_shape(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, NUMERIC) &&
        check_dtype(call, tn_arg_array(call, 1)->dtype, NUMERIC))
        add_shape(call);
}

static tn_tensor *times_alpha(tn_backward_step *step, tn_tensor *grad) {
    return tn_saved_float(step, 2) == 1 ? grad : tn_mul(grad, tn_conj(tn_saved_arg(step, 2)));
}

static void add_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, grad);
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, times_alpha(step, grad));
}

static void sub_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, grad);
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_neg(times_alpha(step, grad)));
}

const tn_op add_op = {
    SCHEMA("add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor"),
    .aliases = "add.Scalar",
    .tags = TN_OP_POINTWISE,
    .shape = add_shape,
    .derivative = add_derivative,
    .tangent = tangent_of_linear,
};

const tn_op sub_op = {
    SCHEMA("sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor"),
    .aliases = "sub.Scalar subtract.Tensor subtract.Scalar",
    .tags = TN_OP_POINTWISE,
    .shape = sub_shape,
    .derivative = sub_derivative,
    .tangent = tangent_of_linear,
};

tn_tensor *tn_add(tn_tensor *self, tn_tensor *other) {
    return CALL(add_op, TENSOR(self), TENSOR(other));
}

tn_status tn_add_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(add_op, TENSOR(self), TENSOR(other));
}

tn_tensor *tn_sub(tn_tensor *self, tn_tensor *other) {
    return CALL(sub_op, TENSOR(self), TENSOR(other));
}

tn_status tn_sub_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(sub_op, TENSOR(self), TENSOR(other));
}

tn_tensor *tn_add_with(tn_tensor *self, tn_tensor *other, tn_tensor *alpha) {
    return CALL(add_op, TENSOR(self), TENSOR(other), TENSOR(alpha));
}

tn_status tn_add_with_(tn_tensor *self, tn_tensor *other, tn_tensor *alpha) {
    return CALL_IN_PLACE(add_op, TENSOR(self), TENSOR(other), TENSOR(alpha));
}

tn_tensor *tn_sub_with(tn_tensor *self, tn_tensor *other, tn_tensor *alpha) {
    return CALL(sub_op, TENSOR(self), TENSOR(other), TENSOR(alpha));
}

tn_status tn_sub_with_(tn_tensor *self, tn_tensor *other, tn_tensor *alpha) {
    return CALL_IN_PLACE(sub_op, TENSOR(self), TENSOR(other), TENSOR(alpha));
}

static void rsub_compose(tn_op_call *call) {
    FORWARD(call, sub_op, TENSOR(tn_arg_tensor(call, 1)), TENSOR(tn_arg_tensor(call, 0)), tn_arg_value(call, 2));
}

const tn_op rsub_op = {
    SCHEMA("rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor"),
    .aliases = "rsub.Scalar",
    .tags = TN_OP_POINTWISE,
    .compose = rsub_compose,
};

tn_tensor *tn_rsub(tn_tensor *self, tn_tensor *other) {
    return CALL(rsub_op, TENSOR(self), TENSOR(other));
}

tn_tensor *tn_rsub_with(tn_tensor *self, tn_tensor *other, tn_tensor *alpha) {
    return CALL(rsub_op, TENSOR(self), TENSOR(other), TENSOR(alpha));
}

/* ---- mul and div ---- */

static void mul_shape(tn_op_call *call) {
    define_promoted(call, 2, ANY_DTYPE);
}

static void mul_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    for (int arg = 0; arg < 2; arg++)
        if (tn_needs_grad(step, arg))
            tn_set_arg_grad(step, arg, tn_mul(grad, tn_conj(tn_saved_arg(step, 1 - arg))));
}

const tn_op mul_op = {
    SCHEMA("mul.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "mul.Scalar multiply.Tensor multiply.Scalar",
    .tags = TN_OP_POINTWISE,
    .shape = mul_shape,
    .derivative = mul_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(0)},
    .tangent = tangent_of_bilinear,
};

tn_tensor *tn_mul(tn_tensor *self, tn_tensor *other) {
    return CALL(mul_op, TENSOR(self), TENSOR(other));
}

tn_status tn_mul_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(mul_op, TENSOR(self), TENSOR(other));
}

static void div_shape(tn_op_call *call) {
    define_inexact(call, 2, ANY_DTYPE);
}

/* With y = a / b: da = dy / b, and db = -da * (a / b). Dividing twice keeps b * b from overflowing. */
static void div_derivative(tn_backward_step *step) {
    tn_tensor *b = tn_saved_arg(step, 1), *da = tn_div(tn_result_grad(step, 0), tn_conj(b));
    tn_set_arg_grad(step, 0, da);
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_neg(tn_mul(da, tn_conj(tn_div(tn_saved_arg(step, 0), b)))));
}

const tn_op div_op = {
    SCHEMA("div.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "div.Scalar divide.Tensor divide.Scalar true_divide.Tensor true_divide.Scalar",
    .tags = TN_OP_POINTWISE,
    .shape = div_shape,
    .derivative = div_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(0) | TN_SAVE_ARG(1)},
};

tn_tensor *tn_div(tn_tensor *self, tn_tensor *other) {
    return CALL(div_op, TENSOR(self), TENSOR(other));
}

tn_status tn_div_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(div_op, TENSOR(self), TENSOR(other));
}

/* ---- pow ---- */

static void general_pow_shape(tn_op_call *call) {
    tn_dtype dtype = define_promoted(call, 2, tn_arg_is_number(call, 1) ? ANY_DTYPE : NUMERIC);
    if (dtype && !dtype_is_inexact(dtype) && tn_arg_is_number(call, 1) && tn_array_int(tn_arg_array(call, 1)) < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot raise integers to the negative power %lld",
                     (long long)tn_array_int(tn_arg_array(call, 1)));
}

/* An operand that is not real or complex takes the gradient's dtype, in which its logarithm is exact enough. */
static tn_tensor *as_inexact(tn_tensor *operand, tn_dtype dtype) {
    return dtype_category(tn_tensor_dtype(operand)) < dtype_category(dtype) ? tn_to_dtype(operand, dtype) : operand;
}

/* With y = a^b: da = dy * b * a^(b - 1), and db = dy * y * log(a). They are 0 where b is 0, and where a is 0 and b is
   not negative. */
static void general_pow_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0), *zero = tn_int(0), *one = tn_int(1);
    tn_dtype dtype = tn_tensor_dtype(grad);
    tn_tensor *a = as_inexact(tn_saved_arg(step, 0), dtype), *b = as_inexact(tn_saved_arg(step, 1), dtype);
    if (tn_needs_grad(step, 0)) {
        tn_tensor *slope = tn_mul(b, tn_pow(a, tn_sub(b, one)));
        tn_set_arg_grad(step, 0, tn_where(tn_eq(b, zero), zero, tn_mul(grad, tn_conj(slope))));
    }
    if (tn_needs_grad(step, 1)) {
        tn_tensor *real = tn_to_dtype(b, dtype_real(tn_tensor_dtype(b)));
        tn_tensor *flat = tn_logical_and(tn_eq(a, zero), tn_logical_and(tn_eq(b, real), tn_ge(real, zero)));
        tn_tensor *slope = tn_mul(tn_saved_result(step, 0), tn_log(a));
        tn_set_arg_grad(step, 1, tn_mul(grad, tn_where(flat, zero, tn_conj(slope))));
    }
}

const tn_op general_pow_op = {
    SCHEMA("_pow(Tensor self, Tensor exponent) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = general_pow_shape,
    .derivative = general_pow_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_ARG(1), TN_SAVE_ARG(0) | TN_SAVE_ARG(1) | TN_SAVE_RESULT(0)},
};

/* The everyday powers have ops that are several times faster, and exact at negative bases. */
static void pow_compose(tn_op_call *call) {
    tn_value self = TENSOR(tn_arg_tensor(call, 0));
    const tn_array *exponent = tn_arg_array(call, 1);
    bool plain = tn_arg_is_number(call, 1) && !tn_dtype_is_complex(exponent->dtype) &&
                 dtype_is_inexact(tn_arg_array(call, 0)->dtype);
    double power = plain ? tn_array_float(exponent) : 0;
    /* A square on the way would be rounded in 16 bits, and its derivative would read what an in-place call writes. */
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    bool takes_two_steps = (dtype == TN_FLOAT32 || dtype == TN_FLOAT64) && !tn_call_output(call, 0);
    if (power == 2)
        FORWARD(call, mul_op, self, self);
    else if (power == 3 && takes_two_steps)
        FORWARD(call, mul_op, TENSOR(CALL(mul_op, self, self)), self);
    else if (power == 0.5)
        FORWARD(call, sqrt_op, self);
    else if (power == -0.5)
        FORWARD(call, rsqrt_op, self);
    else if (power == -1)
        FORWARD(call, reciprocal_op, self);
    else
        FORWARD(call, general_pow_op, self, TENSOR(tn_arg_tensor(call, 1)));
}

const tn_op pow_op = {
    SCHEMA("pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor"),
    .aliases = "pow.Tensor_Scalar pow.Scalar pow.Tensor",
    .tags = TN_OP_POINTWISE,
    .compose = pow_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_pow(tn_tensor *self, tn_tensor *exponent) {
    return CALL(pow_op, TENSOR(self), TENSOR(exponent));
}

tn_status tn_pow_(tn_tensor *self, tn_tensor *exponent) {
    return CALL_IN_PLACE(pow_op, TENSOR(self), TENSOR(exponent));
}

static void square_compose(tn_op_call *call) {
    FORWARD(call, pow_op, TENSOR(tn_arg_tensor(call, 0)), INT(2));
}

const tn_op square_op = {
    SCHEMA("square(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = square_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_square(tn_tensor *self) {
    return CALL(square_op, TENSOR(self));
}

tn_status tn_square_(tn_tensor *self) {
    return CALL_IN_PLACE(square_op, TENSOR(self));
}

static void float_power_compose(tn_op_call *call) {
    tn_dtype dtype = tn_dtype_is_complex(tn_promote_args(call, 0, 2)) ? TN_COMPLEX128 : TN_FLOAT64;
    tn_tensor *output = tn_call_output(call, 0), *exponent = tn_arg_tensor(call, 1);
    if (output && tn_tensor_dtype(output) != dtype)
        tn_call_fail(call, TN_ERROR_DTYPE, "gives %s, and cannot write that to %s", tn_dtype_name(dtype),
                     tn_dtype_name(tn_tensor_dtype(output)));
    FORWARD(call, pow_op, TENSOR(tn_to_dtype(tn_arg_tensor(call, 0), dtype)),
            TENSOR(tn_arg_is_number(call, 1) ? exponent : tn_to_dtype(exponent, dtype)));
}

const tn_op float_power_op = {
    SCHEMA("float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor"),
    .aliases = "float_power.Tensor_Scalar float_power.Scalar float_power.Tensor",
    .tags = TN_OP_POINTWISE,
    .compose = float_power_compose,
};

tn_tensor *tn_float_power(tn_tensor *self, tn_tensor *exponent) {
    return CALL(float_power_op, TENSOR(self), TENSOR(exponent));
}

tn_status tn_float_power_(tn_tensor *self, tn_tensor *exponent) {
    return CALL_IN_PLACE(float_power_op, TENSOR(self), TENSOR(exponent));
}

/* ---- Signs ---- */

static void positive_compose(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, NUMERIC))
        tn_set_result(call, 0, tn_arg_tensor(call, 0));
}

const tn_op positive_op = {
    SCHEMA("positive(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_MAY_ALIAS,
    .compose = positive_compose,
};

tn_tensor *tn_positive(tn_tensor *self) {
    return CALL(positive_op, TENSOR(self));
}

static void neg_shape(tn_op_call *call) {
    define_promoted(call, 1, NUMERIC);
}

static void neg_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, tn_neg(tn_result_grad(step, 0)));
}

const tn_op neg_op = {
    SCHEMA("neg(Tensor self) -> Tensor"), .aliases = "negative",        .tags = TN_OP_POINTWISE, .shape = neg_shape,
    .derivative = neg_derivative,         .tangent = tangent_of_linear,
};

tn_tensor *tn_neg(tn_tensor *self) {
    return CALL(neg_op, TENSOR(self));
}

tn_status tn_neg_(tn_tensor *self) {
    return CALL_IN_PLACE(neg_op, TENSOR(self));
}

static void abs_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (!check_dtype(call, dtype, NUMERIC))
        return;
    tn_define_pointwise_result(call, dtype_real(dtype), 1);
    tn_set_call_dtype(call, dtype);
}

static void abs_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, tn_mul(tn_result_grad(step, 0), tn_sgn(tn_saved_arg(step, 0))));
}

const tn_op abs_op = {
    SCHEMA("abs(Tensor self) -> Tensor"), .aliases = "absolute",     .tags = TN_OP_POINTWISE, .shape = abs_shape,
    .derivative = abs_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_abs(tn_tensor *self) {
    return CALL(abs_op, TENSOR(self));
}

tn_status tn_abs_(tn_tensor *self) {
    return CALL_IN_PLACE(abs_op, TENSOR(self));
}

static void sgn_shape(tn_op_call *call) {
    define_promoted(call, 1, ANY_DTYPE);
}

/* A complex sign turns with its argument: dz = (dy - conj(dy) * y^2) / (2 |z|), and 0 at 0. */
static void sgn_derivative(tn_backward_step *step) {
    if (!tn_dtype_is_complex(tn_saved_array(step, 0)->dtype)) {
        zero_gradient(step);
        return;
    }
    tn_tensor *z = tn_saved_arg(step, 0), *y = tn_sgn(z), *dy = tn_result_grad(step, 0);
    tn_tensor *dz = tn_div(tn_sub(dy, tn_mul(tn_conj(dy), tn_mul(y, y))), tn_mul(tn_abs(z), tn_int(2)));
    tn_set_arg_grad(step, 0, tn_where(tn_eq(z, tn_int(0)), tn_int(0), dz));
}

const tn_op sgn_op = {
    SCHEMA("sgn(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = sgn_shape,
    .derivative = sgn_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_sgn(tn_tensor *self) {
    return CALL(sgn_op, TENSOR(self));
}

tn_status tn_sgn_(tn_tensor *self) {
    return CALL_IN_PLACE(sgn_op, TENSOR(self));
}

static void sign_compose(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, ORDERED))
        FORWARD(call, sgn_op, TENSOR(tn_arg_tensor(call, 0)));
}

const tn_op sign_op = {
    SCHEMA("sign(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .compose = sign_compose,
};

tn_tensor *tn_sign(tn_tensor *self) {
    return CALL(sign_op, TENSOR(self));
}

tn_status tn_sign_(tn_tensor *self) {
    return CALL_IN_PLACE(sign_op, TENSOR(self));
}
