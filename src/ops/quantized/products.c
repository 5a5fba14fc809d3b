/* Quantized linear layers and convolutions. The two ops take plain weights, and so can be saved. On the CPU they pack
   those in each call, for the one primitive; a program that is optimised for running calls that itself. */
#include "core/options.h"
#include "ops/quantized/quantized.h"
#include "ops/windows/window.h"

/* The last is `groups` in quantized_conv, and the weight's shape in the primitive. */
enum { WEIGHT = 3, WEIGHT_SCALE, BIAS, OUTPUT, RESIDUAL = OUTPUT + 3, STRIDE = RESIDUAL + 3, PADDING, DILATION, LAST };

/* A linear layer has no axes. */
struct product {
    tn_dims weight, result;
    tn_dims stride, dilation;
    tn_dims padding; /* before each axis, and then after each */
    int64_t axes, groups;
};

/* ---- Shapes ---- */

static int64_t channel_dim(const struct product *p) {
    return p->axes == 0 ? p->result.count - 1 : 1;
}

static tn_dims for_each_axis(const tn_op_call *call, int arg, int64_t axes, int64_t otherwise) {
    tn_dims values = tn_arg_dims(call, arg);
    return values.count > 1 ? values : dims_repeated(values.count == 1 ? values.at[0] : otherwise, axes);
}

static bool describe_linear(const tn_op_call *call, struct product *p) {
    if (p->result.count == 0 || p->result.at[p->result.count - 1] != p->weight.at[1]) {
        tn_call_fail(call, TN_ERROR_SHAPE, "an input of shape %s does not fit a weight of shape %s",
                     tn_dims_text(p->result).text, tn_dims_text(p->weight).text);
        return false;
    }
    p->result.at[p->result.count - 1] = p->weight.at[0];
    return true;
}

static bool describe_conv(const tn_op_call *call, struct product *p) {
    int64_t axes = p->axes;
    tn_dims before = for_each_axis(call, PADDING, axes, 0), after = before;
    if (before.count == 2 * axes) {
        after = tn_dims_from(before.at + axes, axes);
        before.count = axes;
    }
    if (!check_axis_values(call, "`padding`", &before, axes, 0) ||
        !check_axis_values(call, "`padding`", &after, axes, 0))
        return false;
    p->stride = for_each_axis(call, STRIDE, axes, 1);
    p->dilation = for_each_axis(call, DILATION, axes, 1);
    p->padding = before;
    for (int64_t i = 0; i < axes; i++) {
        dims_insert(&p->padding, axes + i, after.at[i]);
        /* An empty axis must stay so, to be refused. */
        if (p->result.count == axes + 2 && p->result.at[2 + i] > 0 && p->result.at[2 + i] < INT64_MAX / 2)
            p->result.at[2 + i] += before.at[i] + after.at[i];
    }
    struct sliding_window window = {.stride = p->stride, .padding = dims_repeated(0, axes), .dilation = p->dilation};
    return convolved_shape(call, &window, p->groups, p->weight, &p->result);
}

/* Checks every argument but the weight itself. */
static bool describe(const tn_op_call *call, tn_dims weight, int64_t groups, struct product *p) {
    *p = (struct product){.weight = weight, .result = arg_shape(call, 0), .axes = weight.count - 2, .groups = groups};
    return check_quantized_operand(call, 0, "the input", true) &&
           check_packable(op_label(tn_call_op(call)), weight, groups) &&
           (p->axes == 0 ? describe_linear(call, p) : describe_conv(call, p)) &&
           check_scale(call, WEIGHT_SCALE, weight.at[0]) && check_shape(call, BIAS, "a bias", TN_DIMS(weight.at[0])) &&
           (arg_is_none(call, BIAS) || check_dtype(call, tn_arg_array(call, BIAS)->dtype, REALS)) &&
           check_quantized_output(call, OUTPUT) && check_quantized_residual(call, RESIDUAL) &&
           check_shape(call, RESIDUAL, "a residual", p->result);
}

