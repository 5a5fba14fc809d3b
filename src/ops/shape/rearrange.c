/* Copies that repeat, reverse or rotate a tensor, and sliding windows over it. */
#include "ops/ops.h"

/* ---- repeat and tile ---- */

/* One dimension at a time, so that no step needs more than one dimension beyond the result's. */
static void repeat_compose(tn_op_call *call) {
    tn_tensor *result = tn_arg_tensor(call, 0);
    tn_dims repeats = tn_arg_dims(call, 1), shape = tn_shape(result);
    bool valid = repeats.count >= shape.count;
    while (shape.count < repeats.count)
        dims_insert(&shape, 0, 1);
    for (int64_t d = 0, volume = 1; d < repeats.count && valid; d++)
        valid = repeats.at[d] >= 0 && !__builtin_mul_overflow(volume, shape.at[d] ? shape.at[d] : 1, &volume) &&
                !__builtin_mul_overflow(volume, repeats.at[d] && shape.at[d] ? repeats.at[d] : 1, &volume);
    if (!valid) {
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot repeat %s by %s", array_shape_text(tn_arg_array(call, 0)).text,
                     tn_dims_text(repeats).text);
        return;
    }
    bool copied = false;
    for (int64_t d = shape.count - 1; d >= 0 && !tn_error(); d--) {
        if (repeats.at[d] == 1)
            continue;
        int64_t outer = dims_product(&shape, 0, d), inner = dims_product(&shape, d, shape.count);
        result = tn_expand(tn_reshape(result, TN_DIMS(outer, 1, inner)), TN_DIMS(outer, repeats.at[d], inner));
        result = tn_clone_with(result, TN_CONTIGUOUS_FORMAT);
        shape.at[d] *= repeats.at[d];
        copied = true;
    }
    tn_set_result(
        call, 0,
        CALL(unsafe_view_op, TENSOR(copied ? result : tn_clone_with(result, TN_CONTIGUOUS_FORMAT)), DIMS(&shape)));
}

const tn_op repeat_op = {
    SCHEMA("repeat(Tensor self, int[] repeats) -> Tensor"),
    .compose = repeat_compose,
};

tn_tensor *tn_repeat(tn_tensor *self, tn_dims repeats) {
    return CALL(repeat_op, TENSOR(self), DIMS(&repeats));
}

static void tile_compose(tn_op_call *call) {
    tn_dims repeats = tn_arg_dims(call, 1);
    while (repeats.count < tn_arg_array(call, 0)->ndim)
        dims_insert(&repeats, 0, 1);
    tn_set_result(call, 0, tn_repeat(tn_arg_tensor(call, 0), repeats));
}

const tn_op tile_op = {
    SCHEMA("tile(Tensor self, int[] dims) -> Tensor"),
    .compose = tile_compose,
};

tn_tensor *tn_tile(tn_tensor *self, tn_dims repeats) {
    return CALL(tile_op, TENSOR(self), DIMS(&repeats));
}

/* ---- flip and rot90. Strides are never negative, so a reversal is a copy. ---- */

static void flip_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims dims = tn_arg_dims(call, 1);
    if (!wrap_dims(call, &dims, self->ndim))
        return;
    tn_tensor *result = tn_arg_tensor(call, 0);
    for (int i = 0; i < dims.count; i++)
        result = tn_index_select(result, dims.at[i],
                                 tn_arange(size_along(self, dims.at[i]) - 1, -1, -1, TN_INT64, self->device));
    tn_set_result(call, 0, dims.count > 0 ? result : tn_clone(result));
}

static void flip_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, tn_flip(tn_result_grad(step, 0), tn_saved_dims(step, 1)));
}

const tn_op flip_op = {
    SCHEMA("flip(Tensor self, int[] dims) -> Tensor"),
    .compose = flip_compose,
    .derivative = flip_derivative,
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};

tn_tensor *tn_flip(tn_tensor *self, tn_dims dims) {
    return CALL(flip_op, TENSOR(self), DIMS(&dims));
}

static void flip_along(tn_op_call *call, int dim) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->ndim <= dim)
        tn_call_fail(call, TN_ERROR_SHAPE, "the shape %s has no dimension %d", array_shape_text(self).text, dim);
    tn_set_result(call, 0, tn_flip(tn_arg_tensor(call, 0), TN_DIMS(dim)));
}

static void flipud_compose(tn_op_call *call) {
    flip_along(call, 0);
}

const tn_op flipud_op = {
    SCHEMA("flipud(Tensor self) -> Tensor"),
    .compose = flipud_compose,
};

tn_tensor *tn_flipud(tn_tensor *self) {
    return CALL(flipud_op, TENSOR(self));
}

static void fliplr_compose(tn_op_call *call) {
    flip_along(call, 1);
}

const tn_op fliplr_op = {
    SCHEMA("fliplr(Tensor self) -> Tensor"),
    .compose = fliplr_compose,
};

tn_tensor *tn_fliplr(tn_tensor *self) {
    return CALL(fliplr_op, TENSOR(self));
}

