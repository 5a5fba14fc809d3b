/* im2col and col2im, which PyTorch's Python calls unfold and fold. Each is linear, and the other's transpose. */
#include "ops/windows/window.h"

#define SETTINGS "int[2] kernel_size, int[2] dilation=1, int[2] padding=0, int[2] stride=1"

/* The window whose SETTINGS start at argument `first`. */
static struct sliding_window window_at(const tn_op_call *call, int first) {
    return (struct sliding_window){.kernel = tn_arg_dims(call, first),
                                   .dilation = tn_arg_dims(call, first + 1),
                                   .padding = tn_arg_dims(call, first + 2),
                                   .stride = tn_arg_dims(call, first + 3)};
}

/* From [N, C, H, W] to [N, C * taps, windows]. */
static bool patches_shape(const tn_op_call *call, const struct sliding_window *window, tn_dims images,
                          tn_dims *patches) {
    tn_dims places = images;
    if (!window_slide(call, window, &places))
        return false;
    *patches = TN_DIMS(images.at[0], 0, 0);
    if (images.at[1] > 0 &&
        !__builtin_mul_overflow(images.at[1], window->kernel.at[0] * window->kernel.at[1], &patches->at[1]) &&
        !__builtin_mul_overflow(places.at[2], places.at[3], &patches->at[2]))
        return true;
    tn_call_fail(call, TN_ERROR_SHAPE, "cannot cut images of %s into patches of %s", tn_dims_text(images).text,
                 tn_dims_text(window->kernel).text);
    return false;
}

static void define_contiguous(tn_op_call *call, tn_dims shape, bool is_batch) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (!is_batch)
        dims_remove(&shape, 0);
    tn_require_arg(call, 0, dtype, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, dtype, shape, TN_CONTIGUOUS_FORMAT);
}

static void im2col_shape(tn_op_call *call) {
    struct sliding_window window = window_at(call, 1);
    struct batch batch;
    tn_dims patches;
    if (batch_of(call, 2, &batch) && patches_shape(call, &window, batch.shape, &patches))
        define_contiguous(call, patches, batch.is_given);
}

static void im2col_derivative(tn_backward_step *step) {
    const tn_array *self = tn_saved_array(step, 0);
    tn_set_arg_grad(step, 0,
                    tn_col2im_with(tn_result_grad(step, 0), tn_dims_from(self->shape + self->ndim - 2, 2),
                                   tn_saved_dims(step, 1), tn_saved_dims(step, 2), tn_saved_dims(step, 3),
                                   tn_saved_dims(step, 4)));
}

const tn_op im2col_op = {
    SCHEMA("im2col(Tensor self, " SETTINGS ") -> Tensor"),
    .shape = im2col_shape,
    .derivative = im2col_derivative,
};

static void col2im_shape(tn_op_call *call) {
    struct sliding_window window = window_at(call, 2);
    tn_dims size = tn_arg_dims(call, 1), patches;
    struct batch batch;
    if (!batch_of(call, 1, &batch) || !check_window(call, &window, 2))
        return;
    int64_t channels = batch.shape.at[1] / (window.kernel.at[0] * window.kernel.at[1]);
    tn_dims images = TN_DIMS(batch.shape.at[0], channels, size.at[0], size.at[1]);
    bool is_sound = size.count == 2 && channels > 0 && patches_shape(call, &window, images, &patches);
    if (is_sound && tn_dims_equal(patches, batch.shape))
        define_contiguous(call, images, batch.is_given);
    else
        tn_call_fail(call, TN_ERROR_SHAPE, "an input of %s does not hold the patches of %s in an image of %s",
                     tn_dims_text(arg_shape(call, 0)).text, tn_dims_text(window.kernel).text, tn_dims_text(size).text);
}

static void col2im_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0,
                    tn_im2col_with(tn_result_grad(step, 0), tn_saved_dims(step, 2), tn_saved_dims(step, 3),
                                   tn_saved_dims(step, 4), tn_saved_dims(step, 5)));
}

const tn_op col2im_op = {
    SCHEMA("col2im(Tensor self, int[2] output_size, " SETTINGS ") -> Tensor"),
    .shape = col2im_shape,
    .derivative = col2im_derivative,
};

tn_tensor *tn_im2col(tn_tensor *input, tn_dims kernel_size) {
    return CALL(im2col_op, TENSOR(input), DIMS(&kernel_size));
}

tn_tensor *tn_im2col_with(tn_tensor *input, tn_dims kernel_size, tn_dims dilation, tn_dims padding, tn_dims stride) {
    return CALL(im2col_op, TENSOR(input), DIMS(&kernel_size), DIMS(&dilation), DIMS(&padding), DIMS(&stride));
}

tn_tensor *tn_col2im(tn_tensor *input, tn_dims output_size, tn_dims kernel_size) {
    return CALL(col2im_op, TENSOR(input), DIMS(&output_size), DIMS(&kernel_size));
}

tn_tensor *tn_col2im_with(tn_tensor *input, tn_dims output_size, tn_dims kernel_size, tn_dims dilation, tn_dims padding,
                          tn_dims stride) {
    return CALL(col2im_op, TENSOR(input), DIMS(&output_size), DIMS(&kernel_size), DIMS(&dilation), DIMS(&padding),
                DIMS(&stride));
}
