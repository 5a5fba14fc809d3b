/* Quantizing, dequantizing, fake quantization, and the choice of a scale. The schemas are those of PyTorch's
   quantized_decomposed ops. The per-channel ones have `axis` as argument 3, and otherwise the same arguments. */
#include "ops/quantized/quantized.h"

#include <string.h>

enum { SCALE = 1, ZERO_POINT, AXIS };

static bool is_per_channel(const tn_op_call *call) {
    return strstr(tn_call_op(call)->schema, "per_channel") != NULL;
}

/* Checks the scale and the zero point. Returns the position of `quant_min`, or 0 after an error. */
static int read_axis(tn_op_call *call, int64_t *axis) {
    bool per_channel = is_per_channel(call);
    *axis = per_channel ? arg_existing_dim(call, AXIS) : 0;
    if (*axis < 0)
        return 0;
    int64_t channels = per_channel ? tn_arg_array(call, 0)->shape[*axis] : 1;
    return check_scale(call, SCALE, channels) && check_zero_point(call, ZERO_POINT, channels) ? AXIS + per_channel : 0;
}

/* ---- Quantizing ---- */

static void quantize_compose(tn_op_call *call) {
    struct requantizing step = {.input = {tn_arg_tensor(call, 0), NULL, NULL},
                                .output_scale = tn_arg_tensor(call, SCALE),
                                .output_zero_point = tn_arg_tensor(call, ZERO_POINT),
                                .is_narrowed = true};
    int range = read_axis(call, &step.axis);
    if (!range || !check_dtype(call, tn_arg_array(call, 0)->dtype, REALS))
        return;
    step.quant_min = tn_arg_int(call, range);
    step.quant_max = tn_arg_int(call, range + 1);
    step.dtype = (tn_dtype)tn_arg_int(call, range + 2);
    if (check_byte_range(call, step.quant_min, step.quant_max, step.dtype))
        tn_set_result(call, 0, requantize(&step));
}

#define PER_TENSOR "(Tensor input, Tensor scale, Tensor? zero_point"
#define PER_CHANNEL "(Tensor input, Tensor scales, Tensor? zero_points, int axis"
#define RANGE ", int quant_min, int quant_max"
#define DECOMPOSED "quantized_decomposed::"

const tn_op quantize_per_tensor_op = {
    SCHEMA("quantize_per_tensor" PER_TENSOR RANGE ", ScalarType dtype) -> Tensor"),
    .aliases = DECOMPOSED "quantize_per_tensor " DECOMPOSED "quantize_per_tensor.tensor",
    .tags = TN_OP_NO_GRADIENT,
    .compose = quantize_compose,
};
const tn_op quantize_per_channel_op = {
    SCHEMA("quantize_per_channel" PER_CHANNEL RANGE ", ScalarType dtype) -> Tensor"),
    .aliases = DECOMPOSED "quantize_per_channel",
    .tags = TN_OP_NO_GRADIENT,
    .compose = quantize_compose,
};

/* ---- Dequantizing. The range has no effect. ---- */

static void dequantize_compose(tn_op_call *call) {
    struct requantizing step = {.input = quantized_arg(call, 0)};
    int range = read_axis(call, &step.axis);
    tn_dtype given = tn_arg_array(call, 0)->dtype;
    if (!range || !check_bytes(call, given, "the input"))
        return;
    tn_dtype stated = arg_dtype(call, range + 2, given), wanted = arg_dtype(call, range + 3, TN_FLOAT32);
    if (stated != given)
        tn_call_fail(call, TN_ERROR_DTYPE, "`dtype` is %s, but the input is %s", tn_dtype_name(stated),
                     tn_dtype_name(given));
    else if (check_dtype(call, wanted, REALS))
        tn_set_result(call, 0, tn_to_dtype(requantize(&step), wanted));
}

#define DEQUANTIZED                                                                                                    \
    ", int? quant_min=None, int? quant_max=None, ScalarType? dtype=None, *, ScalarType? out_dtype=None) -> Tensor"

const tn_op dequantize_per_tensor_op = {
    SCHEMA("dequantize_per_tensor" PER_TENSOR "=None" DEQUANTIZED),
    .aliases = DECOMPOSED "dequantize_per_tensor " DECOMPOSED "dequantize_per_tensor.tensor",
    .tags = TN_OP_NO_GRADIENT,
    .compose = dequantize_compose,
};
const tn_op dequantize_per_channel_op = {
    SCHEMA("dequantize_per_channel" PER_CHANNEL DEQUANTIZED),
    .aliases = DECOMPOSED "dequantize_per_channel",
    .tags = TN_OP_NO_GRADIENT,
    .compose = dequantize_compose,
};