/* Channels last. Strides that wrap belong to a shape that will be refused. */
static tn_dims result_strides(const struct product *p) {
    tn_dims strides = p->result;
    int64_t channels = channel_dim(p);
    uint64_t stride = (uint64_t)p->result.at[channels];
    for (int64_t dim = strides.count - 1; dim >= 0; dim--) {
        strides.at[dim] = dim == channels ? 1 : (int64_t)stride;
        stride *= dim == channels || p->result.at[dim] == 0 ? 1 : (uint64_t)p->result.at[dim];
    }
    return strides;
}

/* ---- Computing ---- */

static bool has_real_input(const tn_op_call *call) {
    return !is_byte(tn_arg_array(call, 0)->dtype);
}

static tn_quantized quantized_input(tn_op_call *call) {
    tn_quantized input = quantized_arg(call, 0);
    if (!has_real_input(call))
        return input;
    if (!input.scale)
        tn_choose_qparams(input.values, 0, UINT8_MAX, &input.scale, &input.zero_point);
    input.values = tn_quantize_per_tensor(input.values, input.scale, input.zero_point, TN_UINT8);
    return input;
}

/* Float64 holds every sum exactly. Rounding mends what a vendor's fast algorithm may lose. */
static tn_tensor *exact_sums(const struct product *p, tn_quantized input, tn_tensor *weight) {
    tn_tensor *x = centred(input.values, input.zero_point, TN_FLOAT64), *w = tn_to_dtype(weight, TN_FLOAT64);
    if (p->axes == 0)
        return tn_linear(x, w, NULL);
    tn_dims pad = {2 * p->axes, {0}}, none = dims_repeated(0, p->axes);
    for (int64_t i = 0; i < p->axes; i++) {
        pad.at[pad.count - 2 - 2 * i] = p->padding.at[i];
        pad.at[pad.count - 1 - 2 * i] = p->padding.at[p->axes + i];
    }
    return tn_round(CALL(convolution_op, TENSOR(tn_pad(x, pad, TN_PAD_CONSTANT, 0)), TENSOR(w), NONE, DIMS(&p->stride),
                         DIMS(&none), DIMS(&p->dilation), BOOL(false), DIMS(&none), INT(p->groups)));
}

static tn_tensor *multiply_by_ops(tn_op_call *call, const struct product *p, tn_tensor *weight) {
    tn_quantized input = quantized_input(call);
    tn_tensor *factors = tn_mul(qparam_along(input.scale, 0, 0), qparam_along(tn_arg_tensor(call, WEIGHT_SCALE), 0, 1));
    struct requantizing step = {.input = {exact_sums(p, input, weight), factors, NULL},
                                .residual = quantized_arg(call, RESIDUAL),
                                .bias = tn_arg_tensor(call, BIAS),
                                .axis = channel_dim(p),
                                .dtype = tn_tensor_dtype(input.values)};
    read_quantized_output(call, OUTPUT, &step);
    tn_tensor *values = requantize(&step);
    tn_tensor *result = tn_empty_strided(p->result, result_strides(p), tn_tensor_dtype(values), tn_call_device(call));
    tn_copy_(result, values);
    return result;
}

static void multiply_packed(tn_op_call *call, const struct product *p, tn_tensor *packed) {
    tn_quantized input = quantized_input(call);
    tn_value args[TN_MAX_ARGS];
    arg_values(call, args);
    args[0] = TENSOR(input.values);
    args[1] = TENSOR(input.scale);
    args[2] = TENSOR(input.zero_point);
    args[WEIGHT] = TENSOR(packed);
    args[STRIDE] = DIMS(&p->stride);
    args[PADDING] = DIMS(&p->padding);
    args[DILATION] = DIMS(&p->dilation);
    args[LAST] = DIMS(&p->weight);
    forward_call(call, &packed_quantized_product_op, args, LAST + 1);
}

/* ---- The primitive ---- */

