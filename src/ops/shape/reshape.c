/* Views that keep the elements in their order, and change only the shape. */
#include "ops/ops.h"

static void reshape_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, tn_reshape(tn_result_grad(step, 0), tn_array_shape(tn_saved_array(step, 0))));
}

bool resolve_shape(const tn_op_call *call, const tn_array *self, int arg, tn_dims *shape) {
    *shape = tn_arg_dims(call, arg);
    int64_t known = 1, unknown = -1;
    bool valid = true;
    for (int d = 0; d < shape->count && valid; d++) {
        if (shape->at[d] == -1 && unknown < 0)
            unknown = d;
        else
            valid = shape->at[d] >= 0 && !__builtin_mul_overflow(known, shape->at[d], &known);
    }
    if (!valid || (unknown < 0 ? known != self->numel : known == 0 || self->numel % known != 0)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot arrange the %lld elements of %s as %s", (long long)self->numel,
                     array_shape_text(self).text, tn_dims_text(*shape).text);
        return false;
    }
    if (unknown >= 0)
        shape->at[unknown] = self->numel / known;
    return true;
}

/* Finds strides that give the same elements another shape. Old dimensions that follow each other in memory form a run,
   and the new dimensions must divide the runs without crossing from one to the next. */
static bool view_strides(const tn_array *self, const tn_dims *shape, tn_dims *strides) {
    strides->count = shape->count;
    int64_t stride = 1, left = 1; /* the stride that comes next, and how much of its run is not yet covered */
    int old = self->ndim - 1;
    for (int64_t d = shape->count - 1; d >= 0; d--) {
        int64_t size = shape->at[d] > 0 ? shape->at[d] : 1;
        for (; self->numel > 0 && left % size != 0; old--) {
            if (self->shape[old] == 1)
                continue;
            if (left == 1)
                stride = self->strides[old];
            else if (self->strides[old] != stride * left)
                return false;
            left *= self->shape[old];
        }
        strides->at[d] = stride;
        if (__builtin_mul_overflow(stride, size, &stride))
            stride = INT64_MAX;
        left /= size;
    }
    return true;
}

static void view_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims shape, strides;
    if (!resolve_shape(call, tn_arg_array(call, 0), 1, &shape))
        return;
    if (view_strides(self, &shape, &strides))
        tn_define_view(call, shape, strides, 0);
    else
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "shape %s with strides %s cannot be viewed as %s; use tn_reshape, which copies",
                     array_shape_text(self).text, tn_dims_text(array_strides(self)).text, tn_dims_text(shape).text);
}

const tn_op view_op = {
    SCHEMA("view(Tensor(a) self, int[] size) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = view_shape,
    .derivative = reshape_derivative,
};

tn_tensor *tn_view(tn_tensor *self, tn_dims shape) {
    return CALL(view_op, TENSOR(self), DIMS(&shape));
}

static void unsafe_view_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_detach(tn_view(tn_arg_tensor(call, 0), tn_arg_dims(call, 1))));
}

static void unsafe_view_batch(tn_op_call *call, const tn_batch *batch) {
    tn_dims shape = tn_arg_dims(call, 1);
    if (shape.count == TN_MAX_DIMS || !tn_is_contiguous(tn_arg_tensor(call, 0)))
        return;
    dims_insert(&shape, 0, batch->size);
    tn_set_result(call, 0, CALL(unsafe_view_op, TENSOR(tn_arg_tensor(call, 0)), DIMS(&shape)));
}

/* For a temporary that nothing else will see. The result does not count as a view, so writes to it stay cheap. */
const tn_op unsafe_view_op = {
    SCHEMA("_unsafe_view(Tensor self, int[] size) -> Tensor"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = unsafe_view_compose,
    .derivative = reshape_derivative,
    .tangent = tangent_of_linear,
    .batch = unsafe_view_batch,
};

static void reshape_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    tn_dims shape, strides;
    if (!resolve_shape(call, tn_arg_array(call, 0), 1, &shape))
        return;
    if (view_strides(tn_arg_array(call, 0), &shape, &strides))
        tn_set_result(call, 0, tn_view(self, shape));
    else
        tn_set_result(call, 0, CALL(unsafe_view_op, TENSOR(tn_clone_with(self, TN_CONTIGUOUS_FORMAT)), DIMS(&shape)));
}

