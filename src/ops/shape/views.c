/* Views that reorder, repeat or pick out elements. */
#include "ops/ops.h"

static void detach_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_define_view(call, tn_array_shape(self), array_strides(self), 0);
}

const tn_op detach_op = {
    SCHEMA("detach(Tensor(a) self) -> Tensor(a)"),
    .tags = TN_OP_VIEW | TN_OP_NO_GRADIENT,
    .shape = detach_shape,
};

tn_tensor *tn_detach(tn_tensor *tensor) {
    return CALL(detach_op, TENSOR(tensor));
}

static void detach_in_place_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    tn_detach_(self);
    tn_set_result(call, 0, self);
}

/* It writes no element, so it is not the in-place form that every other op has by name. */
const tn_op detach_in_place_op = {
    SCHEMA("detach_(Tensor(a) self) -> Tensor(a)"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = detach_in_place_compose,
};

const tn_op alias_op = {
    SCHEMA("alias(Tensor(a) self) -> Tensor(a)"),
    .aliases = "lift_fresh",
    .tags = TN_OP_VIEW,
    .shape = detach_shape,
    .derivative = pass_gradient,
};

/* ---- Reordering ---- */

static void permute_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims order = tn_arg_dims(call, 1), shape = order, strides = order;
    if (order.count != self->ndim)
        tn_call_fail(call, TN_ERROR_SHAPE, "%s does not name each dimension of shape %s", tn_dims_text(order).text,
                     array_shape_text(self).text);
    if (tn_error() || !wrap_dims(call, &order, self->ndim))
        return;
    for (int d = 0; d < self->ndim; d++) {
        shape.at[d] = self->shape[order.at[d]];
        strides.at[d] = self->strides[order.at[d]];
    }
    tn_set_arg_dims(call, 1, order);
    tn_define_view(call, shape, strides, 0);
}

static void permute_derivative(tn_backward_step *step) {
    tn_dims order = tn_saved_dims(step, 1), inverse = order;
    for (int d = 0; d < order.count; d++)
        inverse.at[order.at[d]] = d;
    tn_set_arg_grad(step, 0, tn_permute(tn_result_grad(step, 0), inverse));
}

const tn_op permute_op = {
    SCHEMA("permute(Tensor(a) self, int[] dims) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = permute_shape,
    .derivative = permute_derivative,
};

tn_tensor *tn_permute(tn_tensor *self, tn_dims dims) {
    return CALL(permute_op, TENSOR(self), DIMS(&dims));
}

static void transpose_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t a = tn_arg_dim(call, 1, self->ndim), b = tn_arg_dim(call, 2, self->ndim);
    tn_dims shape = tn_array_shape(self), strides = array_strides(self);
    if (a >= 0 && b >= 0 && a != b) {
        shape.at[a] = self->shape[b];
        shape.at[b] = self->shape[a];
        strides.at[a] = self->strides[b];
        strides.at[b] = self->strides[a];
    }
    tn_define_view(call, shape, strides, 0);
}

static void transpose_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, tn_transpose(tn_result_grad(step, 0), tn_saved_int(step, 1), tn_saved_int(step, 2)));
}

const tn_op transpose_op = {
    SCHEMA("transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)"),
    .aliases = "swapaxes swapdims",
    .tags = TN_OP_VIEW,
    .shape = transpose_shape,
    .derivative = transpose_derivative,
};

tn_tensor *tn_transpose(tn_tensor *self, int64_t dim0, int64_t dim1) {
    return CALL(transpose_op, TENSOR(self), INT(dim0), INT(dim1));
}

static void t_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->ndim > 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "takes at most 2 dimensions, but the shape is %s",
                     array_shape_text(self).text);
    tn_set_result(call, 0, tn_transpose(tn_arg_tensor(call, 0), 0, -1));
}

const tn_op t_op = {
    SCHEMA("t(Tensor(a) self) -> Tensor(a)"),
    .compose = t_compose,
};

tn_tensor *tn_t(tn_tensor *self) {
    return CALL(t_op, TENSOR(self));
}

/* ---- Repeating ---- */

static void expand_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims shape = tn_arg_dims(call, 1), strides = {shape.count, {0}};
    int64_t leading = shape.count - self->ndim;
    bool valid = leading >= 0;
    for (int d = 0; d < self->ndim && valid; d++) {
        int64_t *size = &shape.at[leading + d];
        *size = *size == -1 ? self->shape[d] : *size;
        strides.at[leading + d] = *size == self->shape[d] ? self->strides[d] : 0;
        valid = *size == self->shape[d] || self->shape[d] == 1;
    }
    if (!valid)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot broadcast %s to %s", array_shape_text(self).text,
                     tn_dims_text(tn_arg_dims(call, 1)).text);
    tn_define_view(call, shape, strides, 0);
}

const tn_op expand_op = {
    SCHEMA("expand(Tensor(a) self, int[] size, *, bool implicit=False) -> Tensor(a)"),
    .aliases = "broadcast_to",
    .tags = TN_OP_VIEW,
    .shape = expand_shape,
    .derivative = pass_gradient,
};

tn_tensor *tn_expand(tn_tensor *self, tn_dims shape) {
    return CALL(expand_op, TENSOR(self), DIMS(&shape));
}

