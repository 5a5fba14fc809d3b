/* Pooling of quantized images. */
#include "ops/windows/pooling.h"
#include "core/options.h"
#include "ops/quantized/quantized.h"

struct reduction {
    bool maximum, counts_padding;
    int64_t divisor; /* or TN_NONE */
    tn_tensor *zero_point;
};

/* Float32 moves an average that float64 has just missed back to its tie. */
static tn_tensor *pool_by_ops(const struct pooling *pooling, tn_tensor *input, struct reduction how) {
    if (how.maximum)
        return pool_maxima(*pooling, input, NULL, NULL);
    tn_dtype dtype = tn_tensor_dtype(input);
    tn_tensor *means =
        pool_averages(*pooling, centred(input, how.zero_point, TN_FLOAT64), how.counts_padding, how.divisor);
    tn_tensor *steps = tn_round(tn_to_dtype(means, TN_FLOAT32));
    if (how.zero_point)
        steps = tn_add(steps, qparam_along(how.zero_point, 0, 0));
    return tn_to_dtype(tn_clamp(steps, tn_int(least_byte(dtype)), tn_int(least_byte(dtype) + UINT8_MAX)), dtype);
}

static bool check_reduction(const tn_op_call *call, int zero_point_arg, int64_t divisor) {
    if (divisor != TN_NONE && divisor < 1)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "a divisor must be positive, but is %lld", (long long)divisor);
    return check_zero_point(call, zero_point_arg, 1) && !tn_error();
}

/* ---- The primitive, for a channels-last batch. With no kernel size, `size` is that of an adaptive pooling. ---- */

enum { ZERO_POINT = 1, SIZE, KERNEL, STRIDE, PADDING, DILATION, MAXIMUM, COUNTS_PADDING, DIVISOR, CEIL_MODE };

static bool describe_primitive(const tn_op_call *call, struct pooling *pooling) {
    struct sliding_window window = {tn_arg_dims(call, KERNEL), tn_arg_dims(call, STRIDE), tn_arg_dims(call, PADDING),
                                    tn_arg_dims(call, DILATION), tn_arg_int(call, CEIL_MODE)};
    if (window.kernel.count == 0)
        return adaptive_pooling(call, SIZE, pooling);
    if (!tn_arg_int(call, MAXIMUM) && !tn_dims_equal(window.dilation, dims_repeated(1, 2)))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "an average has no dilation");
    return check_window(call, &window, 2) && sliding_pooling(call, window, pooling);
}

static void pool_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    struct pooling pooling;
    if (!check_bytes(call, dtype, "the input") || !check_reduction(call, ZERO_POINT, tn_arg_int(call, DIVISOR)) ||
        !describe_primitive(call, &pooling))
        return;
    if (is_reference_engine())
        tn_skip_kernels(call);
    tn_require_arg(call, 0, dtype, TN_CHANNELS_LAST);
    tn_define_result(call, 0, dtype, pooling.result, TN_CHANNELS_LAST);
}

static void pool_compose(tn_op_call *call) {
    struct reduction how = {tn_arg_int(call, MAXIMUM), tn_arg_int(call, COUNTS_PADDING), tn_arg_int(call, DIVISOR),
                            tn_arg_tensor(call, ZERO_POINT)};
    struct pooling pooling;
    if (describe_primitive(call, &pooling))
        tn_set_result(call, 0, tn_clone_with(pool_by_ops(&pooling, tn_arg_tensor(call, 0), how), TN_CHANNELS_LAST));
}

