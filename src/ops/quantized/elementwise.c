/* Quantized sums and batch norm. */
#include "ops/quantized/quantized.h"

static void add_compose(tn_op_call *call) {
    enum { OTHER = 3, OUTPUT = 6 };
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims shape = tn_array_shape(self);
    if (!check_quantized_operand(call, 0, "`self`", false) || !check_quantized_operand(call, OTHER, "`other`", false) ||
        !check_quantized_output(call, OUTPUT) || !broadcast_with(call, &shape, tn_arg_array(call, OTHER)))
        return;
    struct requantizing step = {
        .input = quantized_arg(call, 0), .residual = quantized_arg(call, OTHER), .dtype = self->dtype};
    /* The sum is laid out like its first term. */
    if (!tn_dims_equal(shape, tn_array_shape(self))) {
        step.input = quantized_arg(call, OTHER);
        step.residual = quantized_arg(call, 0);
        step.input.values = tn_expand(step.input.values, shape);
    }
    read_quantized_output(call, OUTPUT, &step);
    tn_set_result(call, 0, requantize(&step));
}

const tn_op quantized_add_op = {
    SCHEMA("quantized_add(Tensor self, Tensor self_scale, Tensor? self_zero_point, Tensor other, Tensor other_scale, "
           "Tensor? other_zero_point, " OUTPUT_ARGS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = add_compose,
};

enum { MEAN = 3, VARIANCE, WEIGHT, BIAS, NORM_OUTPUT, EPS = NORM_OUTPUT + 3 };

static bool check_statistics(const tn_op_call *call) {
    static const char *const names[] = {"a running mean", "a running variance", "a weight", "a bias"};
    const tn_array *input = tn_arg_array(call, 0);
    if (input->ndim < 2) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of [N, C, ...], but got %s",
                     array_shape_text(input).text);
        return false;
    }
    for (int arg = MEAN; arg <= BIAS; arg++)
        if (!arg_is_none(call, arg) && (!check_dtype(call, tn_arg_array(call, arg)->dtype, REALS) ||
                                        !check_shape(call, arg, names[arg - MEAN], TN_DIMS(input->shape[1]))))
            return false;
    return true;
}

static tn_tensor *float_arg(tn_op_call *call, int arg, double otherwise) {
    return arg_is_none(call, arg) ? tn_float(otherwise) : tn_to_dtype(tn_arg_tensor(call, arg), TN_FLOAT32);
}

static void batch_norm_compose(tn_op_call *call) {
    if (!check_quantized_operand(call, 0, "the input", false) || !check_statistics(call) ||
        !check_quantized_output(call, NORM_OUTPUT))
        return;
    tn_tensor *deviation = tn_sqrt(tn_add(float_arg(call, VARIANCE, 1), tn_float(tn_arg_float(call, EPS))));
    tn_tensor *gain = tn_div(float_arg(call, WEIGHT, 1), deviation);
    struct requantizing step = {.input = quantized_arg(call, 0),
                                .bias = tn_sub(float_arg(call, BIAS, 0), tn_mul(float_arg(call, MEAN, 0), gain)),
                                .axis = 1,
                                .dtype = tn_arg_array(call, 0)->dtype};
    step.input.scale = tn_mul(gain, qparam_along(step.input.scale, 0, 0));
    read_quantized_output(call, NORM_OUTPUT, &step);
    tn_set_result(call, 0, requantize(&step));
}

const tn_op quantized_batch_norm_op = {
    SCHEMA("quantized_batch_norm(Tensor input, Tensor input_scale, Tensor? input_zero_point, Tensor running_mean, "
           "Tensor running_var, Tensor? weight=None, Tensor? bias=None, " OUTPUT_ARGS ", float eps=1e-05) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = batch_norm_compose,
};

/* ---- Typed functions ---- */

tn_tensor *tn_quantized_add(tn_quantized a, tn_quantized b, const tn_quantized_options *given) {
    tn_quantized_options options = read_quantized_options(&quantized_add_op, given, false);
    return CALL(quantized_add_op, TENSOR(a.values), TENSOR(a.scale), TENSOR(a.zero_point), TENSOR(b.values),
                TENSOR(b.scale), TENSOR(b.zero_point), TENSOR(options.output_scale), TENSOR(options.output_zero_point),
                quantized_activation(&quantized_add_op, options.activation));
}

tn_tensor *tn_quantized_batch_norm(tn_quantized input, tn_tensor *running_mean, tn_tensor *running_var,
                                   tn_tensor *weight, tn_tensor *bias, double eps, const tn_quantized_options *given) {
    tn_quantized_options options = read_quantized_options(&quantized_batch_norm_op, given, false);
    return CALL(quantized_batch_norm_op, TENSOR(input.values), TENSOR(input.scale), TENSOR(input.zero_point),
                TENSOR(running_mean), TENSOR(running_var), TENSOR(weight), TENSOR(bias), TENSOR(options.output_scale),
                TENSOR(options.output_zero_point), quantized_activation(&quantized_batch_norm_op, options.activation),
                FLOAT(eps));
}
