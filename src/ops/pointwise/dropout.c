/* The dropouts. */
#include "ops/pointwise/pointwise.h"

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
    .batch = batch_leading,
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

/* Whether there is anything to drop. If not, the result is set, or an error is. */
static bool drops(tn_op_call *call) {
    if (!check_probability(call, 1))
        return false;
    if (tn_arg_int(call, 2) && tn_arg_float(call, 1) != 0)
        return check_dtype(call, tn_arg_array(call, 0)->dtype, REALS);
    tn_set_result(call, 0, tn_arg_tensor(call, 0));
    return false;
}

static void dropout_compose(tn_op_call *call) {
    if (drops(call))
        tn_set_result(call, 0,
                      CALL(native_dropout_op, TENSOR(tn_arg_tensor(call, 0)), tn_arg_value(call, 1), BOOL(true)));
}

const tn_op dropout_op = {
    SCHEMA("dropout(Tensor input, float p, bool train) -> Tensor"),
    .tags = TN_OP_RANDOM | TN_OP_MAY_ALIAS,
    .compose = dropout_compose,
};

tn_tensor *tn_dropout(tn_tensor *input, double p, bool training) {
    return CALL(dropout_op, TENSOR(input), FLOAT(p), BOOL(training));
}

tn_status tn_dropout_(tn_tensor *input, double p, bool training) {
    return CALL_IN_PLACE(dropout_op, TENSOR(input), FLOAT(p), BOOL(training));
}

/* ---- Dropping whole channels, and dropping for SELU ---- */

static tn_tensor *draw_kept(const tn_op_call *call, tn_tensor *mask) {
    tn_bernoulli_(mask, 1 - tn_arg_float(call, 1), NULL);
    return mask;
}

/* A bool for each channel of each sample, which broadcasts to the input. */
static tn_tensor *kept_channels(const tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    if (input->ndim < 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "needs a batch and channels, but the shape is %s",
                     array_shape_text(input).text);
    tn_dims shape = tn_array_shape(input);
    for (int d = 2; d < input->ndim; d++)
        shape.at[d] = 1;
    return draw_kept(call, tn_empty(shape, TN_BOOL, input->device));
}

static void feature_dropout_compose(tn_op_call *call) {
    if (!drops(call))
        return;
    double p = tn_arg_float(call, 1);
    tn_tensor *kept = tn_to_dtype(kept_channels(call), tn_arg_array(call, 0)->dtype);
    FORWARD(call, mul_op, TENSOR(tn_arg_tensor(call, 0)), TENSOR(tn_mul(kept, tn_float(p < 1 ? 1 / (1 - p) : 0))));
}

const tn_op feature_dropout_op = {
    SCHEMA("feature_dropout(Tensor input, float p, bool train) -> Tensor"),
    .tags = TN_OP_RANDOM | TN_OP_MAY_ALIAS,
    .compose = feature_dropout_compose,
};

tn_tensor *tn_feature_dropout(tn_tensor *input, double p, bool training) {
    return CALL(feature_dropout_op, TENSOR(input), FLOAT(p), BOOL(training));
}

tn_status tn_feature_dropout_(tn_tensor *input, double p, bool training) {
    return CALL_IN_PLACE(feature_dropout_op, TENSOR(input), FLOAT(p), BOOL(training));
}

/* What is dropped takes SELU's lowest value. A shift and a scale then restore a mean of 0 and a variance of 1. */
static void drop_to_saturation(tn_op_call *call, tn_tensor *kept) {
    const double depth = SELU_ALPHA * SELU_SCALE;
    double p = tn_arg_float(call, 1), scale = p < 1 ? 1 / sqrt((1 - p) * (1 + p * depth * depth)) : 0;
    tn_tensor *dropped = tn_where(kept, tn_arg_tensor(call, 0), tn_float(-depth));
    FORWARD(call, add_op, FLOAT(scale * depth * p), TENSOR(dropped), FLOAT(scale));
}

static void alpha_dropout_compose(tn_op_call *call) {
    if (drops(call))
        drop_to_saturation(call, draw_kept(call, new_like(call, TN_BOOL, tn_call_device(call), TN_PRESERVE_FORMAT)));
}

const tn_op alpha_dropout_op = {
    SCHEMA("alpha_dropout(Tensor input, float p, bool train) -> Tensor"),
    .tags = TN_OP_RANDOM | TN_OP_MAY_ALIAS,
    .compose = alpha_dropout_compose,
};

tn_tensor *tn_alpha_dropout(tn_tensor *input, double p, bool training) {
    return CALL(alpha_dropout_op, TENSOR(input), FLOAT(p), BOOL(training));
}

tn_status tn_alpha_dropout_(tn_tensor *input, double p, bool training) {
    return CALL_IN_PLACE(alpha_dropout_op, TENSOR(input), FLOAT(p), BOOL(training));
}

static void feature_alpha_dropout_compose(tn_op_call *call) {
    if (drops(call))
        drop_to_saturation(call, kept_channels(call));
}

const tn_op feature_alpha_dropout_op = {
    SCHEMA("feature_alpha_dropout(Tensor input, float p, bool train) -> Tensor"),
    .tags = TN_OP_RANDOM | TN_OP_MAY_ALIAS,
    .compose = feature_alpha_dropout_compose,
};

tn_tensor *tn_feature_alpha_dropout(tn_tensor *input, double p, bool training) {
    return CALL(feature_alpha_dropout_op, TENSOR(input), FLOAT(p), BOOL(training));
}

tn_status tn_feature_alpha_dropout_(tn_tensor *input, double p, bool training) {
    return CALL_IN_PLACE(feature_alpha_dropout_op, TENSOR(input), FLOAT(p), BOOL(training));
}
