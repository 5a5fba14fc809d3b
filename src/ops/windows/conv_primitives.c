/* The three primitives of convolution. They map any two of (input, weight, output) to the third, so the derivative of
   each is made of the other two. All three have their settings as arguments 3 to 7. */
#include "ops/windows/window.h"

#define SETTINGS "int[] stride, int[] padding, int[] dilation, int groups, bool channels_last"

enum { STRIDE = 3, PADDING, DILATION, GROUPS, CHANNELS_LAST, TRANSPOSED_BIAS };

static bool output_shape(const tn_op_call *call, tn_dims input, tn_dims weight, tn_dims *output) {
    struct sliding_window window = {.stride = tn_arg_dims(call, STRIDE),
                                    .padding = tn_arg_dims(call, PADDING),
                                    .dilation = tn_arg_dims(call, DILATION)};
    *output = input;
    return check_batch(call, input) && convolved_shape(call, &window, tn_arg_int(call, GROUPS), weight, output);
}

static void define_image(tn_op_call *call, tn_dims shape) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    tn_memory_format format = image_format(tn_arg_int(call, CHANNELS_LAST));
    if (!check_dtype(call, dtype, SIGNED_ORDERED) || !check_same_dtype(call, 0, 1))
        return;
    tn_require_arg(call, 0, dtype, format);
    tn_require_arg(call, 1, dtype, format);
    tn_define_result(call, 0, dtype, shape, format);
}

static bool require_bias(tn_op_call *call, int arg, int64_t channels) {
    tn_require_arg(call, arg, tn_arg_array(call, 0)->dtype, TN_CONTIGUOUS_FORMAT);
    return check_same_dtype(call, 0, arg) && check_shape(call, arg, "a bias", TN_DIMS(channels));
}

static void forward_shape(tn_op_call *call) {
    tn_dims output;
    if (output_shape(call, arg_shape(call, 0), arg_shape(call, 1), &output) && require_bias(call, 2, output.at[1]))
        define_image(call, output);
}

static void backward_input_shape(tn_op_call *call) {
    tn_dims output, input = tn_arg_dims(call, 2);
    if (output_shape(call, input, arg_shape(call, 1), &output) && check_shape(call, 0, "a gradient", output) &&
        require_bias(call, TRANSPOSED_BIAS, input.at[1]))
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
                    CALL(*op, TENSOR(first), TENSOR(second), op == &conv_forward_op ? NONE : DIMS(&shape),
                         DIMS(&stride), DIMS(&padding), DIMS(&dilation), INT(tn_saved_int(step, GROUPS)),
                         BOOL(tn_saved_int(step, CHANNELS_LAST))));
}

/* Laid out once, for both of its uses. */
static tn_tensor *laid_out_grad(tn_backward_step *step) {
    return tn_contiguous_with(tn_result_grad(step, 0), image_format(tn_saved_int(step, CHANNELS_LAST)));
}

static void set_bias_grad(tn_backward_step *step, int arg, tn_tensor *grad) {
    tn_dims others = tn_dims_from((const int64_t[]){0, 2, 3, 4}, tn_saved_array(step, 0)->ndim - 1);
    if (tn_needs_grad(step, arg))
        tn_set_arg_grad(step, arg, tn_sum_dim(grad, others, false));
}

static void forward_derivative(tn_backward_step *step) {
    tn_tensor *grad = laid_out_grad(step);
    set_bias_grad(step, 2, grad);
    if (tn_needs_grad(step, 1))
        set_grad_by(step, 1, &conv_backward_weight_op, grad, tn_saved_arg(step, 0));
    if (tn_needs_grad(step, 0))
        set_grad_by(step, 0, &conv_backward_input_op, grad, tn_saved_arg(step, 1));
}

static void backward_input_derivative(tn_backward_step *step) {
    tn_tensor *like_input = laid_out_grad(step);
    set_bias_grad(step, TRANSPOSED_BIAS, like_input);
    if (tn_needs_grad(step, 0))
        set_grad_by(step, 0, &conv_forward_op, like_input, tn_saved_arg(step, 1));
    if (tn_needs_grad(step, 1))
        set_grad_by(step, 1, &conv_backward_weight_op, tn_saved_arg(step, 0), like_input);
}

static void backward_weight_derivative(tn_backward_step *step) {
    tn_tensor *like_weight = laid_out_grad(step);
    if (tn_needs_grad(step, 0))
        set_grad_by(step, 0, &conv_forward_op, tn_saved_arg(step, 1), like_weight);
    if (tn_needs_grad(step, 1))
        set_grad_by(step, 1, &conv_backward_input_op, tn_saved_arg(step, 0), like_weight);
}

/* [samples, N, C, ...] as [N, samples * C, ...], where each sample is a run of groups. */
static tn_tensor *samples_as_groups(tn_op_call *call, const tn_batch *batch, int arg) {
    return tn_flatten(tn_transpose(batched_arg(call, batch, arg), 0, 1), 1, 2);
}

/* Samples that share a weight are more images. Otherwise they are more groups. */
static void conv_batch(tn_op_call *call, const tn_batch *batch) {
    const tn_op *op = tn_call_op(call);
    int bias = op == &conv_forward_op ? 2 : TRANSPOSED_BIAS;
    bool for_weight = op == &conv_backward_weight_op, as_images = !for_weight && batch->args == 1;
    tn_value values[TN_MAX_ARGS];
    tn_dims size = tn_array_shape(&batch->results[0]);
    if (batch->size == 0)
        return;
    arg_values(call, values);
    size.at[as_images || for_weight ? 0 : 1] *= batch->size;
    if (op != &conv_forward_op)
        values[2] = DIMS(&size);
    values[0] = TENSOR(as_images ? merged_arg(call, batch, 0) : samples_as_groups(call, batch, 0));
    if (!as_images) {
        values[1] = TENSOR(for_weight ? samples_as_groups(call, batch, 1) : merged_arg(call, batch, 1));
        values[GROUPS] = INT(tn_arg_int(call, GROUPS) * batch->size);
    }
    if (!as_images && !for_weight)
        values[bias] = TENSOR(merged_arg(call, batch, bias));
    tn_tensor *result = tn_call_tensor(op, values, tn_arg_count(call));
    if (!as_images && !for_weight)
        result = tn_transpose(tn_unflatten(result, 1, TN_DIMS(batch->size, batch->results[0].shape[1])), 0, 1);
    tn_set_result(call, 0, result);
}

const tn_op conv_forward_op = {
    SCHEMA("_conv(Tensor input, Tensor weight, Tensor? bias, " SETTINGS ") -> Tensor"),
    .shape = forward_shape,
    .derivative = forward_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(0)},
    .tangent = tangent_of_bilinear,
    .batch = conv_batch,
};

/* With a bias, this is a transposed convolution. */
const tn_op conv_backward_input_op = {
    SCHEMA("_conv_backward_input(Tensor grad, Tensor weight, int[] input_size, " SETTINGS
           ", Tensor? bias=None) -> Tensor"),
    .shape = backward_input_shape,
    .derivative = backward_input_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(0)},
    .tangent = tangent_of_bilinear,
    .batch = conv_batch,
};

const tn_op conv_backward_weight_op = {
    SCHEMA("_conv_backward_weight(Tensor grad, Tensor input, int[] weight_size, " SETTINGS ") -> Tensor"),
    .shape = backward_weight_shape,
    .derivative = backward_weight_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(0)},
    .tangent = tangent_of_bilinear,
    .batch = conv_batch,
};
