/* The largest and smallest elements along dimensions, and where they are. */
#include "ops/reduce/reduce.h"

static bool extremes_exist(const tn_op_call *call, const tn_dims *dims) {
    const tn_array *self = tn_arg_array(call, 0);
    for (int i = 0; i < dims->count; i++) {
        if (size_along(self, dims->at[i]) == 0) {
            tn_call_fail(call, TN_ERROR_SHAPE, "dimension %lld of shape %s is empty, and so has no extreme",
                         (long long)dims->at[i], array_shape_text(self).text);
            return false;
        }
    }
    return check_dtype(call, self->dtype, ORDERED);
}

/* ---- Values alone ---- */

static void values_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims dims;
    if (reduced_dims(call, &dims) && extremes_exist(call, &dims))
        tn_define_result(call, 0, self->dtype, reduced_shape(self, &dims, tn_arg_int(call, 2)), TN_CONTIGUOUS_FORMAT);
}

/* The winners, which are the NaNs if there are any, share the gradient. */
static void values_derivative(tn_backward_step *step) {
    tn_dims dims = tn_saved_dims(step, 1);
    tn_tensor *x = tn_saved_arg(step, 0);
    tn_tensor *wins = tn_add(tn_eq(x, keep_dims(step, tn_saved_result(step, 0), dims)), tn_ne(x, x));
    tn_tensor *share = tn_div(keep_dims(step, tn_result_grad(step, 0), dims), tn_sum_dim(wins, dims, true));
    tn_set_arg_grad(step, 0, tn_where(wins, share, tn_int(0)));
}

static void reduce_all(tn_op_call *call, const tn_op *op) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->numel == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "a tensor of shape %s is empty, and so has no extreme",
                     array_shape_text(self).text);
    else if (check_dtype(call, self->dtype, ORDERED))
        FORWARD(call, *op, TENSOR(tn_arg_tensor(call, 0)));
}

