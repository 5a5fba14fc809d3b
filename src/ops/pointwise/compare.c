/* Comparing elements, and whole tensors. */
#include "ops/pointwise/pointwise.h"

/* ---- Comparisons ---- */

static void define_comparison(tn_op_call *call, enum dtype_set allowed) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    if (!check_dtype(call, dtype, allowed))
        return;
    define_truth(call, 2, dtype);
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

tn_status tn_eq_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(eq_op, TENSOR(self), TENSOR(other));
}

const tn_op ne_op = {
    SCHEMA("ne.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "ne.Scalar not_equal.Tensor not_equal.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = equality_shape,
};

tn_tensor *tn_ne(tn_tensor *self, tn_tensor *other) {
    return CALL(ne_op, TENSOR(self), TENSOR(other));
}

tn_status tn_ne_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(ne_op, TENSOR(self), TENSOR(other));
}

const tn_op lt_op = {
    SCHEMA("lt.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "lt.Scalar less.Tensor less.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = ordering_shape,
};

tn_tensor *tn_lt(tn_tensor *self, tn_tensor *other) {
    return CALL(lt_op, TENSOR(self), TENSOR(other));
}

tn_status tn_lt_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(lt_op, TENSOR(self), TENSOR(other));
}

const tn_op le_op = {
    SCHEMA("le.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "le.Scalar less_equal.Tensor less_equal.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = ordering_shape,
};

tn_tensor *tn_le(tn_tensor *self, tn_tensor *other) {
    return CALL(le_op, TENSOR(self), TENSOR(other));
}

tn_status tn_le_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(le_op, TENSOR(self), TENSOR(other));
}

const tn_op gt_op = {
    SCHEMA("gt.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "gt.Scalar greater.Tensor greater.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = ordering_shape,
};

tn_tensor *tn_gt(tn_tensor *self, tn_tensor *other) {
    return CALL(gt_op, TENSOR(self), TENSOR(other));
}

tn_status tn_gt_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(gt_op, TENSOR(self), TENSOR(other));
}

const tn_op ge_op = {
    SCHEMA("ge.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "ge.Scalar greater_equal.Tensor greater_equal.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = ordering_shape,
};

tn_tensor *tn_ge(tn_tensor *self, tn_tensor *other) {
    return CALL(ge_op, TENSOR(self), TENSOR(other));
}

tn_status tn_ge_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(ge_op, TENSOR(self), TENSOR(other));
}

/* ---- Closeness ---- */

static void within_tolerance_shape(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    define_truth(call, 2, dtype_is_inexact(dtype) ? dtype : TN_FLOAT64);
}

const tn_op within_tolerance_op = {
    SCHEMA("_isclose(Tensor self, Tensor other, Scalar rtol, Scalar atol) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = within_tolerance_shape,
};

#define TOLERANCES "float rtol=1e-05, float atol=1e-08, bool equal_nan=False"

static tn_tensor *closeness(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0), *other = tn_arg_tensor(call, 1);
    double rtol = tn_arg_float(call, 2), atol = tn_arg_float(call, 3);
    if (!(rtol >= 0 && atol >= 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`rtol` and `atol` cannot be negative, but are %g and %g", rtol, atol);
    if (!check_operands_alike(call))
        return NULL;
    tn_tensor *close = CALL(within_tolerance_op, TENSOR(self), TENSOR(other), FLOAT(rtol), FLOAT(atol));
    return tn_arg_int(call, 4) ? tn_logical_or(close, tn_logical_and(tn_isnan(self), tn_isnan(other))) : close;
}

static void isclose_compose(tn_op_call *call) {
    tn_set_result(call, 0, closeness(call));
}

const tn_op isclose_op = {
    SCHEMA("isclose(Tensor self, Tensor other, " TOLERANCES ") -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .compose = isclose_compose,
};

tn_tensor *tn_isclose(tn_tensor *self, tn_tensor *other) {
    return CALL(isclose_op, TENSOR(self), TENSOR(other));
}

tn_tensor *tn_isclose_with(tn_tensor *self, tn_tensor *other, double rtol, double atol, bool equal_nan) {
    return CALL(isclose_op, TENSOR(self), TENSOR(other), FLOAT(rtol), FLOAT(atol), BOOL(equal_nan));
}

/* ---- One answer for a whole tensor ---- */

static bool all_hold(tn_tensor *truths) {
    return tn_item_int(tn_all(truths)) == 1;
}

static void allclose_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_bool(all_hold(closeness(call))));
}

const tn_op allclose_op = {
    SCHEMA("allclose(Tensor self, Tensor other, " TOLERANCES ") -> bool"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = allclose_compose,
};

bool tn_allclose(tn_tensor *self, tn_tensor *other) {
    return call_for_bool(&allclose_op, TN_ARGS(TENSOR(self), TENSOR(other)));
}

bool tn_allclose_with(tn_tensor *self, tn_tensor *other, double rtol, double atol, bool equal_nan) {
    return call_for_bool(&allclose_op, TN_ARGS(TENSOR(self), TENSOR(other), FLOAT(rtol), FLOAT(atol), BOOL(equal_nan)));
}

static void equal_compose(tn_op_call *call) {
    bool alike = array_same_shape(tn_arg_array(call, 0), tn_arg_array(call, 1));
    tn_set_result(call, 0, tn_bool(alike && all_hold(tn_eq(tn_arg_tensor(call, 0), tn_arg_tensor(call, 1)))));
}

const tn_op equal_op = {
    SCHEMA("equal(Tensor self, Tensor other) -> bool"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = equal_compose,
};

bool tn_equal(tn_tensor *self, tn_tensor *other) {
    return call_for_bool(&equal_op, TN_ARGS(TENSOR(self), TENSOR(other)));
}

static void is_nonzero_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->numel != 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "needs one element, but the shape is %s", array_shape_text(self).text);
    tn_complex128 value = tn_item_complex(tn_arg_tensor(call, 0));
    tn_set_result(call, 0, tn_bool(value.real != 0 || value.imag != 0));
}

const tn_op is_nonzero_op = {
    SCHEMA("is_nonzero(Tensor self) -> bool"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = is_nonzero_compose,
};

bool tn_is_nonzero(tn_tensor *self) {
    return call_for_bool(&is_nonzero_op, TN_ARGS(TENSOR(self)));
}
