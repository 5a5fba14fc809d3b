/* What convolution and pooling share: a window that slides over the last one to three dimensions, and the form that
   their primitives take a tensor in. */
#ifndef OPS_WINDOW_H
#define OPS_WINDOW_H

#include "ops/ops.h"

/* Each list has a value for each axis. */
struct sliding_window {
    tn_dims kernel, stride, padding, dilation;
    bool ceil_mode;
};

/* Whether a list has so many values, from `least` up to a limit. `name` is for the message. */
bool check_axis_values(const tn_op_call *call, const char *name, const tn_dims *values, int64_t axes, int64_t least);
bool check_window(const tn_op_call *call, const struct sliding_window *window, int64_t axes);
/* Checks the window, and replaces the sizes after the first two with the number of places that it takes. */
bool window_slide(const tn_op_call *call, const struct sliding_window *window, tn_dims *shape);
/* The same for a convolution of a batch. The window gets its size from the weight. */
bool convolved_shape(const tn_op_call *call, struct sliding_window *window, int64_t groups, tn_dims weight,
                     tn_dims *shape);

/* The number in the op's name, such as 3 for conv3d. */
int op_axes(const tn_op_call *call);
/* A list of one value, so many times. */
tn_dims dims_repeated(int64_t value, int64_t count);
/* The sizes after the first two. */
tn_dims spatial_sizes(tn_dims shape);

/* Primitives take a batch of images or of volumes, so a sequence becomes an image of one row. */
struct batch {
    int axes;
    bool is_given; /* whether the caller's tensors have the batch dimension */
    tn_dims shape; /* of the input, with that dimension */
};

/* Describes argument 0, which must have channels and so many axes. */
bool batch_of(const tn_op_call *call, int axes, struct batch *batch);
/* From the caller's form to the primitives', and back. */
tn_tensor *batch_enter(const struct batch *batch, tn_tensor *tensor);
tn_tensor *batch_leave(const struct batch *batch, tn_tensor *tensor);
/* Gives the window of a sequence, and the shape of its result, their one row. Others stay as they are. */
void window_add_row(struct sliding_window *window, tn_dims *result);

/* Whether a primitive can take a batch of this shape. */
bool check_batch(const tn_op_call *call, tn_dims shape);

static inline tn_memory_format image_format(bool channels_last) {
    return channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT;
}

static inline tn_dims arg_shape(const tn_op_call *call, int arg) {
    return tn_array_shape(tn_arg_array(call, arg));
}

#endif
