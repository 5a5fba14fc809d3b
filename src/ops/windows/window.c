/* Sliding windows, and batches. */
#include "ops/windows/window.h"

#include <string.h>

/* The product of two settings cannot overflow. */
enum { LARGEST_SETTING = 1 << 30 };

bool check_axis_values(const tn_op_call *call, const char *name, const tn_dims *values, int64_t axes, int64_t least) {
    static const char *const counts[] = {"one value", "two values", "three values"};
    bool valid = values->count == axes;
    for (int i = 0; i < axes && valid; i++)
        valid = values->at[i] >= least && values->at[i] < LARGEST_SETTING;
    if (!valid)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s must be %s, %s and below 2^30, but is %s", name, counts[axes - 1],
                     least > 0 ? "positive" : "not negative", tn_dims_text(*values).text);
    return valid;
}

bool check_window(const tn_op_call *call, const struct sliding_window *window, int64_t axes) {
    return check_axis_values(call, "the kernel's size", &window->kernel, axes, 1) &&
           check_axis_values(call, "`stride`", &window->stride, axes, 1) &&
           check_axis_values(call, "`padding`", &window->padding, axes, 0) &&
           check_axis_values(call, "`dilation`", &window->dilation, axes, 1);
}

bool window_slide(const tn_op_call *call, const struct sliding_window *window, tn_dims *shape) {
    if (!check_window(call, window, shape->count - 2))
        return false;
    tn_dims input = *shape;
    for (int i = 0; i < input.count - 2; i++) {
        int64_t size = input.at[2 + i], stride = window->stride.at[i], padding = window->padding.at[i];
        int64_t reach = window->dilation.at[i] * (window->kernel.at[i] - 1) + 1, slack;
        int64_t extra = 2 * padding - reach + (window->ceil_mode ? stride - 1 : 0);
        if (size < 1 || __builtin_add_overflow(size, extra, &slack) || slack < 0) {
            tn_call_fail(call, TN_ERROR_SHAPE,
                         "a window of %s with dilation %s does not fit an input of %s with padding %s",
                         tn_dims_text(window->kernel).text, tn_dims_text(window->dilation).text,
                         tn_dims_text(input).text, tn_dims_text(window->padding).text);
            return false;
        }
        /* The window that rounding up adds must start inside the input or the padding before it. */
        bool starts_outside = window->ceil_mode && slack / stride * stride - padding >= size;
        shape->at[2 + i] = slack / stride + !starts_outside;
    }
    return true;
}

bool convolved_shape(const tn_op_call *call, struct sliding_window *window, int64_t groups, tn_dims weight,
                     tn_dims *shape) {
    if (groups < 1) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`groups` must be positive, but is %lld", (long long)groups);
        return false;
    }
    if (weight.count != shape->count || weight.at[0] < groups || weight.at[0] % groups != 0 ||
        shape->at[1] % groups != 0 || shape->at[1] / groups != weight.at[1]) {
        tn_call_fail(call, TN_ERROR_SHAPE, "an input of shape %s does not fit a weight of shape %s with groups = %lld",
                     tn_dims_text(*shape).text, tn_dims_text(weight).text, (long long)groups);
        return false;
    }
    window->kernel = spatial_sizes(weight);
    if (!window_slide(call, window, shape))
        return false;
    shape->at[1] = weight.at[0];
    return true;
}

int op_axes(const tn_op_call *call) {
    return *strpbrk(tn_call_op(call)->schema, "123") - '0';
}

tn_dims dims_repeated(int64_t value, int64_t count) {
    tn_dims list = {count, {0}};
    for (int64_t i = 0; i < count; i++)
        list.at[i] = value;
    return list;
}

tn_dims spatial_sizes(tn_dims shape) {
    return tn_dims_from(shape.at + 2, shape.count - 2);
}

/* ---- Batches ---- */

bool batch_of(const tn_op_call *call, int axes, struct batch *batch) {
    static const char *const names[] = {"C, L", "C, H, W", "C, D, H, W"};
    tn_dims shape = arg_shape(call, 0);
    *batch = (struct batch){axes, shape.count == axes + 2, shape};
    if (shape.count == axes + 1)
        dims_insert(&batch->shape, 0, 1);
    else if (!batch->is_given)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of [N, %s] or [%s], but got %s", names[axes - 1],
                     names[axes - 1], tn_dims_text(shape).text);
    return batch->shape.count == axes + 2;
}

tn_tensor *batch_enter(const struct batch *batch, tn_tensor *tensor) {
    tensor = batch->is_given ? tensor : tn_unsqueeze(tensor, 0);
    return batch->axes == 1 ? tn_unsqueeze(tensor, 2) : tensor;
}

tn_tensor *batch_leave(const struct batch *batch, tn_tensor *tensor) {
    tensor = batch->axes == 1 ? tn_squeeze_dim(tensor, 2) : tensor;
    return batch->is_given ? tensor : tn_squeeze_dim(tensor, 0);
}

void window_add_row(struct sliding_window *window, tn_dims *result) {
    if (result->count != 3)
        return;
    dims_insert(result, 2, 1);
    if (window->kernel.count == 0)
        return;
    dims_insert(&window->kernel, 0, 1);
    dims_insert(&window->stride, 0, 1);
    dims_insert(&window->padding, 0, 0);
    dims_insert(&window->dilation, 0, 1);
}

bool check_batch(const tn_op_call *call, tn_dims shape) {
    if (shape.count == 4 || shape.count == 5)
        return true;
    tn_call_fail(call, TN_ERROR_SHAPE, "expected a shape of [N, C, H, W] or [N, C, D, H, W], but got %s",
                 tn_dims_text(shape).text);
    return false;
}
