/* Views with any strides. Their gradients pass through a flat buffer that stands for the storage. */
#include "ops/ops.h"

struct window {
    tn_dims shape, strides;
    int64_t offset;
};

/* The stretch of storage that holds a tensor and a view of it, with the offsets of both counted from its start. */
struct frame {
    struct window self, view;
    int64_t size;
    tn_dtype dtype;
    tn_device device;
};

static tn_array window_array(const struct window *window) {
    return (tn_array){.shape = window->shape.at,
                      .strides = window->strides.at,
                      .ndim = (int32_t)window->shape.count,
                      .numel = dims_product(&window->shape, 0, window->shape.count)};
}

static int64_t window_end(const struct window *window) {
    tn_array array = window_array(window);
    return window->offset + array_span(&array);
}

static bool window_overlaps(const struct window *window) {
    tn_array array = window_array(window);
    return array_may_overlap_itself(&array);
}

static struct frame frame_of(const tn_array *self, int64_t self_offset, struct window view) {
    struct frame frame = {{tn_array_shape(self), array_strides(self), self_offset}, view, 0, self->dtype, self->device};
    if (view.offset == TN_NONE)
        frame.view.offset = self_offset;
    int64_t start = frame.view.offset < self_offset ? frame.view.offset : self_offset;
    frame.self.offset -= start;
    frame.view.offset -= start;
    int64_t self_end = window_end(&frame.self), view_end = window_end(&frame.view);
    frame.size = self_end > view_end ? self_end : view_end;
    return frame;
}

/* The frame of a recorded op whose (size, stride, storage_offset) start at argument `first`. */
static struct frame saved_frame(const tn_backward_step *step, int first) {
    struct window view = {tn_saved_dims(step, first), tn_saved_dims(step, first + 1), tn_saved_int(step, first + 2)};
    return frame_of(tn_saved_array(step, 0), tn_saved_storage_offset(step, 0), view);
}

static tn_tensor *through(tn_tensor *buffer, const struct window *window) {
    return tn_as_strided(buffer, window->shape, window->strides, window->offset);
}

/* A buffer of zeros with `values` written through a window. Values that meet in one place add up. */
static tn_tensor *scatter(const struct frame *frame, const struct window *window, tn_tensor *values) {
    tn_tensor *buffer = tn_zeros(TN_DIMS(frame->size), frame->dtype, frame->device);
    if (window_overlaps(window)) {
        tn_tensor *places = through(tn_arange(0, frame->size, 1, TN_INT64, frame->device), window);
        tn_index_add_(buffer, 0, tn_reshape(places, TN_DIMS(-1)), tn_reshape(values, TN_DIMS(-1)));
    } else {
        tn_copy_(through(buffer, window), values);
    }
    return buffer;
}

/* ---- as_strided ---- */

static void as_strided_shape(tn_op_call *call) {
    int64_t offset = tn_arg_int(call, 3), own = tn_storage_offset(tn_arg_tensor(call, 0));
    if (offset < 0 && offset != TN_NONE)
        tn_call_fail(call, TN_ERROR_INDEX, "the storage offset %lld is negative", (long long)offset);
    else
        tn_define_view(call, tn_arg_dims(call, 1), tn_arg_dims(call, 2), offset == TN_NONE ? 0 : offset - own);
}

/* Elements of `self` that share an address share its gradient. */
static void as_strided_derivative(tn_backward_step *step) {
    struct frame frame = saved_frame(step, 1);
    tn_tensor *grad = through(scatter(&frame, &frame.view, tn_result_grad(step, 0)), &frame.self);
    if (window_overlaps(&frame.self))
        grad = tn_div(grad, through(scatter(&frame, &frame.self, tn_ones_like(grad)), &frame.self));
    tn_set_arg_grad(step, 0, grad);
}

const tn_op as_strided_op = {
    SCHEMA("as_strided(Tensor(a) self, int[] size, int[] stride, int? storage_offset=None) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = as_strided_shape,
    .derivative = as_strided_derivative,
};

tn_tensor *tn_as_strided(tn_tensor *self, tn_dims shape, tn_dims strides, int64_t storage_offset) {
    return CALL(as_strided_op, TENSOR(self), DIMS(&shape), DIMS(&strides), INT(storage_offset));
}

/* ---- as_strided_scatter: `self`, as it would be after a write to such a view. The tape records those writes so. ----
 */

static void as_strided_scatter_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    struct window view = {tn_arg_dims(call, 2), tn_arg_dims(call, 3), tn_arg_int(call, 4)};
    if (!through(self, &view) || !check_shape(call, 1, "a source", view.shape))
        return;
    struct frame frame = frame_of(tn_arg_array(call, 0), tn_storage_offset(self), view);
    if (window_overlaps(&frame.self)) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the elements of `self` may share an address; clone it first");
        return;
    }
    tn_tensor *buffer = scatter(&frame, &frame.self, self);
    tn_copy_(through(buffer, &frame.view), tn_arg_tensor(call, 1));
    tn_set_result(call, 0, tn_detach(through(buffer, &frame.self)));
}

static void as_strided_scatter_derivative(tn_backward_step *step) {
    struct frame frame = saved_frame(step, 2);
    tn_tensor *buffer = scatter(&frame, &frame.self, tn_result_grad(step, 0)), *written = through(buffer, &frame.view);
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_clone(written));
    if (tn_needs_grad(step, 0) && tn_zero_(written) == TN_OK)
        tn_set_arg_grad(step, 0, through(buffer, &frame.self));
}

const tn_op as_strided_scatter_op = {
    SCHEMA("as_strided_scatter(Tensor self, Tensor src, int[] size, int[] stride, int? storage_offset=None) -> Tensor"),
    .compose = as_strided_scatter_compose,
    .derivative = as_strided_scatter_derivative,
};
