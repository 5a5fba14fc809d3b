/* Arithmetic on three operands in one pass. */
#include "ops/pointwise/pointwise.h"

/* ---- addcmul and addcdiv ---- */

static void define_scaled_term(tn_op_call *call, enum dtype_set allowed) {
    if (tn_dtype_is_complex(tn_promote_args(call, 0, 3)))
        define_promoted(call, 3, allowed);
    else
        define_with_real_scalars(call, 3, allowed);
}

static tn_tensor *times_value(tn_backward_step *step, tn_tensor *factor) {
    return tn_saved_float(step, 3) == 1 ? factor : tn_mul(factor, tn_saved_arg(step, 3));
}

static void addcmul_shape(tn_op_call *call) {
    define_scaled_term(call, NUMERIC);
}

static void addcmul_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, grad);
    for (int arg = 1; arg < 3; arg++)
        if (tn_needs_grad(step, arg))
            tn_set_arg_grad(step, arg, tn_mul(grad, tn_conj(times_value(step, tn_saved_arg(step, 3 - arg)))));
}

const tn_op addcmul_op = {
    SCHEMA("addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = addcmul_shape,
    .derivative = addcmul_derivative,
    .saves = {0, TN_SAVE_ARG(2), TN_SAVE_ARG(1)},
    AUTOCAST(KEEP, WIDEST),
};

tn_tensor *tn_addcmul(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2) {
    return CALL(addcmul_op, TENSOR(self), TENSOR(tensor1), TENSOR(tensor2));
}

tn_status tn_addcmul_(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2) {
    return CALL_IN_PLACE(addcmul_op, TENSOR(self), TENSOR(tensor1), TENSOR(tensor2));
}

tn_tensor *tn_addcmul_with(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2, tn_tensor *value) {
    return CALL(addcmul_op, TENSOR(self), TENSOR(tensor1), TENSOR(tensor2), TENSOR(value));
}

tn_status tn_addcmul_with_(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2, tn_tensor *value) {
    return CALL_IN_PLACE(addcmul_op, TENSOR(self), TENSOR(tensor1), TENSOR(tensor2), TENSOR(value));
}

static void addcdiv_shape(tn_op_call *call) {
    if (check_dtype(call, tn_promote_args(call, 1, 2), INEXACT))
        define_scaled_term(call, INEXACT);
}

/* With y = x + v * a / b: da = dy * v / b, and db = -dy * v * a / b^2. They round as PyTorch's do. */
static void addcdiv_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, grad);
    if (tn_needs_grad(step, 1)) {
        tn_tensor *value = tn_to_dtype(tn_saved_arg(step, 3), tn_tensor_dtype(grad));
        tn_set_arg_grad(step, 1, tn_mul(grad, tn_conj(tn_div(value, tn_saved_arg(step, 2)))));
    }
    if (tn_needs_grad(step, 2)) {
        tn_tensor *slope = tn_div(times_value(step, tn_saved_arg(step, 1)), tn_square(tn_saved_arg(step, 2)));
        tn_set_arg_grad(step, 2, tn_neg(tn_mul(grad, tn_conj(slope))));
    }
}

const tn_op addcdiv_op = {
    SCHEMA("addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = addcdiv_shape,
    .derivative = addcdiv_derivative,
    .saves = {0, TN_SAVE_ARG(2), TN_SAVE_ARG(1) | TN_SAVE_ARG(2)},
    AUTOCAST(KEEP, WIDEST),
};

tn_tensor *tn_addcdiv(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2) {
    return CALL(addcdiv_op, TENSOR(self), TENSOR(tensor1), TENSOR(tensor2));
}

tn_status tn_addcdiv_(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2) {
    return CALL_IN_PLACE(addcdiv_op, TENSOR(self), TENSOR(tensor1), TENSOR(tensor2));
}

tn_tensor *tn_addcdiv_with(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2, tn_tensor *value) {
    return CALL(addcdiv_op, TENSOR(self), TENSOR(tensor1), TENSOR(tensor2), TENSOR(value));
}

tn_status tn_addcdiv_with_(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2, tn_tensor *value) {
    return CALL_IN_PLACE(addcdiv_op, TENSOR(self), TENSOR(tensor1), TENSOR(tensor2), TENSOR(value));
}

/* ---- lerp ---- */

static void lerp_shape(tn_op_call *call) {
    if (check_operands_alike(call) && check_dtype(call, tn_promote_args(call, 0, 2), INEXACT))
        define_promoted(call, 3, INEXACT);
}

/* A bool cannot be subtracted. */
static tn_tensor *saved_term(tn_backward_step *step, int arg) {
    return tn_saved_array(step, arg)->dtype == TN_BOOL ? saved_wide(step, arg) : tn_saved_arg(step, arg);
}

static void lerp_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, tn_mul(grad, tn_conj(tn_sub(tn_float(1), saved_term(step, 2)))));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_mul(grad, tn_conj(tn_saved_arg(step, 2))));
    if (tn_needs_grad(step, 2))
        tn_set_arg_grad(step, 2, tn_mul(grad, tn_conj(tn_sub(saved_term(step, 1), saved_term(step, 0)))));
}

const tn_op lerp_op = {
    SCHEMA("lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor"),
    .aliases = "lerp.Scalar",
    .tags = TN_OP_POINTWISE,
    .shape = lerp_shape,
    .derivative = lerp_derivative,
    .saves = {TN_SAVE_ARG(2), TN_SAVE_ARG(2), BOTH_OPERANDS},
};

tn_tensor *tn_lerp(tn_tensor *self, tn_tensor *end, tn_tensor *weight) {
    return CALL(lerp_op, TENSOR(self), TENSOR(end), TENSOR(weight));
}

tn_status tn_lerp_(tn_tensor *self, tn_tensor *end, tn_tensor *weight) {
    return CALL_IN_PLACE(lerp_op, TENSOR(self), TENSOR(end), TENSOR(weight));
}
