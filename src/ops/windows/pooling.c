/* Where the windows of a pooling lie, and the calls of its primitives. */
#include "ops/windows/pooling.h"

/* A kernel adds this many terms one after another before float32 drifts by 1e-5. */
enum { LONGEST_SUM = 512 };

/* Dilation can make a window step over a short input. Only one that starts in the padding can do so. */
static bool windows_meet_input(const struct sliding_window *window, int i, int64_t size, int64_t places) {
    int64_t dilation = window->dilation.at[i], start = -window->padding.at[i];
    for (int64_t place = 0; place < places && start < 0 && dilation > size; place++, start += window->stride.at[i])
        if ((start % dilation + dilation) % dilation >= size)
            return false;
    return true;
}

bool pooled_shape(const tn_op_call *call, const struct sliding_window *window, tn_dims *shape) {
    tn_dims input = *shape;
    if (input.at[1] == 0) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected an input with channels, but got %s", tn_dims_text(input).text);
        return false;
    }
    if (!window_slide(call, window, shape))
        return false;
    int64_t taps = 1;
    for (int i = 0; i < window->kernel.count; i++) {
        if (__builtin_mul_overflow(taps, window->kernel.at[i], &taps))
            tn_call_fail(call, TN_ERROR_ARGUMENT, "a window of %s is too large", tn_dims_text(window->kernel).text);
        else if (window->padding.at[i] > window->kernel.at[i] / 2)
            tn_call_fail(call, TN_ERROR_ARGUMENT, "the padding %s is more than half the kernel's size %s",
                         tn_dims_text(window->padding).text, tn_dims_text(window->kernel).text);
        else if (!windows_meet_input(window, i, input.at[2 + i], shape->at[2 + i]))
            tn_call_fail(call, TN_ERROR_SHAPE, "with dilation %s, a window holds only padding around an input of %s",
                         tn_dims_text(window->dilation).text, tn_dims_text(input).text);
    }
    return !tn_error();
}

bool check_adaptive(const tn_op_call *call, tn_dims input, tn_dims output) {
    bool valid = output.count == input.count;
    for (int64_t dim = 2, product; dim < input.count && valid; dim++)
        valid = input.at[dim] > 0 && output.at[dim] >= 0 &&
                !__builtin_mul_overflow(input.at[dim], output.at[dim], &product) && product < INT64_MAX / 2;
    if (!valid)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot pool an input of %s to %s", tn_dims_text(input).text,
                     tn_dims_text(output).text);
    return valid;
}

bool sliding_pooling(const tn_op_call *call, struct sliding_window window, struct pooling *pooling) {
    if (!batch_of(call, op_axes(call), &pooling->batch))
        return false;
    pooling->window = window;
    pooling->window.stride = window.stride.count > 0 ? window.stride : window.kernel;
    pooling->result = pooling->batch.shape;
    return pooled_shape(call, &pooling->window, &pooling->result);
}

bool adaptive_pooling(const tn_op_call *call, int size_arg, struct pooling *pooling) {
    *pooling = (struct pooling){0};
    if (!batch_of(call, op_axes(call), &pooling->batch))
        return false;
    tn_dims size = tn_arg_dims(call, size_arg), input = pooling->batch.shape;
    if (size.count != pooling->batch.axes) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`output_size` must have a value for each axis, but is %s",
                     tn_dims_text(size).text);
        return false;
    }
    pooling->result = input;
    for (int i = 0; i < size.count; i++)
        pooling->result.at[2 + i] = size.at[i] == TN_NONE ? input.at[2 + i] : size.at[i];
    return check_adaptive(call, input, pooling->result);
}

/* ---- Calling the primitives ---- */

static bool is_channels_last(const struct pooling *pooling, tn_tensor *batch) {
    const tn_array *array = array_of(batch, "pool");
    return array && pooling->batch.is_given && tn_array_memory_format(array) == TN_CHANNELS_LAST;
}

/* A primitive makes at least one window along each axis. Where none is wanted, leave_primitive cuts it off. */
static tn_dims with_windows(tn_dims shape) {
    for (int dim = 2; dim < shape.count; dim++)
        shape.at[dim] += shape.at[dim] == 0;
    return shape;
}

