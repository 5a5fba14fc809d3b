/* Dropout. */
#include "ops/ops.h"

static void native_dropout_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (!check_probability(call, 1) || !check_dtype(call, dtype, REALS))
        return;
    tn_set_arg_int(call, 2, tn_arg_int(call, 2) != 0);
    if (!tn_arg_int(call, 2))
        tn_skip_kernels(call);
    tn_require_arg(call, 0, dtype, TN_PRESERVE_FORMAT);
    tn_define_result_like(call, 0, dtype, 0);
    tn_define_result_like(call, 1, TN_BOOL, 0);
}

/* Outside training, everything is kept. */
static void native_dropout_compose(tn_op_call *call) {
    if (!check_composable(call, !tn_arg_int(call, 2)))
        return;
    tn_tensor *input = tn_arg_tensor(call, 0);
    tn_set_result(call, 0, tn_clone(input));
    tn_set_result(call, 1, CALL(ones_like_op, TENSOR(input), INT(TN_BOOL)));
}

static void native_dropout_derivative(tn_backward_step *step) {
    double p = tn_saved_int(step, 2) ? tn_saved_float(step, 1) : 0;
    tn_tensor *grad = tn_result_grad(step, 0), *mask = tn_saved_result(step, 1);
    tn_set_arg_grad(step, 0,
                    CALL(native_dropout_backward_op, TENSOR(grad), TENSOR(mask), FLOAT(p < 1 ? 1 / (1 - p) : 0)));
}

const tn_op native_dropout_op = {
    SCHEMA("native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)"),
    .tags = TN_OP_RANDOM,
    .shape = native_dropout_shape,
    .compose = native_dropout_compose,
    .derivative = native_dropout_derivative,
    .saves = {TN_SAVE_RESULT(1)},
};

static void native_dropout_backward_shape(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 2)->dtype, ORDERED))
        define_promoted(call, 2, REALS);
}

static void native_dropout_backward_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_mul(tn_mul(tn_arg_tensor(call, 0), tn_arg_tensor(call, 1)), tn_arg_tensor(call, 2)));
}

const tn_op native_dropout_backward_op = {
    SCHEMA("native_dropout_backward(Tensor grad_output, Tensor mask, Scalar scale) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = native_dropout_backward_shape,
    .compose = native_dropout_backward_compose,
};

static void dropout_compose(tn_op_call *call) {
    tn_tensor *input = tn_arg_tensor(call, 0);
    double p = tn_arg_float(call, 1);
    if (!check_probability(call, 1))
        return;
    if (!tn_arg_int(call, 2) || p == 0)
        tn_set_result(call, 0, input);
    else if (check_dtype(call, tn_arg_array(call, 0)->dtype, REALS))
        tn_set_result(call, 0, CALL(native_dropout_op, TENSOR(input), FLOAT(p), BOOL(true)));
}

const tn_op dropout_op = {
    SCHEMA("dropout(Tensor input, float p, bool train) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = dropout_compose,
};

tn_tensor *tn_dropout(tn_tensor *input, double p, bool training) {
    return CALL(dropout_op, TENSOR(input), FLOAT(p), BOOL(training));
}
