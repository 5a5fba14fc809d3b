/* The primitives of pooling: maxima, averages, and the gradient of each. All four have the same first six arguments. */
#include "ops/index/index.h"
#include "ops/windows/pooling.h"

#define SETTINGS "int[] size, bool channels_last, int[] kernel_size, int[] stride, int[] padding"

enum { SIZE = 1, CHANNELS_LAST, KERNEL, STRIDE, PADDING };
enum { DILATION = 6, POSITIONS };
enum { COUNTS_PADDING = 6, DIVISOR };

/* Whether every element of `output` has a window in `input`. */
static bool check_windows(const tn_op_call *call, tn_dims input, tn_dims output, bool dilates) {
    if (!check_batch(call, input))
        return false;
    struct sliding_window window = {tn_arg_dims(call, KERNEL), tn_arg_dims(call, STRIDE), tn_arg_dims(call, PADDING),
                                    dilates ? tn_arg_dims(call, DILATION) : dims_repeated(1, input.count - 2), true};
    tn_dims most = window.kernel.count > 0 ? input : output;
    if (window.kernel.count > 0 ? !pooled_shape(call, &window, &most) : !check_adaptive(call, input, output))
        return false;
    bool fits = output.count == input.count && output.at[0] == input.at[0] && output.at[1] == input.at[1];
    for (int dim = 2; dim < input.count && fits; dim++)
        fits = output.at[dim] > 0 && output.at[dim] <= most.at[dim];
    if (!fits)
        tn_call_fail(call, TN_ERROR_SHAPE, "an output of shape %s does not fit an input of shape %s",
                     tn_dims_text(output).text, tn_dims_text(input).text);
    return fits;
}

static tn_memory_format format_of(const tn_op_call *call) {
    return image_format(tn_arg_int(call, CHANNELS_LAST));
}

static void define_pooled(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    tn_require_arg(call, 0, dtype, format_of(call));
    tn_define_result(call, 0, dtype, tn_arg_dims(call, SIZE), format_of(call));
}

/* Calls a primitive on the result's gradient, for the shape of argument 0 and with this step's windows. */
static tn_tensor *transposed(tn_backward_step *step, const tn_op *op, tn_value seventh, tn_value eighth) {
    tn_dims size = tn_array_shape(tn_saved_array(step, 0)), kernel = tn_saved_dims(step, KERNEL);
    tn_dims stride = tn_saved_dims(step, STRIDE), padding = tn_saved_dims(step, PADDING);
    return CALL(*op, TENSOR(tn_result_grad(step, 0)), DIMS(&size), BOOL(tn_saved_int(step, CHANNELS_LAST)),
                DIMS(&kernel), DIMS(&stride), DIMS(&padding), seventh, eighth);
}

static void pool_batch(tn_op_call *call, const tn_batch *batch) {
    tn_dims size = tn_arg_dims(call, SIZE);
    size.at[0] *= batch->size;
    tn_value values[TN_MAX_ARGS];
    merged_values(call, batch, values);
    values[SIZE] = DIMS(&size);
    call_again(call, values);
}

/* ---- Maxima ---- */

static bool check_starts(const tn_op_call *call, tn_dims input, tn_dims output) {
    tn_dims kernel = tn_arg_dims(call, KERNEL), ones = dims_repeated(1, input.count - 2);
    bool plain = kernel.count > 0 && !tn_arg_int(call, CHANNELS_LAST) &&
                 tn_dims_equal(tn_arg_dims(call, STRIDE), ones) && tn_dims_equal(tn_arg_dims(call, DILATION), ones) &&
                 tn_dims_equal(tn_arg_dims(call, PADDING), dims_repeated(0, ones.count));
    int64_t count = 0;
    for (int dim = 2; dim < output.count && plain; dim++)
        plain = !__builtin_add_overflow(count, output.at[dim], &count);
    if (!plain)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`starts` takes the place of a stride, padding and dilation");
    return plain && check_shape(call, POSITIONS, "starts", TN_DIMS(input.at[0], input.at[1], count));
}

static void max_shape(tn_op_call *call) {
    tn_dims input = arg_shape(call, 0), output = tn_arg_dims(call, SIZE);
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, SIGNED_ORDERED) || !check_windows(call, input, output, true) ||
        (!arg_is_none(call, POSITIONS) && !check_starts(call, input, output)))
        return;
    tn_require_arg(call, POSITIONS, TN_INT64, TN_CONTIGUOUS_FORMAT);
    define_pooled(call);
    tn_define_result(call, 1, TN_INT64, output, format_of(call));
}

