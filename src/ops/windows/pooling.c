/* Max pooling. */
#include "core/options.h"
#include "ops/windows/window.h"

/* The window whose (kernel_size, stride, padding, dilation) start at argument `first`. */
static struct sliding_window window_at(const tn_op_call *call, int first, bool ceil_mode) {
    return (struct sliding_window){tn_arg_dims(call, first), tn_arg_dims(call, first + 1), tn_arg_dims(call, first + 2),
                                   tn_arg_dims(call, first + 3), ceil_mode};
}

/* Dilation can make a window step over a short input. Only one that starts in the padding can do so. */
static bool windows_meet_input(const struct sliding_window *window, int i, int64_t size, int64_t places) {
    int64_t dilation = window->dilation.at[i], start = -window->padding.at[i];
    for (int64_t place = 0; place < places && start < 0 && dilation > size; place++, start += window->stride.at[i])
        if ((start % dilation + dilation) % dilation >= size)
            return false;
    return true;
}

static bool pooled_shape(const tn_op_call *call, const struct sliding_window *window, tn_dims input, tn_dims *output) {
    *output = input;
    if (input.count != 4 || input.at[1] == 0) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of [N, C, H, W] with channels, but got %s",
                     tn_dims_text(input).text);
        return false;
    }
    if (!window_slide(call, window, output))
        return false;
    for (int i = 0; i < 2; i++) {
        if (window->padding.at[i] > window->kernel.at[i] / 2)
            tn_call_fail(call, TN_ERROR_ARGUMENT, "the padding %s is more than half the kernel's size %s",
                         tn_dims_text(window->padding).text, tn_dims_text(window->kernel).text);
        else if (!windows_meet_input(window, i, input.at[2 + i], output->at[2 + i]))
            tn_call_fail(call, TN_ERROR_SHAPE, "with dilation %s, a window holds only padding around an input of %s",
                         tn_dims_text(window->dilation).text, tn_dims_text(input).text);
    }
    return !tn_error();
}

static void forward_shape(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    struct sliding_window window = window_at(call, 1, tn_arg_int(call, 5));
    tn_memory_format format = image_format(tn_arg_int(call, 6));
    tn_dims output;
    if (!check_dtype(call, input->dtype, SIGNED_ORDERED) ||
        !pooled_shape(call, &window, tn_array_shape(input), &output))
        return;
    tn_require_arg(call, 0, input->dtype, format);
    tn_define_result(call, 0, input->dtype, output, format);
    tn_define_result(call, 1, TN_INT64, output, format);
}

static void forward_derivative(tn_backward_step *step) {
    tn_dims input = tn_array_shape(tn_saved_array(step, 0)), kernel = tn_saved_dims(step, 1);
    tn_dims stride = tn_saved_dims(step, 2), padding = tn_saved_dims(step, 3), dilation = tn_saved_dims(step, 4);
    tn_set_arg_grad(step, 0,
                    CALL(max_pool2d_backward_op, TENSOR(tn_result_grad(step, 0)), TENSOR(tn_saved_result(step, 1)),
                         DIMS(&input), DIMS(&kernel), DIMS(&stride), DIMS(&padding), DIMS(&dilation),
                         BOOL(tn_saved_int(step, 6))));
}

#define WINDOW "int[2] kernel_size, int[2] stride, int[2] padding, int[2] dilation"

const tn_op max_pool2d_forward_op = {
    SCHEMA("_max_pool2d(Tensor input, " WINDOW ", bool ceil_mode, bool channels_last) -> (Tensor, Tensor)"),
    .shape = forward_shape,
    .derivative = forward_derivative,
    .saves = {TN_SAVE_RESULT(1)},
};

static void backward_shape(tn_op_call *call) {
    const tn_array *grad = tn_arg_array(call, 0);
    tn_dims input = tn_arg_dims(call, 2), most, pooled = tn_array_shape(grad);
    struct sliding_window window = window_at(call, 3, true);
    tn_memory_format format = image_format(tn_arg_int(call, 7));
    if (input.count != 4 || pooled.count != 4 || (most = input, !window_slide(call, &window, &most)) ||
        pooled.at[0] != most.at[0] || pooled.at[1] != most.at[1] || pooled.at[2] > most.at[2] ||
        pooled.at[3] > most.at[3])
        tn_call_fail(call, TN_ERROR_SHAPE, "a gradient of shape %s does not fit an input of shape %s",
                     tn_dims_text(pooled).text, tn_dims_text(input).text);
    if (!check_dtype(call, grad->dtype, REALS) || !check_shape(call, 1, "indices", pooled))
        return;
    tn_require_arg(call, 0, grad->dtype, format);
    tn_require_arg(call, 1, TN_INT64, format);
    tn_define_result(call, 0, grad->dtype, input, format);
}

