/* The geometry of a window that slides over the last two dimensions, as convolution and pooling have it. */
#ifndef OPS_WINDOW_H
#define OPS_WINDOW_H

#include "ops/ops.h"

struct sliding_window {
    tn_dims kernel, stride, padding, dilation;
    bool ceil_mode;
};

/* Checks the window, and replaces the last two sizes of a 4-d shape with the number of places that it takes. */
bool window_slide(const tn_op_call *call, const struct sliding_window *window, tn_dims *shape);

/* Argument 0, which is [N, C, H, W] or [C, H, W], with the batch dimension; or NULL, with an error. */
tn_tensor *batched_image(tn_op_call *call);
/* A result with the batch dimension, or without it, as argument 0 was. */
tn_tensor *unbatched_like_input(const tn_op_call *call, tn_tensor *result);

static inline tn_memory_format image_format(bool channels_last) {
    return channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT;
}

#endif
