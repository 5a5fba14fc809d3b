/* Checking and reading the arguments of quantized ops. */
#include "core/options.h"
#include "ops/quantized/quantized.h"

static const char *const activations[] = {"none", "relu", "relu6", NULL};

bool check_bytes(const tn_op_call *call, tn_dtype dtype, const char *name) {
    if (!is_byte(dtype))
        tn_call_fail(call, TN_ERROR_DTYPE, "%s must be int8 or uint8, but is %s", name, tn_dtype_name(dtype));
    return is_byte(dtype);
}

bool check_byte_range(const tn_op_call *call, int64_t quant_min, int64_t quant_max, tn_dtype dtype) {
    if (!check_bytes(call, dtype, "`dtype`"))
        return false;
    if (quant_min < least_byte(dtype) || quant_max > least_byte(dtype) + UINT8_MAX || quant_min > quant_max)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%lld to %lld is not a range of %s", (long long)quant_min,
                     (long long)quant_max, tn_dtype_name(dtype));
    return !tn_error();
}

static bool check_parameter(const tn_op_call *call, int arg, int64_t channels, const char *name, enum dtype_set kinds) {
    const tn_array *array = tn_arg_array(call, arg);
    if (!array)
        return true;
    if (!(kinds >> dtype_category(array->dtype) & 1))
        tn_call_fail(call, TN_ERROR_DTYPE, "a %s cannot be %s", name, tn_dtype_name(array->dtype));
    else if (array->numel != 1 && channels == 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected one %s, but got %s", name, array_shape_text(array).text);
    else if (array->numel != 1 && (array->ndim != 1 || array->numel != channels))
        tn_call_fail(call, TN_ERROR_SHAPE, "expected one %s or a vector of %lld, but got %s", name, (long long)channels,
                     array_shape_text(array).text);
    return !tn_error();
}

bool check_scale(const tn_op_call *call, int arg, int64_t channels) {
    return check_parameter(call, arg, channels, "scale", SIGNED_ORDERED);
}

bool check_zero_point(const tn_op_call *call, int arg, int64_t channels) {
    return check_parameter(call, arg, channels, "zero point", INTEGERS);
}

static bool check_pair(const tn_op_call *call, int arg, const char *name) {
    if (arg_is_none(call, arg) && !arg_is_none(call, arg + 1))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s has a zero point, but no scale", name);
    return check_scale(call, arg, 1) && check_zero_point(call, arg + 1, 1) && !tn_error();
}

bool check_quantized_operand(const tn_op_call *call, int arg, const char *name, bool may_be_real) {
    tn_dtype dtype = tn_arg_array(call, arg)->dtype;
    if (!(may_be_real && dtype_category(dtype) == CATEGORY_REAL) && check_bytes(call, dtype, name) &&
        arg_is_none(call, arg + 1))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s is %s, but has no scale", name, tn_dtype_name(dtype));
    return check_pair(call, arg + 1, name);
}

bool check_quantized_activation(const tn_op_call *call, int arg) {
    return arg_choice(call, arg, activations) >= 0;
}

bool check_quantized_output(const tn_op_call *call, int arg) {
    return check_pair(call, arg, "the output") && check_quantized_activation(call, arg + 2);
}

bool check_quantized_residual(const tn_op_call *call, int arg) {
    const tn_array *residual = tn_arg_array(call, arg);
    if (residual && residual->dtype != TN_FLOAT32)
        return check_quantized_operand(call, arg, "a residual that is not float32", false);
    if (!arg_is_none(call, arg + 1) || !arg_is_none(call, arg + 2))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "only a quantized residual can have a scale or a zero point");
    return !tn_error();
}

bool check_int8_weight(const tn_op_call *call, int arg) {
    const tn_array *weight = tn_arg_array(call, arg);
    if (weight->dtype != TN_INT8)
        tn_call_fail(call, TN_ERROR_DTYPE, "the weight must be int8, but is %s", tn_dtype_name(weight->dtype));
    return !tn_error();
}

void require_scales(tn_op_call *call, int arg) {
    const tn_array *scales = tn_arg_array(call, arg);
    if (scales && scales->numel != 1)
        tn_require_arg(call, arg, TN_FLOAT32, TN_CONTIGUOUS_FORMAT);
}

tn_quantized quantized_arg(tn_op_call *call, int arg) {
    return (tn_quantized){tn_arg_tensor(call, arg), tn_arg_tensor(call, arg + 1), tn_arg_tensor(call, arg + 2)};
}

void read_quantized_output(tn_op_call *call, int arg, struct requantizing *step) {
    step->output_scale = tn_arg_tensor(call, arg);
    step->output_zero_point = tn_arg_tensor(call, arg + 1);
    step->activation = tn_arg_string(call, arg + 2);
}

/* ---- Options ---- */

static const tn_quantized_options defaults = {.size = sizeof defaults};

void tn_quantized_options_init(tn_quantized_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_quantized_options read_quantized_options(const tn_op *op, const tn_quantized_options *given, bool is_product) {
    tn_quantized_options options = defaults;
    options_read(&options, sizeof options, given, op_label(op));
    if (!is_product && (options.residual.values || options.packed_weight))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: only a product takes a residual or a packed weight", op_label(op));
    return options;
}

tn_value quantized_activation(const tn_op *op, tn_quantized_activation activation) {
    return choice_value(op, "tn_quantized_activation", activation, activations);
}