const tn_op amax_op = {
    SCHEMA("amax(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .shape = values_shape,
    .derivative = values_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
    .batch = batch_along_dim,
};

tn_tensor *tn_amax(tn_tensor *self, tn_dims dims, bool keepdim) {
    return CALL(amax_op, TENSOR(self), DIMS(&dims), BOOL(keepdim));
}

static void max_compose(tn_op_call *call) {
    reduce_all(call, &amax_op);
}

const tn_op max_op = {
    SCHEMA("max(Tensor self) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = max_compose,
};

tn_tensor *tn_max(tn_tensor *self) {
    return CALL(max_op, TENSOR(self));
}

const tn_op amin_op = {
    SCHEMA("amin(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .shape = values_shape,
    .derivative = values_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
    .batch = batch_along_dim,
};

tn_tensor *tn_amin(tn_tensor *self, tn_dims dims, bool keepdim) {
    return CALL(amin_op, TENSOR(self), DIMS(&dims), BOOL(keepdim));
}

static void min_compose(tn_op_call *call) {
    reduce_all(call, &amin_op);
}

const tn_op min_op = {
    SCHEMA("min(Tensor self) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = min_compose,
};

tn_tensor *tn_min(tn_tensor *self) {
    return CALL(min_op, TENSOR(self));
}

static void aminmax_compose(tn_op_call *call) {
    tn_dims dims = arg_is_none(call, 1) ? TN_NO_DIMS : TN_DIMS(tn_arg_int(call, 1));
    if (!list_reduced_dims(call, &dims, tn_arg_array(call, 0)->ndim) || !extremes_exist(call, &dims))
        return;
    tn_set_result(call, 0, tn_amin(tn_arg_tensor(call, 0), dims, tn_arg_int(call, 2)));
    tn_set_result(call, 1, tn_amax(tn_arg_tensor(call, 0), dims, tn_arg_int(call, 2)));
}

const tn_op aminmax_op = {
    SCHEMA("aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)"),
    .tags = TN_OP_REDUCTION,
    .compose = aminmax_compose,
};

tn_status tn_aminmax(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **min, tn_tensor **max) {
    return call_for_pair(&aminmax_op, TN_ARGS(TENSOR(self), INT(dim), BOOL(keepdim)), min, max);
}

/* ---- With indices ---- */

static void indexed_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims dims = TN_DIMS(tn_arg_dim(call, 1, self->ndim));
    if (dims.at[0] < 0 || !extremes_exist(call, &dims))
        return;
    tn_dims shape = reduced_shape(self, &dims, tn_arg_int(call, 2));
    tn_define_result(call, 0, self->dtype, shape, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 1, TN_INT64, shape, TN_CONTIGUOUS_FORMAT);
}

static void indexed_derivative(tn_backward_step *step) {
    const tn_array *self = tn_saved_array(step, 0);
    int64_t dim = tn_saved_int(step, 1);
    tn_tensor *positions = positions_along(size_along(self, dim), dim, self->ndim, self->device);
    tn_tensor *chosen = tn_eq(positions, keep_dims(step, tn_saved_result(step, 1), TN_DIMS(dim)));
    tn_set_arg_grad(step, 0, tn_where(chosen, keep_dims(step, tn_result_grad(step, 0), TN_DIMS(dim)), tn_int(0)));
}

static void find_extreme(tn_op_call *call, const tn_op *op) {
    const tn_array *array = tn_arg_array(call, 0);
    tn_tensor *self = tn_arg_tensor(call, 0), *indices;
    bool flat = tn_arg_int(call, 1) == TN_NONE, keepdim = tn_arg_int(call, 2);
    tn_dims dims = TN_DIMS(flat ? 0 : tn_arg_dim(call, 1, array->ndim));
    for (int d = 1; flat && d < array->ndim; d++)
        dims.at[dims.count++] = d;
    if (dims.at[0] < 0 || !extremes_exist(call, &dims) || !check_dtype(call, array->dtype, SIGNED_ORDERED))
        return;
    call_for_pair(op, TN_ARGS(TENSOR(flat ? tn_reshape(self, TN_DIMS(-1)) : self), INT(dims.at[0]), BOOL(keepdim)),
                  NULL, &indices);
    tn_set_result(call, 0, flat && keepdim ? tn_view(indices, reduced_shape(array, &dims, true)) : indices);
}

const tn_op max_dim_op = {
    SCHEMA("max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)"),
    .tags = TN_OP_REDUCTION,
    .shape = indexed_shape,
    .derivative = indexed_derivative,
    .saves = {TN_SAVE_RESULT(1)},
    .batch = batch_along_dim,
};

tn_status tn_max_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&max_dim_op, TN_ARGS(TENSOR(self), INT(dim), BOOL(keepdim)), values, indices);
}

static void argmax_compose(tn_op_call *call) {
    find_extreme(call, &max_dim_op);
}

const tn_op argmax_op = {
    SCHEMA("argmax(Tensor self, int? dim=None, bool keepdim=False) -> Tensor"),
    .tags = TN_OP_REDUCTION | TN_OP_NO_GRADIENT,
    .compose = argmax_compose,
};

tn_tensor *tn_argmax(tn_tensor *self, int64_t dim, bool keepdim) {
    return CALL(argmax_op, TENSOR(self), INT(dim), BOOL(keepdim));
}

const tn_op min_dim_op = {
    SCHEMA("min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)"),
    .tags = TN_OP_REDUCTION,
    .shape = indexed_shape,
    .derivative = indexed_derivative,
    .saves = {TN_SAVE_RESULT(1)},
    .batch = batch_along_dim,
};

tn_status tn_min_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&min_dim_op, TN_ARGS(TENSOR(self), INT(dim), BOOL(keepdim)), values, indices);
}

static void argmin_compose(tn_op_call *call) {
    find_extreme(call, &min_dim_op);
}

const tn_op argmin_op = {
    SCHEMA("argmin(Tensor self, int? dim=None, bool keepdim=False) -> Tensor"),
    .tags = TN_OP_REDUCTION | TN_OP_NO_GRADIENT,
    .compose = argmin_compose,
};

tn_tensor *tn_argmin(tn_tensor *self, int64_t dim, bool keepdim) {
    return CALL(argmin_op, TENSOR(self), INT(dim), BOOL(keepdim));
}
