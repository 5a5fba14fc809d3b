/* Convolution. Its three primitives map any two of (input, weight, output) to the third, so the derivative of each is
   made of the other two. All three have their settings as arguments 3 to 7. */
#include "core/options.h"
#include "ops/windows/window.h"

#define SETTINGS "int[2] stride, int[2] padding, int[2] dilation, int groups, bool channels_last"

enum { STRIDE = 3, PADDING, DILATION, GROUPS, CHANNELS_LAST };

static bool output_shape(const tn_op_call *call, tn_dims input, tn_dims weight, tn_dims *output) {
    int64_t groups = tn_arg_int(call, GROUPS);
    if (groups < 1) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`groups` must be positive, but is %lld", (long long)groups);
        return false;
    }
    if (input.count != 4 || weight.count != 4 || weight.at[0] < groups || weight.at[0] % groups != 0 ||
        input.at[1] % groups != 0 || input.at[1] / groups != weight.at[1]) {
        tn_call_fail(call, TN_ERROR_SHAPE, "an input of shape %s does not fit a weight of shape %s with groups = %lld",
                     tn_dims_text(input).text, tn_dims_text(weight).text, (long long)groups);
        return false;
    }
    struct sliding_window window = {TN_DIMS(weight.at[2], weight.at[3]), tn_arg_dims(call, STRIDE),
                                    tn_arg_dims(call, PADDING), tn_arg_dims(call, DILATION), false};
    *output = input;
    output->at[1] = weight.at[0];
    return window_slide(call, &window, output);
}

static void define_image(tn_op_call *call, tn_dims shape) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    tn_memory_format format = image_format(tn_arg_int(call, CHANNELS_LAST));
    if (!check_dtype(call, dtype, REALS) || !check_same_dtype(call, 0, 1))
        return;
    tn_require_arg(call, 0, dtype, format);
    tn_require_arg(call, 1, dtype, format);
    tn_define_result(call, 0, dtype, shape, format);
}

static tn_dims arg_shape(const tn_op_call *call, int arg) {
    return tn_array_shape(tn_arg_array(call, arg));
}

static void forward_shape(tn_op_call *call) {
    tn_dims output;
    if (!output_shape(call, arg_shape(call, 0), arg_shape(call, 1), &output) || !check_same_dtype(call, 0, 2) ||
        !check_shape(call, 2, "a bias", TN_DIMS(output.at[1])))
        return;
    tn_require_arg(call, 2, tn_arg_array(call, 0)->dtype, TN_CONTIGUOUS_FORMAT);
    define_image(call, output);
}

static void backward_input_shape(tn_op_call *call) {
    tn_dims output, input = tn_arg_dims(call, 2);
    if (output_shape(call, input, arg_shape(call, 1), &output) && check_shape(call, 0, "a gradient", output))
        define_image(call, input);
}

static void backward_weight_shape(tn_op_call *call) {
    tn_dims output, weight = tn_arg_dims(call, 2);
    if (output_shape(call, arg_shape(call, 1), weight, &output) && check_shape(call, 0, "a gradient", output))
        define_image(call, weight);
}

/* The gradient of argument `arg`, by one of the three primitives with this step's settings. */
static void set_grad_by(tn_backward_step *step, int arg, const tn_op *op, tn_tensor *first, tn_tensor *second) {
    tn_dims shape = tn_array_shape(tn_saved_array(step, arg)), stride = tn_saved_dims(step, STRIDE);
    tn_dims padding = tn_saved_dims(step, PADDING), dilation = tn_saved_dims(step, DILATION);
    tn_set_arg_grad(step, arg,
                    CALL(*op, TENSOR(first), TENSOR(second), op == &conv2d_forward_op ? NONE : DIMS(&shape),
                         DIMS(&stride), DIMS(&padding), DIMS(&dilation), INT(tn_saved_int(step, GROUPS)),
                         BOOL(tn_saved_int(step, CHANNELS_LAST))));
}

/* Laid out once, for both of its uses. */
static tn_tensor *laid_out_grad(tn_backward_step *step) {
    return tn_contiguous_with(tn_result_grad(step, 0), image_format(tn_saved_int(step, CHANNELS_LAST)));
}