/* ---- Fake quantization ---- */

static bool check_order(const tn_op_call *call, int64_t quant_min, int64_t quant_max) {
    if (quant_min >= quant_max || quant_min < INT32_MIN || quant_max > INT32_MAX)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%lld to %lld is not a range of two or more 32-bit integers",
                     (long long)quant_min, (long long)quant_max);
    return !tn_error();
}

/* A range that a byte can hold takes two passes, and any other a pass for each op. */
static void fake_quantize_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    tn_quantized operand = quantized_arg(call, 0);
    int64_t axis;
    int range = read_axis(call, &axis);
    if (!range || !check_dtype(call, dtype, REALS))
        return;
    int64_t least = tn_arg_int(call, range), most = tn_arg_int(call, range + 1);
    if (!check_order(call, least, most))
        return;
    struct requantizing there = {.input = {operand.values, NULL, NULL},
                                 .output_scale = operand.scale,
                                 .output_zero_point = operand.zero_point,
                                 .axis = axis,
                                 .dtype = least < 0 ? TN_INT8 : TN_UINT8,
                                 .is_narrowed = true,
                                 .quant_min = least,
                                 .quant_max = most};
    if (least >= INT8_MIN && most <= least_byte(there.dtype) + UINT8_MAX) {
        operand.values = requantize(&there);
    } else {
        tn_tensor *steps = nearest_steps(operand.values, operand.scale, operand.zero_point, axis);
        operand.values = tn_clamp_max(tn_fmax(steps, tn_int(least)), tn_int(most));
    }
    tn_set_result(call, 0, tn_to_dtype(requantize(&(struct requantizing){.input = operand, .axis = axis}), dtype));
}

static void pass_where_unclamped(tn_backward_step *step, int64_t axis, int range) {
    if (!tn_needs_grad(step, 0))
        return;
    tn_tensor *steps = nearest_steps(tn_detach(tn_saved_arg(step, 0)), tn_detach(tn_saved_arg(step, SCALE)),
                                     tn_saved_arg(step, ZERO_POINT), axis);
    tn_tensor *clamped = tn_clamp(steps, tn_int(tn_saved_int(step, range)), tn_int(tn_saved_int(step, range + 1)));
    tn_set_arg_grad(step, 0, tn_where(tn_eq(steps, clamped), tn_result_grad(step, 0), tn_int(0)));
}

static void per_tensor_derivative(tn_backward_step *step) {
    pass_where_unclamped(step, 0, AXIS);
}

static void per_channel_derivative(tn_backward_step *step) {
    int64_t axis = tn_saved_int(step, AXIS);
    pass_where_unclamped(step, axis < 0 ? axis + tn_saved_array(step, 0)->ndim : axis, AXIS + 1);
}

#define FAKE_ARGS "(Tensor self, Tensor scale, Tensor? zero_point"
#define FAKE_SAVES .saves = {TN_SAVE_ARG(0) | TN_SAVE_ARG(SCALE) | TN_SAVE_ARG(ZERO_POINT)}

const tn_op fake_quantize_per_tensor_op = {
    SCHEMA("fake_quantize_per_tensor_affine" FAKE_ARGS RANGE ") -> Tensor"),
    .aliases = "fake_quantize_per_tensor_affine.tensor_qparams",
    .compose = fake_quantize_compose,
    .derivative = per_tensor_derivative,
    FAKE_SAVES,
};
const tn_op fake_quantize_per_channel_op = {
    SCHEMA("fake_quantize_per_channel_affine" FAKE_ARGS ", int axis" RANGE ") -> Tensor"),
    .compose = fake_quantize_compose,
    .derivative = per_channel_derivative,
    FAKE_SAVES,
};

/* ---- Choosing a scale. `dtype` has no effect. ---- */

