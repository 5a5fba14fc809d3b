/* ATen's ops for the gradients of convolutions and poolings, which an exported training graph calls. The tape does not:
   it calls the primitives. */
#include "ops/windows/window.h"

/* ---- Convolution ---- */

enum { GRAD, INPUT, WEIGHT, STRIDE = 4, PADDING, DILATION, TRANSPOSED, OUTPUT_PADDING, GROUPS, MASK };

/* A value for each axis, after `row` for the one row of a sequence. */
static tn_dims axis_values(const tn_op_call *call, int arg, int64_t row) {
    int64_t axes = tn_arg_array(call, INPUT)->ndim - 2;
    tn_dims values = tn_arg_dims(call, arg);
    values = values.count == 1 ? dims_repeated(values.at[0], axes) : values;
    if (axes == 1 && values.count == 1)
        dims_insert(&values, 0, row);
    return values;
}

static tn_tensor *as_images(tn_op_call *call, int arg) {
    return tn_arg_array(call, arg)->ndim == 3 ? tn_unsqueeze(tn_arg_tensor(call, arg), 2) : tn_arg_tensor(call, arg);
}

/* `like` gives the shape of the result; or is NULL, for the primitive that finds it. */
static tn_tensor *by_primitive(tn_op_call *call, const tn_op *op, tn_tensor *first, tn_tensor *second,
                               tn_tensor *like) {
    tn_dims shape = like ? tn_shape(like) : TN_NO_DIMS, stride = axis_values(call, STRIDE, 1);
    tn_dims padding = axis_values(call, PADDING, 0), dilation = axis_values(call, DILATION, 1);
    tn_tensor *result = CALL(*op, TENSOR(first), TENSOR(second), like ? DIMS(&shape) : NONE, DIMS(&stride),
                             DIMS(&padding), DIMS(&dilation), tn_arg_value(call, GROUPS), BOOL(false));
    return tn_arg_array(call, INPUT)->ndim == 3 ? tn_squeeze_dim(result, 2) : result;
}

static tn_tensor *input_gradient(tn_op_call *call) {
    tn_tensor *grad = as_images(call, GRAD), *weight = as_images(call, WEIGHT);
    if (!tn_arg_int(call, TRANSPOSED))
        return by_primitive(call, &conv_backward_input_op, grad, weight, as_images(call, INPUT));
    /* Once `output_padding` reaches the stride, the convolution is longer than the input. */
    tn_tensor *result = by_primitive(call, &conv_forward_op, grad, weight, NULL);
    const tn_array *input = tn_arg_array(call, INPUT);
    for (int dim = 2; dim < input->ndim; dim++)
        result = tn_narrow(result, dim, 0, input->shape[dim]);
    return result;
}

static tn_tensor *weight_gradient(tn_op_call *call) {
    tn_tensor *grad = as_images(call, GRAD), *input = as_images(call, INPUT), *weight = as_images(call, WEIGHT);
    if (!tn_arg_int(call, TRANSPOSED))
        return by_primitive(call, &conv_backward_weight_op, grad, input, weight);
    tn_dims extra = axis_values(call, OUTPUT_PADDING, 0), stride = axis_values(call, STRIDE, 1),
            tail = {2 * extra.count, {0}};
    for (int64_t i = 0; i < extra.count; i++)
        tail.at[tail.count - 1 - 2 * i] = extra.at[i] / stride.at[i];
    return by_primitive(call, &conv_backward_weight_op, tn_pad(input, tail, TN_PAD_CONSTANT, 0), grad, weight);
}

/* The forward op checks its own arguments, and on the meta device computes nothing. */
static tn_tensor *stand_in(const tn_op_call *call, int arg) {
    return tn_empty(arg_shape(call, arg), tn_arg_array(call, arg)->dtype, tn_meta());
}

static bool check_gradient(const tn_op_call *call, tn_tensor *forward) {
    return forward && check_dtype(call, tn_arg_array(call, GRAD)->dtype, REALS) &&
           check_same_dtype(call, GRAD, INPUT) && check_shape(call, GRAD, "a gradient", tn_shape(forward));
}

static void convolution_backward_compose(tn_op_call *call) {
    tn_value args[9] = {TENSOR(stand_in(call, INPUT)), TENSOR(stand_in(call, WEIGHT)), NONE};
    for (int arg = STRIDE; arg <= GROUPS; arg++)
        args[arg - 1] = tn_arg_value(call, arg);
    if (!check_gradient(call, tn_call_tensor(&convolution_op, args, 9)))
        return;
    tn_dims mask = tn_arg_dims(call, MASK), others = TN_DIMS(0, 2, 3, 4);
    tn_tensor *grad = tn_arg_tensor(call, GRAD), *unwanted = tn_new_zeros(grad, TN_DIMS(0));
    others.count = tn_arg_array(call, GRAD)->ndim - 1;
    tn_set_result(call, 0, mask.count > 0 && mask.at[0] ? input_gradient(call) : unwanted);
    tn_set_result(call, 1, mask.count > 0 && mask.at[1] ? weight_gradient(call) : unwanted);
    tn_set_result(call, 2, mask.count > 0 && mask.at[2] ? tn_sum_dim(grad, others, false) : unwanted);
}

