/* The portable fused products, which are composed on every device. */
#include "ops/fused/fused.h"

enum activation { PLAIN, RELU, RELU6, GELU, GELU_TANH, SILU, SIGMOID, TANH, HARDSIGMOID, HARDSWISH };

static const char *const activations[] = {"none",    "relu", "relu6",       "gelu",      "gelu_tanh", "silu",
                                          "sigmoid", "tanh", "hardsigmoid", "hardswish", NULL};

static tn_tensor *activate(enum activation activation, tn_tensor *x) {
    switch (activation) {
    case RELU:
        return tn_relu(x);
    case RELU6:
        return tn_relu6(x);
    case GELU:
        return tn_gelu(x);
    case GELU_TANH:
        return tn_gelu_with(x, TN_GELU_TANH);
    case SILU:
        return tn_silu(x);
    case SIGMOID:
        return tn_sigmoid(x);
    case TANH:
        return tn_tanh(x);
    case HARDSIGMOID:
        return tn_hardsigmoid(x);
    case HARDSWISH:
        return tn_hardswish(x);
    default:
        return x;
    }
}

bool check_epilogue(const tn_op_call *call) {
    return check_dtype(call, tn_arg_array(call, FUSED_INPUT)->dtype, REALS) &&
           check_same_dtype(call, FUSED_INPUT, FUSED_RESIDUAL) && arg_choice(call, FUSED_ACTIVATION, activations) >= 0;
}

static tn_tensor *finish(tn_op_call *call, tn_tensor *product) {
    if (tn_error())
        return NULL;
    tn_tensor *residual = tn_arg_tensor(call, FUSED_RESIDUAL);
    return activate(arg_choice(call, FUSED_ACTIVATION, activations), residual ? tn_add(product, residual) : product);
}

tn_tensor *compose_linear(tn_op_call *call, tn_tensor *weight) {
    tn_tensor *product = tn_linear(tn_arg_tensor(call, FUSED_INPUT), weight, tn_arg_tensor(call, FUSED_BIAS));
    tn_dims size = tn_arg_dims(call, FUSED_SIZE);
    return finish(call, arg_is_none(call, FUSED_SIZE) ? product : CALL(unsafe_view_op, TENSOR(product), DIMS(&size)));
}

tn_tensor *compose_conv(tn_op_call *call, tn_tensor *weight) {
    static const tn_op *const ops[] = {&conv1d_op, &conv2d_op, &conv3d_op};
    int64_t axes = tn_dim(weight) - 2;
    if (axes < 1 || axes > 3) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a weight of 3 to 5 dimensions, but got %s",
                     tn_dims_text(tn_shape(weight)).text);
        return NULL;
    }
    tn_tensor *input = tn_arg_tensor(call, FUSED_INPUT);
    tn_dims padding = tn_arg_dims(call, FUSED_PADDING);
    if (pads_unevenly(call, axes)) {
        tn_dims pad = {padding.count, {0}};
        for (int64_t i = 0; i < padding.count; i++)
            pad.at[2 * (axes - 1 - i % axes) + i / axes] = padding.at[i];
        input = tn_pad(input, pad, TN_PAD_CONSTANT, 0);
        padding = TN_DIMS(0);
    }
    return finish(call, CALL(*ops[axes - 1], TENSOR(input), TENSOR(weight), tn_arg_value(call, FUSED_BIAS),
                             tn_arg_value(call, FUSED_STRIDE), DIMS(&padding), tn_arg_value(call, FUSED_DILATION),
                             tn_arg_value(call, FUSED_GROUPS)));
}

static void linear_compose(tn_op_call *call) {
    if (check_epilogue(call))
        tn_set_result(call, 0, compose_linear(call, tn_arg_tensor(call, FUSED_WEIGHT)));
}

const tn_op fused_linear_op = {
    SCHEMA("_fused_linear(" FUSED_OPERANDS("weight") ", int[]? size=None) -> Tensor"),
    .compose = linear_compose,
    AUTOCAST(LOWER, LOWER),
};

static void conv_compose(tn_op_call *call) {
    if (check_epilogue(call))
        tn_set_result(call, 0, compose_conv(call, tn_arg_tensor(call, FUSED_WEIGHT)));
}

const tn_op fused_conv_op = {
    SCHEMA("_fused_conv(" FUSED_OPERANDS("weight") ", " FUSED_WINDOW ") -> Tensor"),
    .compose = conv_compose,
    AUTOCAST(LOWER, LOWER),
};