/* The op scatters, so its derivative gathers, from the planes laid end to end. */
static void backward_derivative(tn_backward_step *step) {
    tn_dims input = tn_saved_dims(step, 2);
    tn_tensor *indices = tn_saved_arg(step, 1);
    int64_t plane = input.at[2] * input.at[3];
    tn_tensor *starts =
        tn_arange(0, input.at[0] * input.at[1] * plane, plane, TN_INT64, tn_saved_array(step, 0)->device);
    tn_tensor *places = tn_add(indices, tn_view(starts, TN_DIMS(input.at[0], input.at[1], 1, 1)));
    tn_tensor *grad = tn_index_select(tn_flatten(tn_result_grad(step, 0), 0, -1), 0, tn_flatten(places, 0, -1));
    tn_set_arg_grad(step, 0, tn_view(grad, tn_shape(indices)));
}

const tn_op max_pool2d_backward_op = {
    SCHEMA("_max_pool2d_backward(Tensor grad, Tensor indices, int[] input_size, " WINDOW
           ", bool channels_last) -> Tensor"),
    .shape = backward_shape,
    .derivative = backward_derivative,
    .saves = {TN_SAVE_ARG(1)},
};

static void max_pool2d_compose(tn_op_call *call) {
    tn_tensor *input = batched_image(call), *results[2];
    if (!input)
        return;
    tn_value stride = tn_arg_value(call, tn_arg_dims(call, 2).count > 0 ? 2 : 1);
    bool channels_last = tn_array_memory_format(tn_arg_array(call, 0)) == TN_CHANNELS_LAST;
    call_for_pair(&max_pool2d_forward_op,
                  TN_ARGS(TENSOR(input), tn_arg_value(call, 1), stride, tn_arg_value(call, 3), tn_arg_value(call, 4),
                          tn_arg_value(call, 5), BOOL(channels_last)),
                  &results[0], &results[1]);
    tn_set_result(call, 0, unbatched_like_input(call, results[0]));
    if (tn_call_op(call) == &max_pool2d_with_indices_op)
        tn_set_result(call, 1, unbatched_like_input(call, results[1]));
}

#define POOL_ARGS                                                                                                      \
    "Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] dilation=1, bool ceil_mode=False"

const tn_op max_pool2d_op = {
    SCHEMA("max_pool2d(" POOL_ARGS ") -> Tensor"),
    .compose = max_pool2d_compose,
};

const tn_op max_pool2d_with_indices_op = {
    SCHEMA("max_pool2d_with_indices(" POOL_ARGS ") -> (Tensor, Tensor)"),
    .compose = max_pool2d_compose,
};

static const tn_max_pool_options defaults = {.size = sizeof defaults, .padding = {1, {0}}, .dilation = {1, {1}}};

void tn_max_pool_options_init(tn_max_pool_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_tensor *tn_max_pool2d(tn_tensor *input, int64_t kernel_size) {
    return CALL(max_pool2d_op, TENSOR(input), INT(kernel_size));
}

tn_tensor *tn_max_pool2d_with(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options) {
    tn_tensor *output;
    tn_max_pool2d_with_indices(input, kernel_size, options, &output, NULL);
    return output;
}

tn_status tn_max_pool2d_with_indices(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *given,
                                     tn_tensor **output, tn_tensor **indices) {
    tn_max_pool_options options = defaults;
    options_read(&options, sizeof options, given, "max_pool2d");
    return call_for_pair(&max_pool2d_with_indices_op,
                         TN_ARGS(TENSOR(input), DIMS(&kernel_size), DIMS(&options.stride), DIMS(&options.padding),
                                 DIMS(&options.dilation), BOOL(options.ceil_mode)),
                         output, indices);
}