static void forward_derivative(tn_backward_step *step) {
    tn_tensor *grad = laid_out_grad(step);
    if (tn_needs_grad(step, 2))
        tn_set_arg_grad(step, 2, tn_sum_dim(grad, TN_DIMS(0, 2, 3), false));
    if (tn_needs_grad(step, 1))
        set_grad_by(step, 1, &conv2d_backward_weight_op, grad, tn_saved_arg(step, 0));
    if (tn_needs_grad(step, 0))
        set_grad_by(step, 0, &conv2d_backward_input_op, grad, tn_saved_arg(step, 1));
}

static void backward_input_derivative(tn_backward_step *step) {
    tn_tensor *like_input = laid_out_grad(step);
    if (tn_needs_grad(step, 0))
        set_grad_by(step, 0, &conv2d_forward_op, like_input, tn_saved_arg(step, 1));
    if (tn_needs_grad(step, 1))
        set_grad_by(step, 1, &conv2d_backward_weight_op, tn_saved_arg(step, 0), like_input);
}

static void backward_weight_derivative(tn_backward_step *step) {
    tn_tensor *like_weight = laid_out_grad(step);
    if (tn_needs_grad(step, 0))
        set_grad_by(step, 0, &conv2d_forward_op, tn_saved_arg(step, 1), like_weight);
    if (tn_needs_grad(step, 1))
        set_grad_by(step, 1, &conv2d_backward_input_op, tn_saved_arg(step, 0), like_weight);
}

const tn_op conv2d_forward_op = {
    SCHEMA("_conv2d(Tensor input, Tensor weight, Tensor? bias, " SETTINGS ") -> Tensor"),
    .shape = forward_shape,
    .derivative = forward_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(0)},
};

const tn_op conv2d_backward_input_op = {
    SCHEMA("_conv2d_backward_input(Tensor grad, Tensor weight, int[] input_size, " SETTINGS ") -> Tensor"),
    .shape = backward_input_shape,
    .derivative = backward_input_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(0)},
};

const tn_op conv2d_backward_weight_op = {
    SCHEMA("_conv2d_backward_weight(Tensor grad, Tensor input, int[] weight_size, " SETTINGS ") -> Tensor"),
    .shape = backward_weight_shape,
    .derivative = backward_weight_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(0)},
};

/* The operands are laid out before the primitive, so that the tape saves them in the form that the gradients need. */
static void conv2d_compose(tn_op_call *call) {
    tn_tensor *input = batched_image(call), *weight = tn_arg_tensor(call, 1);
    tn_dims output;
    if (!input || !output_shape(call, tn_shape(input), arg_shape(call, 1), &output))
        return;
    bool channels_last = tn_array_memory_format(array_of(input, "conv2d")) == TN_CHANNELS_LAST ||
                         tn_array_memory_format(tn_arg_array(call, 1)) == TN_CHANNELS_LAST;
    input = tn_contiguous_with(input, image_format(channels_last));
    weight = tn_contiguous_with(weight, image_format(channels_last));
    tn_tensor *result = CALL(conv2d_forward_op, TENSOR(input), TENSOR(weight), TENSOR(tn_arg_tensor(call, 2)),
                             tn_arg_value(call, STRIDE), tn_arg_value(call, PADDING), tn_arg_value(call, DILATION),
                             tn_arg_value(call, GROUPS), BOOL(channels_last));
    tn_set_result(call, 0, unbatched_like_input(call, result));
}

const tn_op conv2d_op = {
    SCHEMA("conv2d(Tensor input, Tensor weight, Tensor? bias=None, int[2] stride=1, int[2] padding=0, "
           "int[2] dilation=1, int groups=1) -> Tensor"),
    .compose = conv2d_compose,
};

static const tn_conv_options defaults = {sizeof defaults, {1, {1}}, {1, {0}}, {1, {1}}, 1};

void tn_conv_options_init(tn_conv_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_tensor *tn_conv2d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding) {
    return CALL(conv2d_op, TENSOR(input), TENSOR(weight), TENSOR(bias), INT(stride), INT(padding));
}

tn_tensor *tn_conv2d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, const tn_conv_options *given) {
    tn_conv_options options = defaults;
    options_read(&options, sizeof options, given, "conv2d");
    return CALL(conv2d_op, TENSOR(input), TENSOR(weight), TENSOR(bias), DIMS(&options.stride), DIMS(&options.padding),
                DIMS(&options.dilation), INT(options.groups));
}
