/* What the models of convolution and pooling share. */
#ifndef TESTS_OPS_ROWS_WINDOW_H
#define TESTS_OPS_ROWS_WINDOW_H

#include "ops/table/model.h"

#include <string.h>

struct window {
    int axes;
    int64_t taps, size[3], stride[3], padding[3], dilation[3];
};

/* The number in the op's name. Without one, its first argument is a batch. */
static inline int axes_of(const struct model *model) {
    const char *digit = strpbrk(model->row->test.name, "123");
    return digit ? *digit - '0' : (int)tn_dim(model->args[0].as.tensor) - 2;
}

/* From the arguments at these places. One that the op lacks is at -1. */
static inline struct window window_of(const struct model *model, int axes, const int64_t *size, int stride, int padding,
                                      int dilation) {
    struct window window = {.axes = axes, .taps = 1};
    bool pools = strstr(model->row->test.name, "pool");
    for (int axis = 0; axis < axes; axis++) {
        window.taps *= window.size[axis] = size[axis];
        window.stride[axis] = model_item(model, stride, axis, pools ? size[axis] : 1);
        window.padding[axis] = padding < 0 ? 0 : model_item(model, padding, axis, 0);
        window.dilation[axis] = dilation < 0 ? 1 : model_item(model, dilation, axis, 1);
    }
    return window;
}

/* The place in the input's plane that a tap of the window at `at` reads, or -1 in the padding. */
static inline int64_t source_of(const struct window *window, tn_dims input, tn_dims at, int64_t tap) {
    tn_dims taps = coordinates_of(tn_dims_from(window->size, window->axes), tap);
    int64_t place = 0;
    for (int i = 0; i < window->axes; i++) {
        int64_t position = at.at[2 + i] * window->stride[i] - window->padding[i] + taps.at[i] * window->dilation[i];
        if (position < 0 || position >= input.at[2 + i])
            return -1;
        place = place * input.at[2 + i] + position;
    }
    return place;
}

/* The shape of a batch, with one element for each window. */
static inline tn_dims windows_shape(const struct window *window, tn_dims shape, bool ceil_mode) {
    for (int axis = 0; axis < window->axes; axis++) {
        int64_t end = shape.at[2 + axis] + window->padding[axis], stride = window->stride[axis];
        int64_t reach = window->dilation[axis] * (window->size[axis] - 1) + 1;
        int64_t last_start = end + window->padding[axis] - reach + (ceil_mode ? stride - 1 : 0);
        shape.at[2 + axis] = 0;
        for (int64_t start = 0; start <= last_start && (!ceil_mode || start < end); start += stride)
            shape.at[2 + axis]++;
    }
    return shape;
}

/* Argument 0, with the batch dimension. */
static inline struct array input_batch(const struct model *model, int axes) {
    struct array input = model_array(model, 0);
    if (input.shape.count == axes + 1) {
        memmove(input.shape.at + 1, input.shape.at, (size_t)input.shape.count++ * sizeof *input.shape.at);
        input.shape.at[0] = 1;
    }
    return input;
}

/* Adds a result, which has the batch dimension only if argument 0 does, and gives it with that dimension. */
static inline struct array result_batch(const struct model *model, int axes, tn_dims shape) {
    int64_t skipped = axes + 2 - tn_dim(model->args[0].as.tensor);
    struct array result = model_result(model, tn_dims_from(shape.at + skipped, shape.count - skipped));
    result.shape = shape;
    return result;
}

static inline number *plane_of(struct array batch, int64_t image, int64_t channel) {
    return element_at(batch, (tn_dims){batch.shape.count, {image, channel}});
}

#endif
