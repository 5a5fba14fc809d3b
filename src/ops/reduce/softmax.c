/* Softmax and its logarithm. */
#include "ops/ops.h"

/* The first `tensors` arguments have one shape and dtype, and the dimension follows them. */
static void define_rows(tn_op_call *call, int tensors) {
    const tn_array *first = tn_arg_array(call, 0);
    tn_dims shape = tn_array_shape(first);
    if (!check_dtype(call, first->dtype, REALS) || tn_arg_dim(call, tensors, first->ndim) < 0)
        return;
    for (int arg = 0; arg < tensors && check_same_dtype(call, 0, arg) && check_shape(call, arg, "an output", shape);
         arg++)
        tn_require_arg(call, arg, first->dtype, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, first->dtype, shape, TN_CONTIGUOUS_FORMAT);
}

static void forward_shape(tn_op_call *call) {
    if (tn_arg_int(call, 2))
        tn_call_fail(call, TN_ERROR_UNSUPPORTED, "`half_to_float` must be false; give softmax.int a dtype instead");
    define_rows(call, 1);
}

static void backward_shape(tn_op_call *call) {
    define_rows(call, 2);
}

static void through_output(tn_backward_step *step, const tn_op *backward) {
    tn_set_arg_grad(step, 0,
                    CALL(*backward, TENSOR(tn_result_grad(step, 0)), TENSOR(tn_saved_result(step, 0)),
                         INT(tn_saved_int(step, 1)), INT(tn_saved_array(step, 0)->dtype)));
}

static void convert_and_call(tn_op_call *call, const tn_op *primitive) {
    tn_tensor *input = tn_to_dtype(tn_arg_tensor(call, 0), (tn_dtype)tn_arg_int(call, 2));
    FORWARD(call, *primitive, TENSOR(input), tn_arg_value(call, 1), BOOL(false));
}

/* ---- softmax ---- */

/* With y = softmax(x): dx = y * (dy - sum(dy * y)). */
static void softmax_backward_compose(tn_op_call *call) {
    tn_tensor *dy = tn_arg_tensor(call, 0), *y = tn_arg_tensor(call, 1);
    tn_set_result(call, 0, tn_mul(y, tn_sub(dy, tn_sum_dim(tn_mul(dy, y), TN_DIMS(tn_arg_int(call, 2)), true))));
}

const tn_op softmax_backward_op = {
    SCHEMA("_softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType input_dtype) -> Tensor"),
    .shape = backward_shape,
    .compose = softmax_backward_compose,
    .batch = batch_along_dim,
};

static void softmax_derivative(tn_backward_step *step) {
    through_output(step, &softmax_backward_op);
}

const tn_op softmax_forward_op = {
    SCHEMA("_softmax(Tensor self, int dim, bool half_to_float) -> Tensor"),
    .shape = forward_shape,
    .derivative = softmax_derivative,
    .saves = {TN_SAVE_RESULT(0)},
    .batch = batch_along_dim,
};

static void softmax_compose(tn_op_call *call) {
    convert_and_call(call, &softmax_forward_op);
}

const tn_op softmax_op = {
    SCHEMA("softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor"),
    .aliases = "special_softmax",
    .compose = softmax_compose,
    AUTOCAST(KEEP, FLOAT32_RESULT),
};

tn_tensor *tn_softmax(tn_tensor *input, int64_t dim) {
    return CALL(softmax_op, TENSOR(input), INT(dim));
}

/* ---- log_softmax ---- */

/* With y = log_softmax(x): dx = dy - exp(y) * sum(dy). */
static void log_softmax_backward_compose(tn_op_call *call) {
    tn_tensor *dy = tn_arg_tensor(call, 0), *y = tn_arg_tensor(call, 1);
    tn_set_result(call, 0, tn_sub(dy, tn_mul(tn_exp(y), tn_sum_dim(dy, TN_DIMS(tn_arg_int(call, 2)), true))));
}

const tn_op log_softmax_backward_op = {
    SCHEMA("_log_softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType input_dtype) -> Tensor"),
    .shape = backward_shape,
    .compose = log_softmax_backward_compose,
    .batch = batch_along_dim,
};

static void log_softmax_derivative(tn_backward_step *step) {
    through_output(step, &log_softmax_backward_op);
}

const tn_op log_softmax_forward_op = {
    SCHEMA("_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor"),
    .shape = forward_shape,
    .derivative = log_softmax_derivative,
    .saves = {TN_SAVE_RESULT(0)},
    .batch = batch_along_dim,
};

static void log_softmax_compose(tn_op_call *call) {
    convert_and_call(call, &log_softmax_forward_op);
}

const tn_op log_softmax_op = {
    SCHEMA("log_softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor"),
    .aliases = "special_log_softmax",
    .compose = log_softmax_compose,
    AUTOCAST(KEEP, FLOAT32_RESULT),
};

tn_tensor *tn_log_softmax(tn_tensor *input, int64_t dim) {
    return CALL(log_softmax_op, TENSOR(input), INT(dim));
}

/* A slice that is all -inf gives zeros, as attention does for a row that is all masked. */
static void safe_softmax_compose(tn_op_call *call) {
    tn_tensor *self = tn_to_dtype(tn_arg_tensor(call, 0), arg_dtype(call, 2, tn_arg_array(call, 0)->dtype));
    int64_t dim = tn_arg_int(call, 1);
    if (!self || !check_dtype(call, tn_tensor_dtype(self), REALS))
        return;
    tn_tensor *masked = tn_all_dim(tn_isneginf(self), TN_DIMS(dim), true);
    tn_set_result(call, 0, tn_masked_fill(tn_softmax(tn_masked_fill(self, masked, tn_int(0)), dim), masked, tn_int(0)));
}

const tn_op safe_softmax_op = {
    SCHEMA("_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor"),
    .compose = safe_softmax_compose,
};
