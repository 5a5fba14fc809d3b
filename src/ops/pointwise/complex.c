/* Making complex numbers, and their conjugates and angles. */
#include "ops/pointwise/pointwise.h"

/* ---- Conjugates ---- */

static void complex_conj_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (!tn_dtype_is_complex(dtype))
        tn_call_fail(call, TN_ERROR_DTYPE, "cannot take %s, only complex dtypes", tn_dtype_name(dtype));
    tn_define_pointwise_result(call, dtype, 1);
}

static void conj_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, tn_conj(tn_result_grad(step, 0)));
}

const tn_op complex_conj_op = {
    SCHEMA("_conj_physical(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = complex_conj_shape,
    .derivative = conj_derivative,
};

static void conj_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_conj(tn_arg_tensor(call, 0)));
}

const tn_op conj_op = {
    SCHEMA("conj(Tensor self) -> Tensor"),
    .aliases = "conj_physical _conj",
    .tags = TN_OP_POINTWISE | TN_OP_MAY_ALIAS,
    .compose = conj_compose,
};

/* Every derivative calls this, so a real tensor takes no dispatch. */
tn_tensor *tn_conj(tn_tensor *self) {
    const tn_array *array = array_of(self, "conj");
    if (!array)
        return NULL;
    return tn_dtype_is_complex(array->dtype) ? CALL(complex_conj_op, TENSOR(self)) : tn_ref(self);
}

tn_tensor *tn_conj_physical(tn_tensor *self) {
    return CALL(conj_op, TENSOR(self));
}

tn_status tn_conj_physical_(tn_tensor *self) {
    return CALL_IN_PLACE(conj_op, TENSOR(self));
}

/* No tensor has a pending conjugation or negation, as one of PyTorch's may. */
static void resolve_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_arg_tensor(call, 0));
}

const tn_op resolve_conj_op = {
    SCHEMA("resolve_conj(Tensor self) -> Tensor"),
    .aliases = "resolve_neg",
    .tags = TN_OP_POINTWISE | TN_OP_MAY_ALIAS,
    .compose = resolve_compose,
};

/* ---- From two reals ---- */

static void from_reals_shape(tn_op_call *call) {
    tn_dtype part = tn_promote_args(call, 0, 2);
    if (!check_operands_alike(call))
        return;
    if (part != TN_FLOAT32 && part != TN_FLOAT64)
        tn_call_fail(call, TN_ERROR_DTYPE, "cannot take %s, only float32 and float64", tn_dtype_name(part));
    tn_define_pointwise_result(call, part == TN_FLOAT32 ? TN_COMPLEX64 : TN_COMPLEX128, 2);
}

static void complex_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, tn_real(grad));
    tn_set_arg_grad(step, 1, tn_imag(grad));
}

const tn_op complex_op = {
    SCHEMA("complex(Tensor real, Tensor imag) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = from_reals_shape,
    .derivative = complex_derivative,
};

tn_tensor *tn_complex(tn_tensor *real, tn_tensor *imag) {
    return CALL(complex_op, TENSOR(real), TENSOR(imag));
}

/* Turned back by the angle, the gradient has its part along the radius as real, and its part across as imaginary. */
static void polar_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_tensor *angle = tn_to_dtype(tn_saved_arg(step, 1), dtype_real(tn_tensor_dtype(grad)));
    tn_tensor *along = tn_mul(grad, tn_polar(tn_int(1), tn_neg(angle)));
    tn_set_arg_grad(step, 0, tn_real(along));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_mul(tn_imag(along), tn_saved_arg(step, 0)));
}

const tn_op polar_op = {
    SCHEMA("polar(Tensor abs, Tensor angle) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = from_reals_shape,
    .derivative = polar_derivative,
    .saves = {TN_SAVE_ARG(1), BOTH_OPERANDS},
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_polar(tn_tensor *abs, tn_tensor *angle) {
    return CALL(polar_op, TENSOR(abs), TENSOR(angle));
}

/* ---- Back to reals ---- */

static void angle_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    dtype = dtype_is_inexact(dtype) ? dtype : TN_FLOAT32;
    tn_define_pointwise_result(call, dtype_real(dtype), 1);
    tn_set_call_dtype(call, dtype);
}

/* dz = dy * i / conj(z), and 0 at 0. */
static void angle_derivative(tn_backward_step *step) {
    if (!tn_dtype_is_complex(tn_saved_array(step, 0)->dtype)) {
        zero_gradient(step);
        return;
    }
    tn_tensor *z = tn_saved_arg(step, 0), *origin = tn_eq(z, tn_int(0));
    tn_tensor *turn = tn_mul(tn_result_grad(step, 0), tn_complex_number(0, 1));
    tn_set_arg_grad(step, 0, tn_where(origin, tn_int(0), tn_div(turn, tn_conj(tn_where(origin, tn_int(1), z)))));
}

const tn_op angle_op = {
    SCHEMA("angle(Tensor self) -> Tensor"), .tags = TN_OP_POINTWISE,   .shape = angle_shape,
    .derivative = angle_derivative,         .saves = {TN_SAVE_ARG(0)},
};

tn_tensor *tn_angle(tn_tensor *self) {
    return CALL(angle_op, TENSOR(self));
}

static void isreal_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    define_truth(call, 1, dtype);
    if (!tn_dtype_is_complex(dtype))
        tn_skip_kernels(call);
}

static void isreal_compose(tn_op_call *call) {
    if (check_composable(call, !tn_dtype_is_complex(tn_arg_array(call, 0)->dtype)))
        tn_set_result(call, 0, CALL(ones_like_op, TENSOR(tn_arg_tensor(call, 0)), INT(TN_BOOL)));
}

const tn_op isreal_op = {
    SCHEMA("isreal(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = isreal_shape,
    .compose = isreal_compose,
};

tn_tensor *tn_isreal(tn_tensor *self) {
    return CALL(isreal_op, TENSOR(self));
}