/* A gradient that the mask leaves out is empty. */
const tn_op convolution_backward_op = {
    SCHEMA("convolution_backward(Tensor grad_output, Tensor input, Tensor weight, int[]? bias_sizes, int[] stride, "
           "int[] padding, int[] dilation, bool transposed, int[] output_padding, int groups, int[3] output_mask) "
           "-> (Tensor, Tensor, Tensor)"),
    .compose = convolution_backward_compose,
};

/* ---- Pooling ---- */

/* `settings` are the primitive's, from the kernel's size on. */
static void spread_averages(tn_op_call *call, const tn_value *settings) {
    bool has_batch = tn_arg_array(call, INPUT)->ndim == 4;
    tn_tensor *grad = tn_arg_tensor(call, GRAD);
    tn_dims size = arg_shape(call, INPUT);
    if (!has_batch)
        dims_insert(&size, 0, 1);
    tn_tensor *spread = CALL(avg_pool_backward_op, TENSOR(has_batch ? grad : tn_unsqueeze(grad, 0)), DIMS(&size),
                             BOOL(false), settings[0], settings[1], settings[2], settings[3], settings[4]);
    tn_set_result(call, 0, has_batch ? spread : tn_squeeze_dim(spread, 0));
}

/* Calls a pooling of the input with the arguments that follow it here. */
static tn_tensor *pooled_stand_in(const tn_op_call *call, const tn_op *op, int arg_count) {
    tn_value args[TN_MAX_ARGS] = {TENSOR(stand_in(call, INPUT))};
    for (int arg = 1; arg < arg_count; arg++)
        args[arg] = tn_arg_value(call, arg + 1);
    return tn_call_tensor(op, args, arg_count);
}

static void avg_pool2d_backward_compose(tn_op_call *call) {
    tn_value stride = tn_arg_value(call, tn_arg_dims(call, 3).count > 0 ? 3 : 2);
    if (check_gradient(call, pooled_stand_in(call, &avg_pool2d_op, 7)))
        spread_averages(call, (tn_value[]){tn_arg_value(call, 2), stride, tn_arg_value(call, 4), tn_arg_value(call, 6),
                                           tn_arg_value(call, 7)});
}

const tn_op avg_pool2d_backward_op = {
    SCHEMA("avg_pool2d_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, int[2] padding, "
           "bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor"),
    .compose = avg_pool2d_backward_compose,
};

static void adaptive_avg_pool2d_backward_compose(tn_op_call *call) {
    struct batch batch;
    if (!batch_of(call, 2, &batch))
        return;
    tn_tensor *grad = tn_arg_tensor(call, GRAD);
    tn_dims size = TN_DIMS(tn_size(grad, -2), tn_size(grad, -1)), none = TN_NO_DIMS;
    if (check_gradient(call, CALL(adaptive_avg_pool2d_op, TENSOR(stand_in(call, INPUT)), DIMS(&size))))
        spread_averages(call, (tn_value[]){DIMS(&none), DIMS(&none), DIMS(&none), BOOL(false), NONE});
}

const tn_op adaptive_avg_pool2d_backward_op = {
    SCHEMA("_adaptive_avg_pool2d_backward(Tensor grad_output, Tensor self) -> Tensor"),
    .compose = adaptive_avg_pool2d_backward_compose,
};

static void max_pool2d_backward_compose(tn_op_call *call) {
    enum { INDICES = 7 };
    if (!check_gradient(call, pooled_stand_in(call, &max_pool2d_op, 6)) ||
        !check_shape(call, INDICES, "indices", arg_shape(call, GRAD)))
        return;
    tn_tensor *grad = tn_arg_tensor(call, GRAD), *zeros = tn_new_zeros(grad, arg_shape(call, INPUT));
    tn_tensor *sums = tn_scatter_add(tn_flatten(zeros, -2, -1), -1, tn_flatten(tn_arg_tensor(call, INDICES), -2, -1),
                                     tn_flatten(grad, -2, -1));
    tn_set_result(call, 0, tn_reshape(sums, arg_shape(call, INPUT)));
}

const tn_op max_pool2d_with_indices_backward_op = {
    SCHEMA("max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, "
           "int[2] padding, int[2] dilation, bool ceil_mode, Tensor indices) -> Tensor"),
    .compose = max_pool2d_backward_compose,
};