static bool describe_packed(const tn_op_call *call, struct product *p) {
    const tn_array *input = tn_arg_array(call, 0), *packed = tn_arg_array(call, WEIGHT);
    tn_dims weight = tn_arg_dims(call, LAST);
    bool has_groups = weight.count > 2 && input->ndim > 1 && weight.at[1] > 0 && input->shape[1] > weight.at[1];
    if (!describe(call, weight, has_groups ? input->shape[1] / weight.at[1] : 1, p))
        return false;
    if (packed->dtype != TN_INT32 || !tn_dims_equal(tn_array_shape(packed), packed_bytes_shape(weight, p->groups)))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s %s is not the packed form of a weight of %s in %lld groups",
                     tn_dtype_name(packed->dtype), array_shape_text(packed).text, tn_dims_text(weight).text,
                     (long long)p->groups);
    return !tn_error();
}

static void packed_shape_rule(tn_op_call *call) {
    struct product p;
    if (!describe_packed(call, &p))
        return;
    tn_dtype bytes = has_real_input(call) ? TN_UINT8 : tn_arg_array(call, 0)->dtype;
    tn_dtype dtype = arg_is_none(call, OUTPUT) ? TN_FLOAT32 : bytes;
    tn_set_arg_dims(call, STRIDE, p.stride);
    tn_set_arg_dims(call, PADDING, p.padding);
    tn_set_arg_dims(call, DILATION, p.dilation);
    tn_require_arg(call, WEIGHT, TN_INT32, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, BIAS, TN_FLOAT32, TN_CONTIGUOUS_FORMAT);
    require_scales(call, WEIGHT_SCALE);
    if (has_real_input(call) || is_reference_engine())
        tn_skip_kernels(call);
    if (p.axes == 0)
        tn_require_arg(call, 0, bytes, TN_CONTIGUOUS_FORMAT);
    tn_define_result_strided(call, 0, dtype, p.result, result_strides(&p));
}

static void packed_compose(tn_op_call *call) {
    struct product p;
    if (!describe_packed(call, &p))
        return;
    tn_tensor *packed = tn_arg_tensor(call, WEIGHT);
    if (has_real_input(call) && tn_call_device(call).type == TN_DEVICE_CPU)
        multiply_packed(call, &p, packed);
    else
        tn_set_result(call, 0, multiply_by_ops(call, &p, unpack_bytes(packed, p.weight, p.groups)));
}

#define PRODUCT_ARGS                                                                                                   \
    "(Tensor input, Tensor? input_scale, Tensor? input_zero_point, Tensor weight, Tensor weight_scale, "               \
    "Tensor? bias=None, " OUTPUT_ARGS ", " RESIDUAL_ARGS
#define WINDOW_ARGS ", int[] stride=[], int[] padding=[], int[] dilation=[]"