static tn_tensor *leave_primitive(const struct pooling *pooling, tn_tensor *result) {
    for (int dim = 2; dim < pooling->result.count; dim++)
        result = pooling->result.at[dim] == 0 ? tn_narrow(result, dim, 0, 0) : result;
    return batch_leave(&pooling->batch, result);
}

tn_tensor *pool_maxima(struct pooling pooling, tn_tensor *input, tn_tensor *starts, tn_tensor **indices) {
    const struct sliding_window *window = &pooling.window;
    window_add_row(&pooling.window, &pooling.result);
    tn_dims size = with_windows(pooling.result);
    tn_tensor *batch = batch_enter(&pooling.batch, input), *maxima;
    call_for_pair(&max_pool_forward_op,
                  TN_ARGS(TENSOR(batch), DIMS(&size), BOOL(!starts && is_channels_last(&pooling, batch)),
                          DIMS(&window->kernel), DIMS(&window->stride), DIMS(&window->padding), DIMS(&window->dilation),
                          TENSOR(starts)),
                  &maxima, indices);
    if (indices)
        *indices = leave_primitive(&pooling, *indices);
    return leave_primitive(&pooling, maxima);
}

/* Kernels sum along rows and across them separately. */
static tn_dtype summing_dtype(const struct pooling *pooling, tn_dtype dtype) {
    if (!dtype_is_inexact(dtype))
        return TN_INT64;
    tn_dims input = pooling->batch.shape, result = with_windows(pooling->result);
    int64_t rows = 1, columns = 1;
    for (int i = 0; i < pooling->batch.axes; i++) {
        rows *= columns;
        columns = pooling->window.kernel.count > 0 ? pooling->window.kernel.at[i] : input.at[2 + i] / result.at[2 + i];
    }
    return rows > LONGEST_SUM || columns > LONGEST_SUM ? TN_FLOAT64 : dtype;
}

/* Whether one window holds the whole input, and no padding. */
static bool is_global(const struct pooling *pooling) {
    const struct sliding_window *window = &pooling->window;
    int axes = pooling->batch.axes;
    if (window->kernel.count == 0)
        return tn_dims_equal(spatial_sizes(pooling->result), dims_repeated(1, axes));
    return tn_dims_equal(window->kernel, spatial_sizes(pooling->batch.shape)) &&
           tn_dims_equal(window->padding, dims_repeated(0, axes));
}

/* The strides of a channels-last result keep saying so, although it has one pixel. */
static tn_tensor *global_average(const struct pooling *pooling, tn_tensor *input) {
    if (pooling->batch.axes != 2 || !is_channels_last(pooling, input))
        return tn_mean_dim(input, tn_dims_from((const int64_t[]){-1, -2, -3}, pooling->batch.axes), true);
    return tn_permute(tn_mean_dim(tn_permute(input, TN_DIMS(0, 2, 3, 1)), TN_DIMS(1, 2), true), TN_DIMS(0, 3, 1, 2));
}

tn_tensor *pool_averages(struct pooling pooling, tn_tensor *input, bool counts_padding, int64_t divisor) {
    const struct sliding_window *window = &pooling.window;
    tn_dtype dtype = tn_tensor_dtype(input), summing = summing_dtype(&pooling, dtype);
    if (dtype_is_inexact(dtype) && divisor == TN_NONE && is_global(&pooling))
        return global_average(&pooling, input);
    bool negates = divisor != TN_NONE && divisor < 0;
    window_add_row(&pooling.window, &pooling.result);
    tn_dims size = with_windows(pooling.result);
    tn_tensor *batch = batch_enter(&pooling.batch, input);
    tn_tensor *averages = CALL(avg_pool_forward_op, TENSOR(tn_to_dtype(batch, summing)), DIMS(&size),
                               BOOL(is_channels_last(&pooling, batch)), DIMS(&window->kernel), DIMS(&window->stride),
                               DIMS(&window->padding), BOOL(counts_padding), INT(negates ? -divisor : divisor));
    return leave_primitive(&pooling, tn_to_dtype(negates ? tn_neg(averages) : averages, dtype));
}
