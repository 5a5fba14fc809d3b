/* Convolutions and transposed convolutions in one to three dimensions, composed of the primitives. */
#include "core/options.h"
#include "ops/windows/window.h"

/* Arguments 0 to 2 of each op are the input, the weight and the bias. */
struct convolution {
    struct batch batch;
    struct sliding_window window;
    int64_t groups;
    bool transposed;
    tn_dims output_padding; /* if transposed */
    tn_dims tail;           /* zeros to put after the input, along each axis */
    tn_dims result;
    bool channels_last;
};

static bool check_transposed(const tn_op_call *call, struct convolution *c, tn_dims weight) {
    if (c->groups < 1 || weight.count != c->batch.shape.count || weight.at[0] != c->batch.shape.at[1] ||
        weight.at[0] < c->groups || weight.at[0] % c->groups != 0 ||
        __builtin_mul_overflow(weight.at[1], c->groups, &c->result.at[1])) {
        tn_call_fail(call, TN_ERROR_SHAPE, "an input of shape %s does not fit a weight of shape %s with groups = %lld",
                     tn_dims_text(c->batch.shape).text, tn_dims_text(weight).text, (long long)c->groups);
        return false;
    }
    c->window.kernel = spatial_sizes(weight);
    return check_window(call, &c->window, c->batch.axes) &&
           check_axis_values(call, "`output_padding`", &c->output_padding, c->batch.axes, 0);
}

/* The result is the input of a convolution that has our input's shape as its output. Once `output_padding` reaches
   the stride, that output is longer, and so our input gets a tail. */
static bool transposed_shape(const tn_op_call *call, struct convolution *c) {
    const struct sliding_window *window = &c->window;
    if (!check_transposed(call, c, arg_shape(call, 1)))
        return false;
    for (int i = 0; i < c->batch.axes && !tn_error(); i++) {
        int64_t stride = window->stride.at[i], extra = c->output_padding.at[i], *size = &c->result.at[2 + i];
        int64_t rest = window->dilation.at[i] * (window->kernel.at[i] - 1) + 1 + extra - 2 * window->padding.at[i];
        if (extra >= stride && extra >= window->dilation.at[i])
            tn_call_fail(call, TN_ERROR_ARGUMENT, "`output_padding` %s must be below the stride %s or the dilation %s",
                         tn_dims_text(c->output_padding).text, tn_dims_text(window->stride).text,
                         tn_dims_text(window->dilation).text);
        else if (*size < 1 || __builtin_mul_overflow(*size - 1, stride, size) ||
                 __builtin_add_overflow(*size, rest, size) || *size < 1)
            tn_call_fail(call, TN_ERROR_SHAPE, "an input of %s with a window of %s and padding %s gives no output",
                         tn_dims_text(c->batch.shape).text, tn_dims_text(window->kernel).text,
                         tn_dims_text(window->padding).text);
        c->tail.at[i] = extra / stride;
    }
    return !tn_error();
}

static bool result_shape(const tn_op_call *call, struct convolution *c) {
    c->result = c->batch.shape;
    if (c->transposed)
        return transposed_shape(call, c);
    /* Here a tail is at most 1. An empty axis must stay so, to be refused. */
    for (int i = 0; i < c->batch.axes; i++)
        if (c->result.at[2 + i] > 0 && c->result.at[2 + i] < INT64_MAX)
            c->result.at[2 + i] += c->tail.at[i];
    return convolved_shape(call, &c->window, c->groups, arg_shape(call, 1), &c->result);
}

static tn_tensor *with_tail(const struct convolution *c, tn_tensor *input) {
    tn_dims pad = {2 * c->batch.axes, {0}};
    bool has_tail = false;
    for (int i = 0; i < c->batch.axes; i++) {
        pad.at[pad.count - 1 - 2 * i] = c->tail.at[i];
        has_tail |= c->tail.at[i] > 0;
    }
    return has_tail ? tn_pad(input, pad, TN_PAD_CONSTANT, 0) : input;
}

/* Operands are laid out before the primitive, so that the tape saves them in the form that the gradients need. */
static tn_tensor *laid_out(const struct convolution *c, tn_tensor *operand) {
    return tn_contiguous_with(operand, image_format(c->channels_last));
}

