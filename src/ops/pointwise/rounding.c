/* Rounding to whole numbers, and the divisions that do so. */
#include "ops/pointwise/pointwise.h"

static void rounding_shape(tn_op_call *call) {
    if (!dtype_is_inexact(define_promoted(call, 1, SIGNED_ORDERED)))
        tn_skip_kernels(call);
}

/* Integers are whole already. */
static void rounding_compose(tn_op_call *call) {
    if (check_composable(call, !dtype_is_inexact(tn_arg_array(call, 0)->dtype)))
        tn_set_result(call, 0, tn_clone(tn_arg_tensor(call, 0)));
}

const tn_op floor_op = {
    SCHEMA("floor(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = rounding_shape,
    .compose = rounding_compose,
    .derivative = zero_gradient,
};

tn_tensor *tn_floor(tn_tensor *self) {
    return CALL(floor_op, TENSOR(self));
}

tn_status tn_floor_(tn_tensor *self) {
    return CALL_IN_PLACE(floor_op, TENSOR(self));
}

const tn_op ceil_op = {
    SCHEMA("ceil(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,     .shape = rounding_shape,
    .compose = rounding_compose,           .derivative = zero_gradient,
};

tn_tensor *tn_ceil(tn_tensor *self) {
    return CALL(ceil_op, TENSOR(self));
}

tn_status tn_ceil_(tn_tensor *self) {
    return CALL_IN_PLACE(ceil_op, TENSOR(self));
}

const tn_op trunc_op = {
    SCHEMA("trunc(Tensor self) -> Tensor"),
    .aliases = "fix",
    .tags = TN_OP_POINTWISE,
    .shape = rounding_shape,
    .compose = rounding_compose,
    .derivative = zero_gradient,
};

tn_tensor *tn_trunc(tn_tensor *self) {
    return CALL(trunc_op, TENSOR(self));
}

tn_status tn_trunc_(tn_tensor *self) {
    return CALL_IN_PLACE(trunc_op, TENSOR(self));
}

const tn_op round_op = {
    SCHEMA("round(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = rounding_shape,
    .compose = rounding_compose,
    .derivative = zero_gradient,
};

tn_tensor *tn_round(tn_tensor *self) {
    return CALL(round_op, TENSOR(self));
}

tn_status tn_round_(tn_tensor *self) {
    return CALL_IN_PLACE(round_op, TENSOR(self));
}

/* A positive power of ten is exact, where its reciprocal is not. */
static void round_decimals_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    int64_t decimals = tn_arg_int(call, 1);
    if (!check_dtype(call, dtype, decimals == 0 ? SIGNED_ORDERED : REALS))
        return;
    if (decimals == 0) {
        FORWARD(call, round_op, TENSOR(tn_arg_tensor(call, 0)));
        return;
    }
    tn_tensor *x = widened(tn_arg_tensor(call, 0)), *scale = tn_float(pow(10, fabs((double)decimals)));
    tn_tensor *rounded =
        decimals > 0 ? tn_div(tn_round(tn_mul(x, scale)), scale) : tn_mul(tn_round(tn_div(x, scale)), scale);
    set_narrowed(call, rounded);
}

const tn_op round_decimals_op = {
    SCHEMA("round.decimals(Tensor self, *, int decimals=0) -> Tensor"),
    .aliases = "special_round",
    .tags = TN_OP_POINTWISE,
    .compose = round_decimals_compose,
    .derivative = zero_gradient,
};

tn_tensor *tn_round_decimals(tn_tensor *self, int64_t decimals) {
    return CALL(round_decimals_op, TENSOR(self), INT(decimals));
}

tn_status tn_round_decimals_(tn_tensor *self, int64_t decimals) {
    return CALL_IN_PLACE(round_decimals_op, TENSOR(self), INT(decimals));
}

static void frac_shape(tn_op_call *call) {
    define_promoted(call, 1, REALS);
}

const tn_op frac_op = {
    SCHEMA("frac(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = frac_shape,
    .derivative = pass_gradient,
};

tn_tensor *tn_frac(tn_tensor *self) {
    return CALL(frac_op, TENSOR(self));
}

tn_status tn_frac_(tn_tensor *self) {
    return CALL_IN_PLACE(frac_op, TENSOR(self));
}

/* ---- Quotients rounded down ---- */

static void whole_division_shape(tn_op_call *call) {
    define_promoted(call, 2, SIGNED_ORDERED);
}

const tn_op floor_divide_op = {
    SCHEMA("floor_divide(Tensor self, Tensor other) -> Tensor"),
    .aliases = "floor_divide.Scalar floor_divide.Tensor",
    .tags = TN_OP_POINTWISE,
    .shape = whole_division_shape,
    .derivative = zero_gradients,
};

tn_tensor *tn_floor_divide(tn_tensor *self, tn_tensor *other) {
    return CALL(floor_divide_op, TENSOR(self), TENSOR(other));
}

tn_status tn_floor_divide_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(floor_divide_op, TENSOR(self), TENSOR(other));
}

/* For a - b * q, where q is the quotient that `divide` gives. */
static void leftover_derivative(tn_backward_step *step, const tn_op *divide) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, grad);
    if (!tn_needs_grad(step, 1))
        return;
    tn_tensor *quotient = CALL(*divide, TENSOR(tn_saved_arg(step, 0)), TENSOR(tn_saved_arg(step, 1)));
    tn_set_arg_grad(step, 1, tn_neg(tn_mul(grad, quotient)));
}