const tn_op reshape_op = {
    SCHEMA("reshape(Tensor(a) self, int[] shape) -> Tensor(a)"),
    .compose = reshape_compose,
};

tn_tensor *tn_reshape(tn_tensor *self, tn_dims shape) {
    return CALL(reshape_op, TENSOR(self), DIMS(&shape));
}

static void flatten_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    tn_dims shape = tn_shape(self);
    int64_t first = tn_arg_dim(call, 1, shape.count), last = tn_arg_dim(call, 2, shape.count);
    if (first > last)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`start_dim` %lld comes after `end_dim` %lld", (long long)first,
                     (long long)last);
    if (tn_error())
        return;
    if (shape.count == 0)
        self = tn_view(self, TN_DIMS(1));
    if (first < last) {
        shape.at[first] = dims_product(&shape, first, last + 1);
        for (; last > first; last--)
            dims_remove(&shape, last);
        self = tn_reshape(self, shape);
    }
    tn_set_result(call, 0, self);
}

const tn_op flatten_op = {
    SCHEMA("flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)"),
    .aliases = "flatten",
    .compose = flatten_compose,
};

tn_tensor *tn_flatten(tn_tensor *self, int64_t start_dim, int64_t end_dim) {
    return CALL(flatten_op, TENSOR(self), INT(start_dim), INT(end_dim));
}

/* ---- Dimensions of size 1 ---- */

static void define_squeezed(tn_op_call *call, int64_t first, int64_t last) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims shape = tn_array_shape(self), strides = array_strides(self);
    for (int64_t d = last; d >= first && d >= 0; d--) {
        if (d < self->ndim && self->shape[d] == 1) {
            dims_remove(&shape, d);
            dims_remove(&strides, d);
        }
    }
    tn_define_view(call, shape, strides, 0);
}

static void squeeze_shape(tn_op_call *call) {
    define_squeezed(call, 0, TN_MAX_DIMS);
}