static tn_tensor *convolve_reals(const struct convolution *c, tn_tensor *input, tn_tensor *weight, tn_tensor *bias) {
    const struct sliding_window *window = &c->window;
    tn_value args[] = {TENSOR(input),         TENSOR(weight),         c->transposed ? DIMS(&c->result) : TENSOR(bias),
                       DIMS(&window->stride), DIMS(&window->padding), DIMS(&window->dilation),
                       INT(c->groups),        BOOL(c->channels_last), TENSOR(bias)};
    return c->transposed ? tn_call_tensor(&conv_backward_input_op, args, 9) : tn_call_tensor(&conv_forward_op, args, 8);
}

static tn_tensor *convolve_complexes(const struct convolution *c, tn_tensor *input, tn_tensor *weight,
                                     tn_tensor *bias) {
    tn_tensor *x = laid_out(c, tn_real(input)), *y = laid_out(c, tn_imag(input));
    tn_tensor *u = laid_out(c, tn_real(weight)), *v = laid_out(c, tn_imag(weight));
    tn_tensor *real = tn_sub(convolve_reals(c, x, u, bias ? tn_real(bias) : NULL), convolve_reals(c, y, v, NULL));
    tn_tensor *imaginary = tn_add(convolve_reals(c, x, v, bias ? tn_imag(bias) : NULL), convolve_reals(c, y, u, NULL));
    return tn_complex(real, imaginary);
}

static void convolve(tn_op_call *call, struct convolution *c, int axes) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (!check_dtype(call, dtype, NUMERIC) || !check_same_dtype(call, 0, 1) || !check_same_dtype(call, 0, 2) ||
        !batch_of(call, axes, &c->batch) || !result_shape(call, c) ||
        !check_shape(call, 2, "a bias", TN_DIMS(c->result.at[1])))
        return;
    window_add_row(&c->window, &c->result);
    tn_tensor *input = batch_enter(&c->batch, tn_arg_tensor(call, 0)), *bias = tn_arg_tensor(call, 2);
    tn_tensor *weight = axes == 1 ? tn_unsqueeze(tn_arg_tensor(call, 1), 2) : tn_arg_tensor(call, 1);
    if (tn_error())
        return;
    c->channels_last = axes == 2 && (tn_array_memory_format(array_of(input, "conv2d")) == TN_CHANNELS_LAST ||
                                     tn_array_memory_format(tn_arg_array(call, 1)) == TN_CHANNELS_LAST);
    input = with_tail(c, input);
    tn_tensor *result = tn_dtype_is_complex(dtype) ? convolve_complexes(c, input, weight, bias)
                                                   : convolve_reals(c, laid_out(c, input), laid_out(c, weight), bias);
    tn_set_result(call, 0, batch_leave(&c->batch, result));
}

/* ---- The ops ---- */

#define OPERANDS "(Tensor input, Tensor weight, Tensor? bias=None, "
#define PLAIN_ARGS(n)                                                                                                  \
    OPERANDS "int[" #n "] stride=1, int[" #n "] padding=0, int[" #n "] dilation=1, int groups=1) -> Tensor"
#define NAMED_PADDING_ARGS(n)                                                                                          \
    OPERANDS "int[" #n "] stride=1, str padding=\"valid\", int[" #n "] dilation=1, int groups=1) -> Tensor"
#define TRANSPOSED_ARGS(n)                                                                                             \
    OPERANDS "int[" #n "] stride=1, int[" #n "] padding=0, int[" #n "] output_padding=0, int groups=1, int[" #n        \
             "] dilation=1) -> Tensor"

static void plain_compose(tn_op_call *call) {
    struct convolution c = {
        .window = {.stride = tn_arg_dims(call, 3), .padding = tn_arg_dims(call, 4), .dilation = tn_arg_dims(call, 5)},
        .groups = tn_arg_int(call, 6)};
    convolve(call, &c, op_axes(call));
}

const tn_op conv1d_op = {SCHEMA("conv1d" PLAIN_ARGS(1)), .compose = plain_compose, AUTOCAST(LOWER, LOWER)};
const tn_op conv2d_op = {SCHEMA("conv2d" PLAIN_ARGS(2)), .compose = plain_compose, AUTOCAST(LOWER, LOWER)};
const tn_op conv3d_op = {SCHEMA("conv3d" PLAIN_ARGS(3)), .compose = plain_compose, AUTOCAST(LOWER, LOWER)};