static void remainder_derivative(tn_backward_step *step) {
    leftover_derivative(step, &floor_divide_op);
}

const tn_op remainder_op = {
    SCHEMA("remainder.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "remainder.Scalar remainder.Scalar_Tensor",
    .tags = TN_OP_POINTWISE,
    .shape = whole_division_shape,
    .derivative = remainder_derivative,
    .saves = {0, BOTH_OPERANDS},
};

tn_tensor *tn_remainder(tn_tensor *self, tn_tensor *other) {
    return CALL(remainder_op, TENSOR(self), TENSOR(other));
}

tn_status tn_remainder_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(remainder_op, TENSOR(self), TENSOR(other));
}

/* ---- Quotients rounded toward zero ---- */

const tn_op trunc_divide_op = {
    SCHEMA("_trunc_divide(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = whole_division_shape,
    .derivative = zero_gradients,
};

static void fmod_derivative(tn_backward_step *step) {
    leftover_derivative(step, &trunc_divide_op);
}

const tn_op fmod_op = {
    SCHEMA("fmod.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "fmod.Scalar",
    .tags = TN_OP_POINTWISE,
    .shape = whole_division_shape,
    .derivative = fmod_derivative,
    .saves = {0, BOTH_OPERANDS},
};

tn_tensor *tn_fmod(tn_tensor *self, tn_tensor *other) {
    return CALL(fmod_op, TENSOR(self), TENSOR(other));
}

tn_status tn_fmod_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(fmod_op, TENSOR(self), TENSOR(other));
}

/* ---- Either, by name ---- */

static const char *const rounding_modes[] = {[TN_ROUNDING_TRUNC] = "trunc", [TN_ROUNDING_FLOOR] = "floor", NULL};

/* PyTorch rounds the quotient of two 16-bit tensors before it truncates that. */
static bool rounds_twice(const tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    return compute_dtype(dtype) != dtype && tn_arg_array(call, 1)->numel != 1;
}

static void div_mode_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0), *other = tn_arg_tensor(call, 1);
    if (arg_is_none(call, 2)) {
        FORWARD(call, div_op, TENSOR(self), TENSOR(other));
        return;
    }
    if (!check_dtype(call, tn_promote_args(call, 0, 2), SIGNED_ORDERED))
        return;
    if (arg_choice(call, 2, rounding_modes) == TN_ROUNDING_FLOOR)
        FORWARD(call, floor_divide_op, TENSOR(self), TENSOR(other));
    else if (rounds_twice(call))
        FORWARD(call, trunc_op, TENSOR(tn_div(self, other)));
    else
        FORWARD(call, trunc_divide_op, TENSOR(self), TENSOR(other));
}

const tn_op div_mode_op = {
    SCHEMA("div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor"),
    .aliases = "div.Scalar_mode divide.Tensor_mode divide.Scalar_mode",
    .tags = TN_OP_POINTWISE,
    .compose = div_mode_compose,
};

static tn_value rounding_value(tn_rounding_mode mode) {
    return choice_value(&div_mode_op, "tn_rounding_mode", (int)mode, rounding_modes);
}

tn_tensor *tn_div_with(tn_tensor *self, tn_tensor *other, tn_rounding_mode mode) {
    return CALL(div_mode_op, TENSOR(self), TENSOR(other), rounding_value(mode));
}

tn_status tn_div_with_(tn_tensor *self, tn_tensor *other, tn_rounding_mode mode) {
    return CALL_IN_PLACE(div_mode_op, TENSOR(self), TENSOR(other), rounding_value(mode));
}
