/* The sliding window of a convolution or a pooling, and the sizes that undo it. */
#include "layers/window.h"
#include "layers/arguments.h"

struct layer_window window_from(const struct draft *draft, int axes, tn_dims kernel, tn_dims stride, tn_dims padding,
                                tn_dims dilation) {
    struct layer_window window;
    window.kernel = per_axis(draft, kernel, axes, 1, "kernel_size");
    window.stride = per_axis(draft, stride, axes, 1, "stride");
    window.padding = per_axis(draft, padding, axes, 0, "padding");
    window.dilation = per_axis(draft, dilation, axes, 1, "dilation");
    /* Sums and products of two such settings then fit in an int64_t. */
    for (int axis = 0; axis < axes; axis++)
        if ((window.kernel.at[axis] | window.stride.at[axis] | window.padding.at[axis] | window.dilation.at[axis]) >
            INT32_MAX)
            refuse(draft, "a kernel's size, stride, padding and dilation must each be below 2^31");
    return window;
}

tn_dims window_source_sizes(tn_module *layer, const struct layer_window *window, tn_tensor *input) {
    int axes = (int)window->kernel.count;
    tn_dims sizes = {.count = axes};
    if (!check_rank(layer, input, "input", axes + 1, axes + 2))
        return sizes;
    for (int axis = 0; axis < axes; axis++) {
        int64_t last = window->dilation.at[axis] * (window->kernel.at[axis] - 1) + 1 - 2 * window->padding.at[axis];
        if (__builtin_mul_overflow(tn_size(input, axis - axes) - 1, window->stride.at[axis], &sizes.at[axis]) ||
            __builtin_add_overflow(sizes.at[axis], last, &sizes.at[axis]))
            layer_fail(layer, TN_ERROR_SHAPE, "the size of the result overflows for an input of %s",
                       tn_dims_text(tn_shape(input)).text);
    }
    return sizes;
}

tn_tensor *output_size_argument(tn_dims output_size) {
    if (output_size.count < 0 || output_size.count > TN_MAX_DIMS)
        tn_error_set(TN_ERROR_ARGUMENT, "forward: `output_size` must hold from 0 to %d values", TN_MAX_DIMS);
    return output_size.count ? tn_from_data(output_size.at, TN_DIMS(output_size.count), TN_INT64, tn_cpu()) : NULL;
}

tn_dims requested_sizes(tn_module *layer, const struct layer_window *window, tn_tensor *output_size, tn_dims least,
                        bool may_fall_short) {
    int64_t given[TN_MAX_DIMS], count = tn_numel(output_size), axes = least.count;
    if (tn_tensor_dtype(output_size) != TN_INT64 || count < axes || count > axes + 2)
        layer_fail(layer, TN_ERROR_ARGUMENT, "`output_size` must be %d int64 values, or the whole shape", (int)axes);
    if (tn_read(output_size, TN_INT64, given, TN_MAX_DIMS) != TN_OK)
        return least;
    tn_dims sizes = tn_dims_from(given + count - axes, axes);
    for (int axis = 0; axis < axes; axis++) {
        int64_t excess, stride = window->stride.at[axis];
        if (__builtin_sub_overflow(sizes.at[axis], least.at[axis], &excess) || excess >= stride ||
            excess < (may_fall_short ? 1 - stride : 0))
            layer_fail(layer, TN_ERROR_SHAPE, "`output_size` is %s, but must %s %s by less than the stride, %s",
                       tn_dims_text(sizes).text, may_fall_short ? "differ from" : "equal or exceed",
                       tn_dims_text(least).text, tn_dims_text(window->stride).text);
    }
    return tn_error() ? least : sizes;
}