/* An odd amount of padding has its extra zero at the end. */
static bool pad_to_same_size(const tn_op_call *call, struct convolution *c, int axes) {
    struct sliding_window *window = &c->window;
    tn_dims weight = arg_shape(call, 1);
    window->kernel = weight.count == axes + 2 ? spatial_sizes(weight) : dims_repeated(1, axes);
    if (!check_window(call, window, axes))
        return false;
    if (!tn_dims_equal(window->stride, dims_repeated(1, axes))) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the padding \"same\" needs a stride of 1, but that is %s",
                     tn_dims_text(window->stride).text);
        return false;
    }
    for (int i = 0; i < axes; i++) {
        int64_t total = window->dilation.at[i] * (window->kernel.at[i] - 1);
        window->padding.at[i] = total / 2;
        c->tail.at[i] = total % 2;
    }
    return true;
}

static void named_padding_compose(tn_op_call *call) {
    enum { VALID, SAME };
    int axes = op_axes(call), padding = arg_choice(call, 4, (const char *const[]){"valid", "same", NULL});
    struct convolution c = {
        .window = {.stride = tn_arg_dims(call, 3), .padding = dims_repeated(0, axes), .dilation = tn_arg_dims(call, 5)},
        .groups = tn_arg_int(call, 6)};
    if (padding == VALID || (padding == SAME && pad_to_same_size(call, &c, axes)))
        convolve(call, &c, axes);
}

const tn_op conv1d_padding_op = {SCHEMA("conv1d.padding" NAMED_PADDING_ARGS(1)), .compose = named_padding_compose,
                                 AUTOCAST(LOWER, LOWER)};
const tn_op conv2d_padding_op = {SCHEMA("conv2d.padding" NAMED_PADDING_ARGS(2)), .compose = named_padding_compose,
                                 AUTOCAST(LOWER, LOWER)};
const tn_op conv3d_padding_op = {SCHEMA("conv3d.padding" NAMED_PADDING_ARGS(3)), .compose = named_padding_compose,
                                 AUTOCAST(LOWER, LOWER)};

static void transposed_compose(tn_op_call *call) {
    struct convolution c = {
        .window = {.stride = tn_arg_dims(call, 3), .padding = tn_arg_dims(call, 4), .dilation = tn_arg_dims(call, 7)},
        .groups = tn_arg_int(call, 6),
        .transposed = true,
        .output_padding = tn_arg_dims(call, 5)};
    convolve(call, &c, op_axes(call));
}

const tn_op conv_transpose1d_op = {SCHEMA("conv_transpose1d" TRANSPOSED_ARGS(1)), .compose = transposed_compose,
                                   AUTOCAST(LOWER, LOWER)};
const tn_op conv_transpose2d_op = {
    SCHEMA("conv_transpose2d" TRANSPOSED_ARGS(2)),
    .aliases = "conv_transpose2d.input",
    .compose = transposed_compose,
    AUTOCAST(LOWER, LOWER),
};
const tn_op conv_transpose3d_op = {
    SCHEMA("conv_transpose3d" TRANSPOSED_ARGS(3)),
    .aliases = "conv_transpose3d.input",
    .compose = transposed_compose,
    AUTOCAST(LOWER, LOWER),
};

static tn_dims for_each_axis(const tn_op_call *call, int arg, int axes) {
    tn_dims values = tn_arg_dims(call, arg);
    return values.count == 1 ? dims_repeated(values.at[0], axes) : values;
}

static void general_compose(tn_op_call *call) {
    int axes = tn_arg_array(call, 1)->ndim - 2;
    if (axes < 1 || axes > 3) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a weight of 3 to 5 dimensions, but got %s",
                     tn_dims_text(arg_shape(call, 1)).text);
        return;
    }
    struct convolution c = {.window = {.stride = for_each_axis(call, 3, axes),
                                       .padding = for_each_axis(call, 4, axes),
                                       .dilation = for_each_axis(call, 5, axes)},
                            .groups = tn_arg_int(call, 8),
                            .transposed = tn_arg_int(call, 6),
                            .output_padding = for_each_axis(call, 7, axes)};
    convolve(call, &c, axes);
}