/* ---- Picking out ---- */

int64_t arg_existing_dim(tn_op_call *call, int arg) {
    int ndim = tn_arg_array(call, 0)->ndim;
    if (ndim == 0)
        tn_call_fail(call, TN_ERROR_INDEX, "the tensor has no dimensions");
    return tn_arg_dim(call, arg, ndim);
}

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t otherwise) {
    if (bound == TN_NONE)
        return otherwise;
    return bound < -size ? 0 : bound < 0 ? bound + size : bound < size ? bound : size;
}

static void slice_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t step = tn_arg_int(call, 4);
    if (step <= 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`step` must be positive, but is %lld", (long long)step);
    int64_t dim = arg_existing_dim(call, 1);
    if (dim < 0 || step <= 0)
        return;
    int64_t size = self->shape[dim];
    int64_t start = clamp_bound(tn_arg_int(call, 2), size, 0), end = clamp_bound(tn_arg_int(call, 3), size, size);
    tn_dims shape = tn_array_shape(self), strides = array_strides(self);
    shape.at[dim] = end > start ? (end - start - 1) / step + 1 : 0;
    /* A step past the end picks one element, whose stride means nothing and must not overflow. */
    strides.at[dim] *= step <= size ? step : 1;
    tn_define_view(call, shape, strides, start * self->strides[dim]);
}

static void slice_derivative(tn_backward_step *step) {
    tn_tensor *grad = zeros_for_self(step);
    tn_tensor *part =
        tn_slice(grad, tn_saved_int(step, 1), tn_saved_int(step, 2), tn_saved_int(step, 3), tn_saved_int(step, 4));
    tn_copy_(part, tn_result_grad(step, 0));
    tn_set_arg_grad(step, 0, grad);
}

const tn_op slice_op = {
    SCHEMA("slice.Tensor(Tensor(a) self, int dim=0, int? start=None, int? end=None, int step=1) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = slice_shape,
    .derivative = slice_derivative,
};

tn_tensor *tn_slice(tn_tensor *self, int64_t dim, int64_t start, int64_t end, int64_t step) {
    return CALL(slice_op, TENSOR(self), INT(dim), INT(start), INT(end), INT(step));
}

static void narrow_compose(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, 1), start = tn_arg_int(call, 2), length = tn_arg_int(call, 3);
    if (dim < 0)
        return;
    int64_t size = tn_arg_array(call, 0)->shape[dim], first = start < 0 ? start + size : start;
    if (first < 0 || length < 0 || length > size - first)
        tn_call_fail(call, TN_ERROR_INDEX, "cannot take %lld slices from %lld on in dimension %lld, of size %lld",
                     (long long)length, (long long)start, (long long)dim, (long long)size);
    else
        tn_set_result(call, 0, tn_slice(tn_arg_tensor(call, 0), dim, first, first + length, 1));
}

const tn_op narrow_op = {
    SCHEMA("narrow(Tensor(a) self, int dim, int start, int length) -> Tensor(a)"),
    .compose = narrow_compose,
};

tn_tensor *tn_narrow(tn_tensor *self, int64_t dim, int64_t start, int64_t length) {
    return CALL(narrow_op, TENSOR(self), INT(dim), INT(start), INT(length));
}

static void narrow_tensor_compose(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 2)->dtype, INTEGERS) && check_shape(call, 2, "a start", TN_NO_DIMS))
        tn_set_result(call, 0,
                      tn_narrow(tn_arg_tensor(call, 0), tn_arg_int(call, 1), tn_item_int(tn_arg_tensor(call, 2)),
                                tn_arg_int(call, 3)));
}

const tn_op narrow_tensor_op = {
    SCHEMA("narrow.Tensor(Tensor(a) self, int dim, Tensor start, int length) -> Tensor(a)"),
    .compose = narrow_tensor_compose,
};

static void select_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t dim = arg_existing_dim(call, 1), index = tn_arg_int(call, 2);
    if (dim < 0)
        return;
    int64_t size = self->shape[dim];
    if (index < -size || index >= size) {
        tn_call_fail(call, TN_ERROR_INDEX, "index %lld is out of range for dimension %lld, of size %lld",
                     (long long)index, (long long)dim, (long long)size);
        return;
    }
    tn_dims shape = tn_array_shape(self), strides = array_strides(self);
    dims_remove(&shape, dim);
    dims_remove(&strides, dim);
    tn_define_view(call, shape, strides, (index < 0 ? index + size : index) * self->strides[dim]);
}

static void select_derivative(tn_backward_step *step) {
    tn_tensor *grad = zeros_for_self(step);
    tn_copy_(tn_select(grad, tn_saved_int(step, 1), tn_saved_int(step, 2)), tn_result_grad(step, 0));
    tn_set_arg_grad(step, 0, grad);
}

const tn_op select_op = {
    SCHEMA("select.int(Tensor(a) self, int dim, int index) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = select_shape,
    .derivative = select_derivative,
};

tn_tensor *tn_select(tn_tensor *self, int64_t dim, int64_t index) {
    return CALL(select_op, TENSOR(self), INT(dim), INT(index));
}