const tn_op packed_quantized_product_op = {
    SCHEMA("_packed_quantized_product" PRODUCT_ARGS WINDOW_ARGS ", int[] weight_shape=[]) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_MIXES_DEVICES,
    .shape = packed_shape_rule,
    .compose = packed_compose,
};

/* ---- The ops ---- */

static bool check_rank(const tn_op *op, tn_dims weight) {
    bool is_linear = op == &quantized_linear_op;
    if (is_linear != (weight.count == 2))
        tn_error_set(TN_ERROR_SHAPE, "%s: expected a weight of %s dimensions, but got %s", op_label(op),
                     is_linear ? "2" : "3 to 5", tn_dims_text(weight).text);
    return !tn_error();
}

static void product_compose(tn_op_call *call) {
    tn_dims shape = arg_shape(call, WEIGHT);
    struct product p;
    if (!check_int8_weight(call, WEIGHT) || !check_rank(tn_call_op(call), shape) ||
        !describe(call, shape, shape.count > 2 ? tn_arg_int(call, LAST) : 1, &p))
        return;
    tn_tensor *weight = tn_arg_tensor(call, WEIGHT);
    if (tn_call_device(call).type == TN_DEVICE_CPU && !is_reference_engine())
        multiply_packed(call, &p, pack_bytes(weight, p.groups));
    else
        tn_set_result(call, 0, multiply_by_ops(call, &p, weight));
}

const tn_op quantized_linear_op = {
    SCHEMA("quantized_linear" PRODUCT_ARGS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = product_compose,
    .batch = batch_by_loop,
};
const tn_op quantized_conv_op = {
    SCHEMA("quantized_conv" PRODUCT_ARGS WINDOW_ARGS ", int groups=1) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = product_compose,
    .batch = batch_by_loop,
};

/* ---- Typed functions ---- */

/* An odd amount of padding has its extra zero at the end. What is wrong with the dilation is left for the op to say. */
static tn_dims same_padding(const tn_conv_options *conv, tn_dims weight) {
    int64_t axes = weight.count - 2;
    tn_dims padding = {2 * axes, {0}};
    for (int64_t i = 0; i < axes; i++) {
        int64_t stride = conv->stride.count > 0 ? conv->stride.at[conv->stride.count > 1 ? i : 0] : 1;
        int64_t dilation = conv->dilation.count > 0 ? conv->dilation.at[conv->dilation.count > 1 ? i : 0] : 1;
        int64_t total = dilation > 0 && dilation <= INT32_MAX ? dilation * (weight.at[2 + i] - 1) : 0;
        if (stride != 1)
            tn_error_set(TN_ERROR_ARGUMENT,
                         "quantized_conv: the padding \"same\" needs a stride of 1, but that is %lld",
                         (long long)stride);
        padding.at[i] = total / 2;
        padding.at[axes + i] = total - total / 2;
    }
    return padding;
}

static tn_tensor *multiply_with(const tn_op *op, tn_quantized input, tn_tensor *weight, tn_tensor *weight_scale,
                                tn_tensor *bias, tn_conv_options conv, const tn_quantized_options *given) {
    tn_quantized_options options = read_quantized_options(op, given, true);
    const tn_array *array = array_of(weight, op_label(op));
    if (!array)
        return NULL;
    tn_dims shape = tn_array_shape(array);
    if (!check_rank(op, shape) || !check_packable(op_label(op), shape, conv.groups))
        return NULL;
    if (conv.same_padding)
        conv.padding = same_padding(&conv, shape);
    tn_tensor *packed = array->device.type == TN_DEVICE_CPU ? options.packed_weight : NULL;
    tn_value args[] = {TENSOR(input.values),
                       TENSOR(input.scale),
                       TENSOR(input.zero_point),
                       TENSOR(packed ? packed : weight),
                       TENSOR(weight_scale),
                       TENSOR(bias),
                       TENSOR(options.output_scale),
                       TENSOR(options.output_zero_point),
                       quantized_activation(op, options.activation),
                       TENSOR(options.residual.values),
                       TENSOR(options.residual.scale),
                       TENSOR(options.residual.zero_point),
                       DIMS(&conv.stride),
                       DIMS(&conv.padding),
                       DIMS(&conv.dilation),
                       packed ? DIMS(&shape) : INT(conv.groups)};
    if (packed)
        return tn_call_tensor(&packed_quantized_product_op, args, LAST + 1);
    return tn_call_tensor(op, args, op == &quantized_linear_op ? STRIDE : LAST + 1);
}

tn_tensor *tn_quantized_linear(tn_quantized input, tn_tensor *weight, tn_tensor *weight_scale, tn_tensor *bias,
                               const tn_quantized_options *options) {
    return multiply_with(&quantized_linear_op, input, weight, weight_scale, bias, tn_conv_defaults(), options);
}

tn_tensor *tn_quantized_conv(tn_quantized input, tn_tensor *weight, tn_tensor *weight_scale, tn_tensor *bias,
                             const tn_conv_options *given, const tn_quantized_options *options) {
    tn_conv_options conv = tn_conv_defaults();
    options_read(&conv, sizeof conv, given, "quantized_conv");
    return multiply_with(&quantized_conv_op, input, weight, weight_scale, bias, conv, options);
}