static void rot90_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    tn_dims plane = tn_arg_dims(call, 2);
    if (plane.count != 2)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`dims` must name two dimensions, but is %s", tn_dims_text(plane).text);
    if (!wrap_dims(call, &plane, tn_arg_array(call, 0)->ndim))
        return;
    int64_t turns = tn_arg_int(call, 1) & 3;
    if (turns % 2 == 0)
        tn_set_result(call, 0, tn_flip(self, turns == 2 ? plane : TN_NO_DIMS));
    else
        tn_set_result(call, 0, tn_transpose(tn_flip(self, TN_DIMS(plane.at[turns == 1])), plane.at[0], plane.at[1]));
}

const tn_op rot90_op = {
    SCHEMA("rot90(Tensor self, int k=1, int[] dims=[0,1]) -> Tensor"),
    .compose = rot90_compose,
};

tn_tensor *tn_rot90(tn_tensor *self, int64_t k, tn_dims dims) {
    return CALL(rot90_op, TENSOR(self), INT(k), DIMS(&dims));
}

/* ---- roll ---- */

static tn_tensor *roll_along(tn_tensor *tensor, int64_t shift, int64_t dim) {
    int64_t size = tn_size(tensor, dim), cut = size > 0 ? (size - shift % size) % size : 0;
    return tn_cat(TN_LIST(tn_slice(tensor, dim, cut, size, 1), tn_slice(tensor, dim, 0, cut, 1)), dim);
}

static void roll_compose(tn_op_call *call) {
    tn_tensor *result = tn_arg_tensor(call, 0);
    tn_dims shifts = tn_arg_dims(call, 1), dims = tn_arg_dims(call, 2), shape = tn_shape(result);
    if (shifts.count != (dims.count > 0 ? dims.count : 1)) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the shifts %s do not match the dimensions %s", tn_dims_text(shifts).text,
                     tn_dims_text(dims).text);
        return;
    }
    if (dims.count == 0)
        result = CALL(unsafe_view_op, TENSOR(roll_along(tn_flatten(result, 0, -1), shifts.at[0], 0)), DIMS(&shape));
    for (int i = 0; i < dims.count && wrap_dims(call, &TN_DIMS(dims.at[i]), shape.count); i++)
        result = shape.count > 0 ? roll_along(result, shifts.at[i], dims.at[i]) : tn_clone(result);
    tn_set_result(call, 0, result);
}

const tn_op roll_op = {
    SCHEMA("roll(Tensor self, int[1] shifts, int[1] dims=[]) -> Tensor"),
    .compose = roll_compose,
};

tn_tensor *tn_roll(tn_tensor *self, tn_dims shifts, tn_dims dims) {
    return CALL(roll_op, TENSOR(self), DIMS(&shifts), DIMS(&dims));
}

/* ---- unfold ---- */

static void unfold_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t dim = tn_arg_dim(call, 1, self->ndim), size = tn_arg_int(call, 2), step = tn_arg_int(call, 3);
    if (dim < 0 || !check_ndim(call, self->ndim + 1))
        return;
    int64_t length = size_along(self, dim), stride = self->ndim > 0 ? self->strides[dim] : 1;
    if (size < 0 || size > length || step < 1) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot take windows of %lld in steps of %lld from %lld slices",
                     (long long)size, (long long)step, (long long)length);
        return;
    }
    tn_dims shape = tn_array_shape(self), strides = array_strides(self);
    shape.at[dim] = (length - size) / step + 1;
    strides.at[dim] = stride * (step <= length ? step : 1);
    dims_insert(&shape, shape.count, size);
    dims_insert(&strides, strides.count, stride);
    tn_define_view(call, shape, strides, 0);
}

/* Windows may overlap, so each element's gradient is added at its position. */
static void unfold_derivative(tn_backward_step *step) {
    const tn_array *self = tn_saved_array(step, 0);
    int64_t dim = tn_saved_int(step, 1);
    tn_tensor *windows = tn_result_grad(step, 0);
    if (self->ndim == 0) {
        tn_set_arg_grad(step, 0, tn_sum(windows));
        return;
    }
    tn_tensor *positions = tn_arange(0, self->shape[dim], 1, TN_INT64, self->device), *grad = zeros_for_self(step);
    positions = tn_flatten(tn_unfold(positions, 0, tn_saved_int(step, 2), tn_saved_int(step, 3)), 0, 1);
    tn_index_add_(grad, dim, positions, tn_flatten(tn_movedim(windows, TN_DIMS(-1), TN_DIMS(dim + 1)), dim, dim + 1));
    tn_set_arg_grad(step, 0, grad);
}

const tn_op unfold_op = {
    SCHEMA("unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = unfold_shape,
    .derivative = unfold_derivative,
};

tn_tensor *tn_unfold(tn_tensor *self, int64_t dim, int64_t size, int64_t step) {
    return CALL(unfold_op, TENSOR(self), INT(dim), INT(size), INT(step));
}
