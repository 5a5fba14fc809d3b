/* Sliding windows. */
#include "ops/windows/window.h"

/* Kernels may count a plane's rows and columns in 32 bits. */
enum { LARGEST_SETTING = 1 << 30 };

static bool check_pair(const tn_op_call *call, const char *name, const tn_dims *pair, int64_t least) {
    bool valid = pair->count == 2;
    for (int i = 0; i < 2 && valid; i++)
        valid = pair->at[i] >= least && pair->at[i] < LARGEST_SETTING;
    if (!valid)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s must be two values, %s and below 2^30, but is %s", name,
                     least > 0 ? "positive" : "not negative", tn_dims_text(*pair).text);
    return valid;
}

bool window_slide(const tn_op_call *call, const struct sliding_window *window, tn_dims *shape) {
    if (!check_pair(call, "the kernel's size", &window->kernel, 1) ||
        !check_pair(call, "`stride`", &window->stride, 1) || !check_pair(call, "`padding`", &window->padding, 0) ||
        !check_pair(call, "`dilation`", &window->dilation, 1))
        return false;
    tn_dims input = *shape;
    for (int i = 0; i < 2; i++) {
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

tn_tensor *batched_image(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    if (input->ndim == 3 || input->ndim == 4)
        return input->ndim == 3 ? tn_unsqueeze(tn_arg_tensor(call, 0), 0) : tn_arg_tensor(call, 0);
    tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of [N, C, H, W] or [C, H, W], but got %s",
                 array_shape_text(input).text);
    return NULL;
}

tn_tensor *unbatched_like_input(const tn_op_call *call, tn_tensor *result) {
    return tn_arg_array(call, 0)->ndim == 3 ? tn_squeeze_dim(result, 0) : result;
}
