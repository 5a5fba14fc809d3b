/* Comparing elements, and choosing between them. */
#include "ops/ops.h"

/* ---- Comparisons ---- */

static void define_comparison(tn_op_call *call, enum dtype_set allowed) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    if (!check_dtype(call, dtype, allowed))
        return;
    tn_define_pointwise_result(call, TN_BOOL, 2);
    tn_set_call_dtype(call, dtype);
    /* Kernels compute these dtypes in a wider type, where a float16 0.1 would not equal the number 0.1. */
    bool widened = dtype == TN_FLOAT16 || dtype == TN_BFLOAT16 || dtype == TN_COMPLEX64;
    if (widened && !(tn_arg_is_number(call, 0) && tn_arg_is_number(call, 1)))
        for (int arg = 0; arg < 2; arg++)
            if (tn_arg_array(call, arg)->dtype != dtype)
                tn_require_arg(call, arg, dtype, TN_PRESERVE_FORMAT);
}

static void equality_shape(tn_op_call *call) {
    define_comparison(call, ANY_DTYPE);
}

static void ordering_shape(tn_op_call *call) {
    define_comparison(call, ORDERED);
}

const tn_op eq_op = {
    SCHEMA("eq.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "eq.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = equality_shape,
};

tn_tensor *tn_eq(tn_tensor *self, tn_tensor *other) {
    return CALL(eq_op, TENSOR(self), TENSOR(other));
}

const tn_op ne_op = {
    SCHEMA("ne.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "ne.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = equality_shape,
};

tn_tensor *tn_ne(tn_tensor *self, tn_tensor *other) {
    return CALL(ne_op, TENSOR(self), TENSOR(other));
}

const tn_op lt_op = {
    SCHEMA("lt.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "lt.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = ordering_shape,
};

tn_tensor *tn_lt(tn_tensor *self, tn_tensor *other) {
    return CALL(lt_op, TENSOR(self), TENSOR(other));
}

const tn_op le_op = {
    SCHEMA("le.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "le.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = ordering_shape,
};

tn_tensor *tn_le(tn_tensor *self, tn_tensor *other) {
    return CALL(le_op, TENSOR(self), TENSOR(other));
}

const tn_op gt_op = {
    SCHEMA("gt.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "gt.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = ordering_shape,
};

tn_tensor *tn_gt(tn_tensor *self, tn_tensor *other) {
    return CALL(gt_op, TENSOR(self), TENSOR(other));
}

const tn_op ge_op = {
    SCHEMA("ge.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "ge.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = ordering_shape,
};

tn_tensor *tn_ge(tn_tensor *self, tn_tensor *other) {
    return CALL(ge_op, TENSOR(self), TENSOR(other));
}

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

#define BOTH_OPERANDS (TN_SAVE_ARG(0) | TN_SAVE_ARG(1))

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

/* ---- clamp ---- */

static void clamp_shape(tn_op_call *call) {
    if (!tn_arg_array(call, 1) && !tn_arg_array(call, 2))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "needs `min`, `max` or both");
    tn_dtype dtype = define_promoted(call, 3, ORDERED);
    for (int arg = 1; dtype && !dtype_is_inexact(dtype) && arg < 3; arg++)
        if (tn_arg_is_number(call, arg))
            check_number_fits(call, tn_arg_array(call, arg), dtype);
    tn_skip_kernels(call);
}

static void clamp_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0), *min = tn_arg_tensor(call, 1), *max = tn_arg_tensor(call, 2);
    if (min && max) {
        tn_tensor *promoted = tn_arg_is_number(call, 0) ? self : tn_to_dtype(self, tn_promote_args(call, 0, 3));
        FORWARD(call, minimum_op, TENSOR(tn_maximum(promoted, min)), TENSOR(max));
    } else if (min) {
        FORWARD(call, maximum_op, TENSOR(self), TENSOR(min));
    } else {
        FORWARD(call, minimum_op, TENSOR(self), TENSOR(max));
    }
}

/* Unlike in maximum, a tie gives the whole gradient to `self`. Where the bounds cross, `max` decides. For bools, mul
   is "and" and add is "or". */
static void clamp_derivative(tn_backward_step *step) {
    tn_tensor *x = tn_saved_arg(step, 0), *min = tn_saved_arg(step, 1), *max = tn_saved_arg(step, 2);
    tn_tensor *grad = tn_result_grad(step, 0), *zero = tn_int(0);
    if (tn_needs_grad(step, 0)) {
        tn_tensor *inside = min && max ? tn_mul(tn_ge(x, min), tn_le(x, max)) : min ? tn_ge(x, min) : tn_le(x, max);
        tn_set_arg_grad(step, 0, tn_where(inside, grad, zero));
    }
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_where(max ? tn_mul(tn_lt(x, min), tn_lt(min, max)) : tn_lt(x, min), grad, zero));
    if (tn_needs_grad(step, 2))
        tn_set_arg_grad(step, 2, tn_where(min ? tn_add(tn_gt(x, max), tn_lt(max, min)) : tn_gt(x, max), grad, zero));
}

#define ALL_OPERANDS (BOTH_OPERANDS | TN_SAVE_ARG(2))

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
