/* Choosing between elements. */
#include "ops/pointwise/pointwise.h"

/* ---- maximum and minimum ---- */

static void extreme_shape(tn_op_call *call) {
    define_promoted(call, 2, ORDERED);
}

/* An operand gets no gradient where it `loses`, and half of it in a tie. */
static void share_gradient(tn_backward_step *step, tn_tensor *(*loses)(tn_tensor *, tn_tensor *)) {
    tn_tensor *operands[] = {tn_saved_arg(step, 0), tn_saved_arg(step, 1)}, *grad = tn_result_grad(step, 0);
    tn_tensor *share = tn_where(tn_eq(operands[0], operands[1]), tn_mul(grad, tn_float(0.5)), grad);
    for (int arg = 0; arg < 2; arg++)
        if (tn_needs_grad(step, arg))
            tn_set_arg_grad(step, arg, tn_where(loses(operands[arg], operands[1 - arg]), tn_int(0), share));
}

static void maximum_derivative(tn_backward_step *step) {
    share_gradient(step, tn_lt);
}

static void minimum_derivative(tn_backward_step *step) {
    share_gradient(step, tn_gt);
}

const tn_op maximum_op = {
    SCHEMA("maximum(Tensor self, Tensor other) -> Tensor"),
    .aliases = "max.other",
    .tags = TN_OP_POINTWISE,
    .shape = extreme_shape,
    .derivative = maximum_derivative,
    .saves = {BOTH_OPERANDS, BOTH_OPERANDS},
};

const tn_op minimum_op = {
    SCHEMA("minimum(Tensor self, Tensor other) -> Tensor"),
    .aliases = "min.other",
    .tags = TN_OP_POINTWISE,
    .shape = extreme_shape,
    .derivative = minimum_derivative,
    .saves = {BOTH_OPERANDS, BOTH_OPERANDS},
};

tn_tensor *tn_maximum(tn_tensor *self, tn_tensor *other) {
    return CALL(maximum_op, TENSOR(self), TENSOR(other));
}

tn_tensor *tn_minimum(tn_tensor *self, tn_tensor *other) {
    return CALL(minimum_op, TENSOR(self), TENSOR(other));
}

/* ---- fmax and fmin ---- */

/* `self` has the whole gradient where it `holds` its own, or the other is NaN. */
static void award_gradient(tn_backward_step *step, tn_tensor *(*holds)(tn_tensor *, tn_tensor *)) {
    tn_tensor *self = tn_saved_arg(step, 0), *other = tn_saved_arg(step, 1), *grad = tn_result_grad(step, 0);
    tn_tensor *chosen = tn_logical_or(holds(self, other), tn_isnan(other));
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, tn_where(chosen, grad, tn_int(0)));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_where(chosen, tn_int(0), grad));
}

static void fmax_derivative(tn_backward_step *step) {
    award_gradient(step, tn_ge);
}

static void fmin_derivative(tn_backward_step *step) {
    award_gradient(step, tn_le);
}

const tn_op fmax_op = {
    SCHEMA("fmax(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = extreme_shape,
    .derivative = fmax_derivative,
    .saves = {BOTH_OPERANDS, BOTH_OPERANDS},
};

tn_tensor *tn_fmax(tn_tensor *self, tn_tensor *other) {
    return CALL(fmax_op, TENSOR(self), TENSOR(other));
}

const tn_op fmin_op = {
    SCHEMA("fmin(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = extreme_shape,
    .derivative = fmin_derivative,
    .saves = {BOTH_OPERANDS, BOTH_OPERANDS},
};

tn_tensor *tn_fmin(tn_tensor *self, tn_tensor *other) {
    return CALL(fmin_op, TENSOR(self), TENSOR(other));
}

/* ---- clamp ---- */

static void clamp_shape(tn_op_call *call) {
    if (!tn_arg_array(call, 1) && !tn_arg_array(call, 2))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "needs `min`, `max` or both");
    tn_dtype dtype = define_promoted(call, 3, ORDERED);
    for (int arg = 1; dtype && !dtype_is_inexact(dtype) && arg < 3; arg++)
        if (tn_arg_is_number(call, arg))
            check_number_fits(call, tn_arg_array(call, arg), dtype);
    if (!tn_arg_array(call, 1) || !tn_arg_array(call, 2))
        tn_skip_kernels(call);
}

static void clamp_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0), *min = tn_arg_tensor(call, 1), *max = tn_arg_tensor(call, 2);
    if (check_composable(call, !min || !max))
        FORWARD(call, *(min ? &maximum_op : &minimum_op), TENSOR(self), TENSOR(min ? min : max));
}

