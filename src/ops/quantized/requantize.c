/* The one step between bytes and reals. Conversions, sums and batch norm are calls of it, and it ends every product.
   Its composed form is the definition: the CPU's kernels round wherever these ops do. */
#include "ops/quantized/quantized.h"

#include <string.h>

enum { SCALE = 1, ZERO_POINT, BIAS, AXIS, DTYPE, OUTPUT, RESIDUAL = OUTPUT + 3, QUANT_MIN = RESIDUAL + 3, QUANT_MAX };

tn_tensor *qparam_along(tn_tensor *parameter, int64_t axis, int64_t ndim) {
    if (!parameter)
        return NULL;
    tn_tensor *reals = tn_to_dtype(parameter, TN_FLOAT32);
    return tn_numel(reals) == 1 ? tn_reshape(reals, TN_NO_DIMS) : lay_along(reals, axis, ndim);
}

tn_tensor *centred(tn_tensor *values, tn_tensor *zero_point, tn_dtype dtype) {
    tn_tensor *reals = tn_to_dtype(values, dtype);
    return zero_point ? tn_sub(reals, qparam_along(zero_point, 0, 0)) : reals;
}

static tn_tensor *as_reals(tn_quantized operand, int64_t axis) {
    tn_tensor *reals = tn_to_dtype(operand.values, TN_FLOAT32);
    if (operand.zero_point)
        reals = tn_sub(reals, qparam_along(operand.zero_point, axis, tn_dim(reals)));
    return operand.scale ? tn_mul(reals, qparam_along(operand.scale, axis, tn_dim(reals))) : reals;
}

tn_tensor *nearest_steps(tn_tensor *reals, tn_tensor *scale, tn_tensor *zero_point, int64_t axis) {
    int64_t ndim = tn_dim(reals);
    tn_tensor *steps = tn_round(tn_mul(tn_to_dtype(reals, TN_FLOAT32), tn_reciprocal(qparam_along(scale, axis, ndim))));
    return zero_point ? tn_add(steps, qparam_along(zero_point, axis, ndim)) : steps;
}

static tn_tensor *requantize_by_ops(const struct requantizing *step) {
    tn_tensor *reals = as_reals(step->input, step->axis);
    if (step->bias)
        reals = tn_add(reals, qparam_along(step->bias, step->axis, tn_dim(reals)));
    if (step->residual.values)
        reals = tn_add(reals, as_reals(step->residual, 0));
    if (step->activation && strcmp(step->activation, "none") != 0)
        reals = tn_clamp(reals, tn_int(0), strcmp(step->activation, "relu6") == 0 ? tn_int(6) : NULL);
    if (!step->output_scale)
        return reals;
    int64_t least = step->is_narrowed ? step->quant_min : least_byte(step->dtype);
    int64_t most = step->is_narrowed ? step->quant_max : least + UINT8_MAX;
    tn_tensor *steps = nearest_steps(reals, step->output_scale, step->output_zero_point, step->axis);
    return tn_to_dtype(tn_clamp_max(tn_fmax(steps, tn_int(least)), tn_int(most)), step->dtype);
}

tn_tensor *requantize(const struct requantizing *step) {
    return CALL(requantize_op, TENSOR(step->input.values), TENSOR(step->input.scale), TENSOR(step->input.zero_point),
                TENSOR(step->bias), INT(step->axis), INT(step->output_scale ? step->dtype : TN_FLOAT32),
                TENSOR(step->output_scale), TENSOR(step->output_zero_point),
                STRING(step->activation ? step->activation : "none"), TENSOR(step->residual.values),
                TENSOR(step->residual.scale), TENSOR(step->residual.zero_point),
                INT(step->is_narrowed ? step->quant_min : TN_NONE), INT(step->is_narrowed ? step->quant_max : TN_NONE));
}

/* ---- The primitive ---- */

static bool check_result(const tn_op_call *call, int64_t channels) {
    tn_dtype dtype = (tn_dtype)tn_arg_int(call, DTYPE);
    if (!arg_is_none(call, OUTPUT))
        return check_scale(call, OUTPUT, channels) && check_zero_point(call, OUTPUT + 1, channels) &&
               (arg_is_none(call, QUANT_MIN)
                    ? check_bytes(call, dtype, "`dtype`")
                    : check_byte_range(call, tn_arg_int(call, QUANT_MIN), tn_arg_int(call, QUANT_MAX), dtype)) &&
               check_quantized_activation(call, OUTPUT + 2);
    if (dtype != TN_FLOAT32 || !arg_is_none(call, QUANT_MIN))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "with no output scale, the result is float32 and has no range");
    return check_quantized_output(call, OUTPUT);
}

static void requantize_shape(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0), *residual = tn_arg_array(call, RESIDUAL);
    bool is_real = dtype_category(input->dtype) == CATEGORY_REAL;
    int64_t axis = tn_arg_dim(call, AXIS, input->ndim);
    if (axis < 0 || !(is_real || check_bytes(call, input->dtype, "the input")))
        return;
    int64_t channels = size_along(input, axis);
    tn_dims shape = tn_array_shape(input);
    if (!check_scale(call, SCALE, channels) || !check_zero_point(call, ZERO_POINT, channels) ||
        !check_shape(call, BIAS, "a bias", TN_DIMS(channels)) || !check_result(call, channels) ||
        !check_quantized_residual(call, RESIDUAL) || (residual && !broadcast_with(call, &shape, residual)) ||
        !check_shape(call, 0, "an input", shape))
        return;
    if ((is_real && !arg_is_none(call, ZERO_POINT)) || is_reference_engine())
        tn_skip_kernels(call);
    if (is_real)
        tn_require_arg(call, 0, TN_FLOAT32, TN_PRESERVE_FORMAT);
    require_scales(call, SCALE);
    tn_require_arg(call, BIAS, TN_FLOAT32, TN_CONTIGUOUS_FORMAT);
    tn_define_result_like(call, 0, (tn_dtype)tn_arg_int(call, DTYPE), 0);
}

static void requantize_compose(tn_op_call *call) {
    struct requantizing step = {.input = quantized_arg(call, 0),
                                .residual = quantized_arg(call, RESIDUAL),
                                .bias = tn_arg_tensor(call, BIAS),
                                .axis = tn_arg_int(call, AXIS),
                                .dtype = (tn_dtype)tn_arg_int(call, DTYPE),
                                .is_narrowed = !arg_is_none(call, QUANT_MIN),
                                .quant_min = tn_arg_int(call, QUANT_MIN),
                                .quant_max = tn_arg_int(call, QUANT_MAX)};
    read_quantized_output(call, OUTPUT, &step);
    tn_tensor *result = tn_empty_result(call, 0);
    tn_copy_(result, requantize_by_ops(&step));
    tn_set_result(call, 0, result);
}

const tn_op requantize_op = {
    SCHEMA("_requantize(Tensor input, Tensor? scale, Tensor? zero_point, Tensor? bias, int axis, ScalarType "
           "dtype, " OUTPUT_ARGS ", " RESIDUAL_ARGS ", int? quant_min=None, int? quant_max=None) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_MIXES_DEVICES,
    .shape = requantize_shape,
    .compose = requantize_compose,
};