const tn_op quantized_pool_op = {
    SCHEMA(
        "_quantized_pool2d(Tensor input, Tensor? zero_point, int[] size, int[] kernel_size, int[] stride, "
        "int[] padding, int[] dilation, bool maximum, bool count_include_pad, int? divisor, bool ceil_mode) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_MIXES_DEVICES,
    .shape = pool_shape,
    .compose = pool_compose,
};

/* ---- The ops ---- */

static void pool(tn_op_call *call, const struct pooling *pooling, struct reduction how) {
    const tn_array *input = tn_arg_array(call, 0);
    const struct sliding_window *window = &pooling->window;
    tn_dims size = spatial_sizes(pooling->result);
    if (!check_bytes(call, input->dtype, "the input"))
        return;
    if (tn_array_memory_format(input) != TN_CHANNELS_LAST)
        tn_set_result(call, 0, pool_by_ops(pooling, tn_arg_tensor(call, 0), how));
    else
        FORWARD(call, quantized_pool_op, tn_arg_value(call, 0), TENSOR(how.zero_point), DIMS(&size),
                DIMS(&window->kernel), DIMS(&window->stride), DIMS(&window->padding), DIMS(&window->dilation),
                BOOL(how.maximum), BOOL(how.counts_padding), INT(how.divisor), BOOL(window->ceil_mode));
}

static void max_compose(tn_op_call *call) {
    struct sliding_window window = {tn_arg_dims(call, 1), tn_arg_dims(call, 2), tn_arg_dims(call, 3),
                                    tn_arg_dims(call, 4), tn_arg_int(call, 5)};
    struct pooling pooling;
    if (sliding_pooling(call, window, &pooling))
        pool(call, &pooling, (struct reduction){.maximum = true, .divisor = TN_NONE});
}

static void average_compose(tn_op_call *call) {
    struct sliding_window window = {tn_arg_dims(call, 1), tn_arg_dims(call, 2), tn_arg_dims(call, 3),
                                    dims_repeated(1, 2), tn_arg_int(call, 4)};
    struct reduction how = {false, tn_arg_int(call, 5), tn_arg_int(call, 6), tn_arg_tensor(call, 7)};
    struct pooling pooling;
    if (check_reduction(call, 7, how.divisor) && sliding_pooling(call, window, &pooling))
        pool(call, &pooling, how);
}

static void adaptive_compose(tn_op_call *call) {
    struct pooling pooling;
    if (check_reduction(call, 2, TN_NONE) && adaptive_pooling(call, 1, &pooling))
        pool(call, &pooling, (struct reduction){.divisor = TN_NONE, .zero_point = tn_arg_tensor(call, 2)});
}

#define SLIDING_ARGS "(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, "

const tn_op quantized_max_pool2d_op = {
    SCHEMA("quantized_max_pool2d" SLIDING_ARGS "int[2] dilation=1, bool ceil_mode=False) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = max_compose,
};
const tn_op quantized_avg_pool2d_op = {
    SCHEMA("quantized_avg_pool2d" SLIDING_ARGS "bool ceil_mode=False, bool count_include_pad=True, "
           "int? divisor_override=None, Tensor? zero_point=None) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = average_compose,
};
const tn_op quantized_adaptive_avg_pool2d_op = {
    SCHEMA("quantized_adaptive_avg_pool2d(Tensor self, int[2] output_size, Tensor? zero_point=None) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = adaptive_compose,
};

/* ---- Typed functions ---- */

tn_tensor *tn_quantized_max_pool2d(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *given) {
    tn_max_pool_options options = tn_max_pool_defaults();
    options_read(&options, sizeof options, given, "quantized_max_pool2d");
    return CALL(quantized_max_pool2d_op, TENSOR(input), DIMS(&kernel_size), DIMS(&options.stride),
                DIMS(&options.padding), DIMS(&options.dilation), BOOL(options.ceil_mode));
}

tn_tensor *tn_quantized_avg_pool2d(tn_tensor *input, tn_tensor *zero_point, tn_dims kernel_size,
                                   const tn_avg_pool_options *given) {
    tn_avg_pool_options options = tn_avg_pool_defaults();
    options_read(&options, sizeof options, given, "quantized_avg_pool2d");
    return CALL(quantized_avg_pool2d_op, TENSOR(input), DIMS(&kernel_size), DIMS(&options.stride),
                DIMS(&options.padding), BOOL(options.ceil_mode), BOOL(options.count_include_pad),
                INT(options.divisor_override), TENSOR(zero_point));
}

tn_tensor *tn_quantized_adaptive_avg_pool2d(tn_tensor *input, tn_tensor *zero_point, tn_dims output_size) {
    return CALL(quantized_adaptive_avg_pool2d_op, TENSOR(input), DIMS(&output_size), TENSOR(zero_point));
}