const tn_op convolution_op = {
    SCHEMA("convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, "
           "bool transposed, int[] output_padding, int groups) -> Tensor"),
    .compose = general_compose,
    AUTOCAST(LOWER, LOWER),
};

/* ---- Typed functions ---- */

static const tn_conv_options defaults = {
    .size = sizeof defaults, .stride = {1, {1}}, .padding = {1, {0}}, .dilation = {1, {1}}, .groups = 1};

void tn_conv_options_init(tn_conv_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static tn_tensor *convolve_with(const tn_op *op, const tn_op *named_padding, tn_tensor *input, tn_tensor *weight,
                                tn_tensor *bias, const tn_conv_options *given) {
    tn_conv_options options = defaults;
    options_read(&options, sizeof options, given, op_label(op));
    return CALL(*(options.same_padding ? named_padding : op), TENSOR(input), TENSOR(weight), TENSOR(bias),
                DIMS(&options.stride), options.same_padding ? STRING("same") : DIMS(&options.padding),
                DIMS(&options.dilation), INT(options.groups));
}

static const tn_conv_transpose_options transpose_defaults = {.size = sizeof transpose_defaults,
                                                             .stride = {1, {1}},
                                                             .padding = {1, {0}},
                                                             .output_padding = {1, {0}},
                                                             .dilation = {1, {1}},
                                                             .groups = 1};

void tn_conv_transpose_options_init(tn_conv_transpose_options *options, size_t size) {
    options_write(options, size, &transpose_defaults, sizeof transpose_defaults);
}

static tn_tensor *transpose_with(const tn_op *op, tn_tensor *input, tn_tensor *weight, tn_tensor *bias,
                                 const tn_conv_transpose_options *given) {
    tn_conv_transpose_options options = transpose_defaults;
    options_read(&options, sizeof options, given, op_label(op));
    return CALL(*op, TENSOR(input), TENSOR(weight), TENSOR(bias), DIMS(&options.stride), DIMS(&options.padding),
                DIMS(&options.output_padding), INT(options.groups), DIMS(&options.dilation));
}

tn_tensor *tn_conv1d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding) {
    return CALL(conv1d_op, TENSOR(input), TENSOR(weight), TENSOR(bias), INT(stride), INT(padding));
}

tn_tensor *tn_conv2d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding) {
    return CALL(conv2d_op, TENSOR(input), TENSOR(weight), TENSOR(bias), INT(stride), INT(padding));
}

tn_tensor *tn_conv3d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding) {
    return CALL(conv3d_op, TENSOR(input), TENSOR(weight), TENSOR(bias), INT(stride), INT(padding));
}

tn_tensor *tn_conv1d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, const tn_conv_options *options) {
    return convolve_with(&conv1d_op, &conv1d_padding_op, input, weight, bias, options);
}

tn_tensor *tn_conv2d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, const tn_conv_options *options) {
    return convolve_with(&conv2d_op, &conv2d_padding_op, input, weight, bias, options);
}

tn_tensor *tn_conv3d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, const tn_conv_options *options) {
    return convolve_with(&conv3d_op, &conv3d_padding_op, input, weight, bias, options);
}

tn_tensor *tn_conv_transpose1d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding) {
    return CALL(conv_transpose1d_op, TENSOR(input), TENSOR(weight), TENSOR(bias), INT(stride), INT(padding));
}

tn_tensor *tn_conv_transpose2d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding) {
    return CALL(conv_transpose2d_op, TENSOR(input), TENSOR(weight), TENSOR(bias), INT(stride), INT(padding));
}

tn_tensor *tn_conv_transpose3d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding) {
    return CALL(conv_transpose3d_op, TENSOR(input), TENSOR(weight), TENSOR(bias), INT(stride), INT(padding));
}

tn_tensor *tn_conv_transpose1d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias,
                                    const tn_conv_transpose_options *options) {
    return transpose_with(&conv_transpose1d_op, input, weight, bias, options);
}

tn_tensor *tn_conv_transpose2d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias,
                                    const tn_conv_transpose_options *options) {
    return transpose_with(&conv_transpose2d_op, input, weight, bias, options);
}

tn_tensor *tn_conv_transpose3d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias,
                                    const tn_conv_transpose_options *options) {
    return transpose_with(&conv_transpose3d_op, input, weight, bias, options);
}
