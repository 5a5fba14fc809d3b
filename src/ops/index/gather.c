/* Checking indices, and reading the elements that they name along one dimension. */
#include "ops/index/index.h"

bool check_index_dtype(const tn_op_call *call, int arg, const char *name) {
    tn_dtype dtype = tn_arg_array(call, arg)->dtype;
    if (dtype == TN_INT64 || dtype == TN_INT32)
        return true;
    tn_call_fail(call, TN_ERROR_DTYPE, "`%s` must be int64 or int32, but is %s", name, tn_dtype_name(dtype));
    return false;
}

/* ---- _check_index ---- */

static void check_index_shape(tn_op_call *call) {
    tn_dims shape = tn_array_shape(tn_arg_array(call, 0));
    if (!check_index_dtype(call, 0, "index") || !check_shape(call, 5, "earlier offsets", shape))
        return;
    if (tn_arg_int(call, 1) < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the size %lld is negative", (long long)tn_arg_int(call, 1));
    tn_require_arg(call, 0, TN_INT64, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, 5, TN_INT64, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, TN_INT64, shape, TN_CONTIGUOUS_FORMAT);
}

const tn_op check_index_op = {
    SCHEMA("_check_index(Tensor index, int size, bool wraps, str op, int stride=1, Tensor? earlier=None) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = check_index_shape,
    .batch = batch_leading,
};

tn_tensor *checked_index(tn_tensor *index, int64_t size, bool wraps, const char *op) {
    return CALL(check_index_op, TENSOR(index), INT(size), BOOL(wraps), STRING(op));
}

/* ---- gather ---- */

int64_t check_lanes(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0), *index = tn_arg_array(call, 2);
    int64_t dim = tn_arg_dim(call, 1, self->ndim);
    if (dim < 0 || index->numel == 0)
        return dim;
    bool fits = index->ndim == self->ndim || index->ndim + self->ndim == 1;
    for (int d = 0; fits && d < self->ndim; d++)
        fits = d == dim || index->shape[d] <= self->shape[d];
    if (!fits)
        tn_call_fail(call, TN_ERROR_SHAPE, "an index of shape %s does not fit in %s apart from dimension %lld",
                     array_shape_text(index).text, array_shape_text(self).text, (long long)dim);
    return fits && check_index_dtype(call, 2, "index") ? dim : -1;
}

static void gather_shape(tn_op_call *call) {
    const tn_array *index = tn_arg_array(call, 2);
    if (check_lanes(call) < 0)
        return;
    if (index->dtype != TN_INT64)
        tn_require_arg(call, 2, TN_INT64, TN_PRESERVE_FORMAT);
    tn_define_result(call, 0, tn_arg_array(call, 0)->dtype, tn_array_shape(index), TN_CONTIGUOUS_FORMAT);
}

static void gather_derivative(tn_backward_step *step) {
    tn_tensor *grad = zeros_for_self(step);
    tn_scatter_add_(grad, tn_saved_int(step, 1), tn_saved_arg(step, 2), tn_result_grad(step, 0));
    tn_set_arg_grad(step, 0, grad);
}

const tn_op gather_op = {
    SCHEMA("gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor"),
    .shape = gather_shape,
    .derivative = gather_derivative,
    .saves = {TN_SAVE_ARG(2)},
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};

tn_tensor *tn_gather(tn_tensor *self, int64_t dim, tn_tensor *index) {
    return CALL(gather_op, TENSOR(self), INT(dim), TENSOR(index));
}

/* ---- take_along_dim ---- */

static void take_along_dim_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0), *index = tn_arg_tensor(call, 1);
    if (!check_index_dtype(call, 1, "indices"))
        return;
    if (arg_is_none(call, 2)) {
        FORWARD(call, gather_op, TENSOR(flattened(self)), INT(0),
                TENSOR(checked_index(flattened(index), tn_numel(self), true, "take_along_dim")));
        return;
    }
    tn_dims shape = tn_shape(self), index_shape = tn_shape(index);
    int64_t dim = tn_arg_dim(call, 2, shape.count);
    bool fits = shape.count == index_shape.count;
    for (int64_t d = 0; fits && d < shape.count; d++) {
        fits = d == dim || shape.at[d] == index_shape.at[d] || shape.at[d] == 1 || index_shape.at[d] == 1;
        if (d != dim)
            shape.at[d] = index_shape.at[d] = shape.at[d] == 1 ? index_shape.at[d] : shape.at[d];
    }
    if (!fits)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot broadcast %s with indices of shape %s apart from dimension %lld",
                     tn_dims_text(tn_shape(self)).text, tn_dims_text(tn_shape(index)).text, (long long)dim);
    if (!fits || dim < 0)
        return;
    index = checked_index(index, size_along(tn_arg_array(call, 0), dim), true, "take_along_dim");
    FORWARD(call, gather_op, TENSOR(tn_expand(self, shape)), INT(dim), TENSOR(tn_expand(index, index_shape)));
}

const tn_op take_along_dim_op = {
    SCHEMA("take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor"),
    .compose = take_along_dim_compose,
};

tn_tensor *tn_take_along_dim(tn_tensor *self, tn_tensor *indices, int64_t dim) {
    return CALL(take_along_dim_op, TENSOR(self), TENSOR(indices), INT(dim));
}