/* Unlike in maximum, a tie gives the whole gradient to `self`. Where the bounds cross, `max` decides. */
static void clamp_derivative(tn_backward_step *step) {
    tn_tensor *x = tn_saved_arg(step, 0), *min = tn_saved_arg(step, 1), *max = tn_saved_arg(step, 2);
    tn_tensor *grad = tn_result_grad(step, 0), *zero = tn_int(0);
    if (tn_needs_grad(step, 0)) {
        tn_tensor *inside = min && max ? tn_logical_and(tn_ge(x, min), tn_le(x, max))
                            : min      ? tn_ge(x, min)
                                       : tn_le(x, max);
        tn_set_arg_grad(step, 0, tn_where(inside, grad, zero));
    }
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1,
                        tn_where(max ? tn_logical_and(tn_lt(x, min), tn_lt(min, max)) : tn_lt(x, min), grad, zero));
    if (tn_needs_grad(step, 2))
        tn_set_arg_grad(step, 2,
                        tn_where(min ? tn_logical_or(tn_gt(x, max), tn_lt(max, min)) : tn_gt(x, max), grad, zero));
}

const tn_op clamp_op = {
    SCHEMA("clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor"),
    .aliases = "clamp clip clip.Tensor",
    .tags = TN_OP_POINTWISE,
    .shape = clamp_shape,
    .compose = clamp_compose,
    .derivative = clamp_derivative,
    .saves = {ALL_OPERANDS, ALL_OPERANDS, ALL_OPERANDS},
};

tn_tensor *tn_clamp(tn_tensor *self, tn_tensor *min, tn_tensor *max) {
    return CALL(clamp_op, TENSOR(self), TENSOR(min), TENSOR(max));
}

tn_status tn_clamp_(tn_tensor *self, tn_tensor *min, tn_tensor *max) {
    return CALL_IN_PLACE(clamp_op, TENSOR(self), TENSOR(min), TENSOR(max));
}

static void clamp_min_compose(tn_op_call *call) {
    FORWARD(call, clamp_op, TENSOR(tn_arg_tensor(call, 0)), TENSOR(tn_arg_tensor(call, 1)));
}

const tn_op clamp_min_op = {
    SCHEMA("clamp_min.Tensor(Tensor self, Tensor min) -> Tensor"),
    .aliases = "clamp_min",
    .tags = TN_OP_POINTWISE,
    .compose = clamp_min_compose,
};

tn_tensor *tn_clamp_min(tn_tensor *self, tn_tensor *min) {
    return CALL(clamp_min_op, TENSOR(self), TENSOR(min));
}

tn_status tn_clamp_min_(tn_tensor *self, tn_tensor *min) {
    return CALL_IN_PLACE(clamp_min_op, TENSOR(self), TENSOR(min));
}

static void clamp_max_compose(tn_op_call *call) {
    FORWARD(call, clamp_op, TENSOR(tn_arg_tensor(call, 0)), NONE, TENSOR(tn_arg_tensor(call, 1)));
}

const tn_op clamp_max_op = {
    SCHEMA("clamp_max.Tensor(Tensor self, Tensor max) -> Tensor"),
    .aliases = "clamp_max",
    .tags = TN_OP_POINTWISE,
    .compose = clamp_max_compose,
};

tn_tensor *tn_clamp_max(tn_tensor *self, tn_tensor *max) {
    return CALL(clamp_max_op, TENSOR(self), TENSOR(max));
}

tn_status tn_clamp_max_(tn_tensor *self, tn_tensor *max) {
    return CALL_IN_PLACE(clamp_max_op, TENSOR(self), TENSOR(max));
}

/* ---- heaviside ---- */

static void heaviside_shape(tn_op_call *call) {
    if (check_operands_alike(call))
        extreme_shape(call);
}

const tn_op heaviside_op = {
    SCHEMA("heaviside(Tensor self, Tensor values) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = heaviside_shape,
};

tn_tensor *tn_heaviside(tn_tensor *self, tn_tensor *values) {
    return CALL(heaviside_op, TENSOR(self), TENSOR(values));
}

tn_status tn_heaviside_(tn_tensor *self, tn_tensor *values) {
    return CALL_IN_PLACE(heaviside_op, TENSOR(self), TENSOR(values));
}

/* ---- where ---- */

static void where_shape(tn_op_call *call) {
    tn_dtype condition = tn_arg_array(call, 0)->dtype;
    if (condition != TN_BOOL)
        tn_call_fail(call, TN_ERROR_DTYPE, "`condition` must be bool, but is %s", tn_dtype_name(condition));
    tn_define_pointwise_result(call, tn_promote_args(call, 1, 2), 3);
}

static void where_derivative(tn_backward_step *step) {
    tn_value condition = TENSOR(tn_saved_arg(step, 0)), grad = TENSOR(tn_result_grad(step, 0));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, CALL(where_op, condition, grad, INT(0)));
    if (tn_needs_grad(step, 2))
        tn_set_arg_grad(step, 2, CALL(where_op, condition, INT(0), grad));
}

const tn_op where_op = {
    SCHEMA("where.self(Tensor condition, Tensor self, Tensor other) -> Tensor"),
    .aliases = "where.ScalarSelf where.ScalarOther where.Scalar",
    .tags = TN_OP_POINTWISE,
    .shape = where_shape,
    .derivative = where_derivative,
    .saves = {0, TN_SAVE_ARG(0), TN_SAVE_ARG(0)},
};

tn_tensor *tn_where(tn_tensor *condition, tn_tensor *self, tn_tensor *other) {
    return CALL(where_op, TENSOR(condition), TENSOR(self), TENSOR(other));
}