const tn_op squeeze_op = {
    SCHEMA("squeeze(Tensor(a) self) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = squeeze_shape,
    .derivative = reshape_derivative,
};

tn_tensor *tn_squeeze(tn_tensor *self) {
    return CALL(squeeze_op, TENSOR(self));
}

static void squeeze_dim_shape(tn_op_call *call) {
    int64_t dim = tn_arg_dim(call, 1, tn_arg_array(call, 0)->ndim);
    define_squeezed(call, dim, dim);
}

const tn_op squeeze_dim_op = {
    SCHEMA("squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = squeeze_dim_shape,
    .derivative = reshape_derivative,
};

tn_tensor *tn_squeeze_dim(tn_tensor *self, int64_t dim) {
    return CALL(squeeze_dim_op, TENSOR(self), INT(dim));
}

static void unsqueeze_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    check_ndim(call, self->ndim + 1);
    int64_t dim = tn_arg_dim(call, 1, self->ndim + 1), stride = 1;
    if (dim < 0)
        return;
    if (dim < self->ndim && __builtin_mul_overflow(self->shape[dim], self->strides[dim], &stride))
        stride = 1;
    tn_dims shape = tn_array_shape(self), strides = array_strides(self);
    dims_insert(&shape, dim, 1);
    dims_insert(&strides, dim, stride);
    tn_define_view(call, shape, strides, 0);
}

const tn_op unsqueeze_op = {
    SCHEMA("unsqueeze(Tensor(a) self, int dim) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = unsqueeze_shape,
    .derivative = reshape_derivative,
};

tn_tensor *tn_unsqueeze(tn_tensor *self, int64_t dim) {
    return CALL(unsqueeze_op, TENSOR(self), INT(dim));
}

static void squeeze_dims_compose(tn_op_call *call) {
    tn_dims dims = tn_arg_dims(call, 1), shape = tn_shape(tn_arg_tensor(call, 0));
    if (!wrap_dims(call, &dims, shape.count))
        return;
    for (int64_t d = shape.count - 1; d >= 0; d--)
        if (shape.at[d] == 1 && dims_contain(&dims, d))
            dims_remove(&shape, d);
    tn_set_result(call, 0, tn_view(tn_arg_tensor(call, 0), shape));
}

const tn_op squeeze_dims_op = {
    SCHEMA("squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)"),
    .compose = squeeze_dims_compose,
};

tn_tensor *tn_squeeze_dims(tn_tensor *self, tn_dims dims) {
    return CALL(squeeze_dims_op, TENSOR(self), DIMS(&dims));
}

tn_tensor *at_least(tn_tensor *tensor, int ndim) {
    int64_t own = tn_dim(tensor);
    if (own == 0)
        tensor = tn_unsqueeze(tensor, 0);
    if (own < 2 && ndim >= 2)
        tensor = tn_unsqueeze(tensor, 0);
    return own < 3 && ndim == 3 ? tn_unsqueeze(tensor, 2) : tensor;
}

static void atleast_1d_compose(tn_op_call *call) {
    tn_set_result(call, 0, at_least(tn_arg_tensor(call, 0), 1));
}

const tn_op atleast_1d_op = {
    SCHEMA("atleast_1d(Tensor self) -> Tensor"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = atleast_1d_compose,
};

tn_tensor *tn_atleast_1d(tn_tensor *self) {
    return CALL(atleast_1d_op, TENSOR(self));
}

static void atleast_2d_compose(tn_op_call *call) {
    tn_set_result(call, 0, at_least(tn_arg_tensor(call, 0), 2));
}

const tn_op atleast_2d_op = {
    SCHEMA("atleast_2d(Tensor self) -> Tensor"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = atleast_2d_compose,
};

tn_tensor *tn_atleast_2d(tn_tensor *self) {
    return CALL(atleast_2d_op, TENSOR(self));
}

static void atleast_3d_compose(tn_op_call *call) {
    tn_set_result(call, 0, at_least(tn_arg_tensor(call, 0), 3));
}

const tn_op atleast_3d_op = {
    SCHEMA("atleast_3d(Tensor self) -> Tensor"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = atleast_3d_compose,
};

tn_tensor *tn_atleast_3d(tn_tensor *self) {
    return CALL(atleast_3d_op, TENSOR(self));
}

/* ---- Other ways to give a shape ---- */

static void unflatten_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t dim = arg_existing_dim(call, 1);
    tn_dims sizes, shape = tn_array_shape(self);
    if (dim < 0 ||
        !resolve_shape(call, &(tn_array){.shape = self->shape + dim, .ndim = 1, .numel = self->shape[dim]}, 2,
                       &sizes) ||
        !check_ndim(call, self->ndim + sizes.count - 1))
        return;
    if (sizes.count == 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`sizes` is empty");
    dims_remove(&shape, dim);
    for (int64_t i = 0; i < sizes.count; i++)
        dims_insert(&shape, dim + i, sizes.at[i]);
    tn_set_result(call, 0, tn_view(tn_arg_tensor(call, 0), shape));
}

const tn_op unflatten_op = {
    SCHEMA("unflatten.int(Tensor(a) self, int dim, int[] sizes) -> Tensor(a)"),
    .compose = unflatten_compose,
};

tn_tensor *tn_unflatten(tn_tensor *self, int64_t dim, tn_dims sizes) {
    return CALL(unflatten_op, TENSOR(self), INT(dim), DIMS(&sizes));
}

static void ravel_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_view(tn_contiguous(tn_arg_tensor(call, 0)), TN_DIMS(-1)));
}

const tn_op ravel_op = {
    SCHEMA("ravel(Tensor(a) self) -> Tensor(a)"),
    .compose = ravel_compose,
};

tn_tensor *tn_ravel(tn_tensor *self) {
    return CALL(ravel_op, TENSOR(self));
}

static void view_as_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_view(tn_arg_tensor(call, 0), tn_shape(tn_arg_tensor(call, 1))));
}

const tn_op view_as_op = {
    SCHEMA("view_as(Tensor(a) self, Tensor other) -> Tensor(a)"),
    .tags = TN_OP_MIXES_DEVICES,
    .compose = view_as_compose,
};

tn_tensor *tn_view_as(tn_tensor *self, tn_tensor *other) {
    return CALL(view_as_op, TENSOR(self), TENSOR(other));
}

static void reshape_as_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_reshape(tn_arg_tensor(call, 0), tn_shape(tn_arg_tensor(call, 1))));
}

const tn_op reshape_as_op = {
    SCHEMA("reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)"),
    .tags = TN_OP_MIXES_DEVICES,
    .compose = reshape_as_compose,
};

tn_tensor *tn_reshape_as(tn_tensor *self, tn_tensor *other) {
    return CALL(reshape_as_op, TENSOR(self), TENSOR(other));
}