static void choose_qparams_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    int64_t least = tn_arg_int(call, 1), most = tn_arg_int(call, 2);
    if (!check_dtype(call, input->dtype, REALS) || !check_order(call, least, most))
        return;
    tn_tensor *low = NULL, *high = NULL;
    tn_aminmax(input->numel > 0 ? tn_arg_tensor(call, 0) : tn_zeros(TN_NO_DIMS, TN_FLOAT32, input->device), TN_NONE,
               false, &low, &high);
    low = tn_clamp_max(tn_to_dtype(low, TN_FLOAT32), tn_int(0));
    high = tn_clamp_min(tn_to_dtype(high, TN_FLOAT32), tn_int(0));
    tn_tensor *scale = tn_clamp_min(tn_div(tn_sub(high, low), tn_int(most - least)), tn_float(tn_arg_float(call, 3)));
    tn_tensor *zero_point = tn_sub(tn_int(least), tn_round(tn_div(low, scale)));
    tn_set_result(call, 0, scale);
    tn_set_result(call, 1, tn_to_dtype(tn_clamp_max(tn_fmax(zero_point, tn_int(least)), tn_int(most)), TN_INT32));
}

const tn_op choose_qparams_op = {
    SCHEMA("choose_qparams(Tensor input" RANGE ", float eps=1.1920928955078125e-07, ScalarType? dtype=None) "
           "-> (Tensor, Tensor)"),
    .aliases = DECOMPOSED "choose_qparams.tensor",
    .tags = TN_OP_NO_GRADIENT,
    .compose = choose_qparams_compose,
};

/* ---- Typed functions ---- */

tn_tensor *tn_quantize_per_tensor(tn_tensor *input, tn_tensor *scale, tn_tensor *zero_point, tn_dtype dtype) {
    int64_t least = least_byte(dtype);
    return tn_quantize_per_tensor_with(input, scale, zero_point, least, least + UINT8_MAX, dtype);
}

tn_tensor *tn_quantize_per_tensor_with(tn_tensor *input, tn_tensor *scale, tn_tensor *zero_point, int64_t quant_min,
                                       int64_t quant_max, tn_dtype dtype) {
    return CALL(quantize_per_tensor_op, TENSOR(input), TENSOR(scale), TENSOR(zero_point), INT(quant_min),
                INT(quant_max), INT(dtype));
}

tn_tensor *tn_quantize_per_channel(tn_tensor *input, tn_tensor *scales, tn_tensor *zero_points, int64_t axis,
                                   tn_dtype dtype) {
    int64_t least = least_byte(dtype);
    return tn_quantize_per_channel_with(input, scales, zero_points, axis, least, least + UINT8_MAX, dtype);
}

tn_tensor *tn_quantize_per_channel_with(tn_tensor *input, tn_tensor *scales, tn_tensor *zero_points, int64_t axis,
                                        int64_t quant_min, int64_t quant_max, tn_dtype dtype) {
    return CALL(quantize_per_channel_op, TENSOR(input), TENSOR(scales), TENSOR(zero_points), INT(axis), INT(quant_min),
                INT(quant_max), INT(dtype));
}

tn_tensor *tn_dequantize_per_tensor(tn_tensor *input, tn_tensor *scale, tn_tensor *zero_point) {
    return CALL(dequantize_per_tensor_op, TENSOR(input), TENSOR(scale), TENSOR(zero_point));
}

tn_tensor *tn_dequantize_per_channel(tn_tensor *input, tn_tensor *scales, tn_tensor *zero_points, int64_t axis) {
    return CALL(dequantize_per_channel_op, TENSOR(input), TENSOR(scales), TENSOR(zero_points), INT(axis));
}

tn_tensor *tn_fake_quantize_per_tensor_affine(tn_tensor *input, tn_tensor *scale, tn_tensor *zero_point,
                                              int64_t quant_min, int64_t quant_max) {
    return CALL(fake_quantize_per_tensor_op, TENSOR(input), TENSOR(scale), TENSOR(zero_point), INT(quant_min),
                INT(quant_max));
}

tn_tensor *tn_fake_quantize_per_channel_affine(tn_tensor *input, tn_tensor *scales, tn_tensor *zero_points,
                                               int64_t axis, int64_t quant_min, int64_t quant_max) {
    return CALL(fake_quantize_per_channel_op, TENSOR(input), TENSOR(scales), TENSOR(zero_points), INT(axis),
                INT(quant_min), INT(quant_max));
}

tn_status tn_choose_qparams(tn_tensor *input, int64_t quant_min, int64_t quant_max, tn_tensor **scale,
                            tn_tensor **zero_point) {
    return call_for_pair(&choose_qparams_op, TN_ARGS(TENSOR(input), INT(quant_min), INT(quant_max)), scale, zero_point);
}