static tn_tensor *as_planes(tn_tensor *batch) {
    return tn_flatten(batch, 2, -1);
}

static void max_derivative(tn_backward_step *step) {
    tn_tensor *indices = tn_saved_result(step, 1);
    if (!tn_saved_array(step, POSITIONS)) {
        tn_dims dilation = tn_saved_dims(step, DILATION);
        tn_set_arg_grad(step, 0, transposed(step, &max_pool_backward_op, DIMS(&dilation), TENSOR(indices)));
        return;
    }
    tn_tensor *zeros = zeros_for_self(step), *grad = as_planes(tn_result_grad(step, 0));
    tn_set_arg_grad(step, 0, tn_view_as(tn_scatter_add(as_planes(zeros), 2, as_planes(indices), grad), zeros));
}

const tn_op max_pool_forward_op = {
    SCHEMA("_max_pool(Tensor input, " SETTINGS ", int[] dilation, Tensor? starts=None) -> (Tensor, Tensor)"),
    .shape = max_shape,
    .derivative = max_derivative,
    .saves = {TN_SAVE_RESULT(1)},
    .batch = pool_batch,
};

static void max_backward_shape(tn_op_call *call) {
    tn_dims output = arg_shape(call, 0);
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, REALS) ||
        !check_windows(call, tn_arg_dims(call, SIZE), output, true) ||
        !check_shape(call, POSITIONS, "indices", output) || !check_index_dtype(call, POSITIONS, "indices"))
        return;
    tn_require_arg(call, POSITIONS, TN_INT64, format_of(call));
    define_pooled(call);
}

static void max_backward_derivative(tn_backward_step *step) {
    tn_tensor *indices = tn_saved_arg(step, POSITIONS);
    tn_tensor *grad = tn_gather(as_planes(tn_result_grad(step, 0)), 2, as_planes(indices));
    tn_set_arg_grad(step, 0, tn_reshape_as(grad, indices));
}

const tn_op max_pool_backward_op = {
    SCHEMA("_max_pool_backward(Tensor grad, " SETTINGS ", int[] dilation, Tensor indices) -> Tensor"),
    .shape = max_backward_shape,
    .derivative = max_backward_derivative,
    .saves = {TN_SAVE_ARG(POSITIONS)},
    .batch = pool_batch,
};

/* ---- Averages. Each of the two is linear, and the other's transpose. ---- */

static void average_shape(tn_op_call *call) {
    bool is_forward = tn_call_op(call) == &avg_pool_forward_op;
    tn_dims given = arg_shape(call, 0), size = tn_arg_dims(call, SIZE);
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    int64_t divisor = tn_arg_int(call, DIVISOR);
    if (divisor != TN_NONE && divisor < 1)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`divisor` must be positive, but is %lld", (long long)divisor);
    else if (((is_forward && dtype == TN_INT64) || check_dtype(call, dtype, REALS)) &&
             check_windows(call, is_forward ? given : size, is_forward ? size : given, false))
        define_pooled(call);
}

static void set_average_grad(tn_backward_step *step, const tn_op *op) {
    tn_set_arg_grad(step, 0,
                    transposed(step, op, BOOL(tn_saved_int(step, COUNTS_PADDING)), INT(tn_saved_int(step, DIVISOR))));
}

static void average_derivative(tn_backward_step *step) {
    set_average_grad(step, &avg_pool_backward_op);
}

static void average_backward_derivative(tn_backward_step *step) {
    set_average_grad(step, &avg_pool_forward_op);
}

const tn_op avg_pool_forward_op = {
    SCHEMA("_avg_pool(Tensor input, " SETTINGS ", bool count_include_pad, int? divisor) -> Tensor"),
    .shape = average_shape,
    .derivative = average_derivative,
    .tangent = tangent_of_linear,
    .batch = pool_batch,
};

const tn_op avg_pool_backward_op = {
    SCHEMA("_avg_pool_backward(Tensor grad, " SETTINGS ", bool count_include_pad, int? divisor) -> Tensor"),
    .shape = average_shape,
    .derivative = average_backward_derivative,
    .batch = pool_batch,
};
