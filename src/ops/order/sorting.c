/* Sorting, and the largest or smallest few. */
#include "ops/order/order.h"

/* Each gradient goes back to where its element came from. */
static void return_gradient(tn_backward_step *step, int dim_arg) {
    tn_tensor *grad = zeros_for_self(step);
    tn_scatter_(grad, tn_saved_int(step, dim_arg), tn_saved_result(step, 1), tn_result_grad(step, 0));
    tn_set_arg_grad(step, 0, grad);
}

/* ---- sort ---- */

static void sort_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_dtype(call, self->dtype, ORDERED) || tn_arg_dim(call, 1, self->ndim) < 0)
        return;
    tn_define_result_like(call, 0, self->dtype, 0);
    tn_define_result_like(call, 1, TN_INT64, 0);
}

static void sort_derivative(tn_backward_step *step) {
    return_gradient(step, 1);
}

const tn_op sort_op = {
    SCHEMA("sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)"),
    .shape = sort_shape,
    .derivative = sort_derivative,
    .saves = {TN_SAVE_RESULT(1)},
    .batch = batch_along_dim,
};

tn_status tn_sort(tn_tensor *self, int64_t dim, bool descending, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&sort_op, TN_ARGS(TENSOR(self), INT(dim), BOOL(descending)), values, indices);
}

/* Sorts argument 0 by the last two, which are `dim` and `descending`. */
static void sort_by_last_args(tn_op_call *call, tn_tensor **values, tn_tensor **indices) {
    int dim = tn_arg_count(call) - 2;
    tn_sort(tn_arg_tensor(call, 0), tn_arg_int(call, dim), tn_arg_int(call, dim + 1), values, indices);
}

static void sort_stable_compose(tn_op_call *call) {
    tn_tensor *values, *indices;
    sort_by_last_args(call, &values, &indices);
    tn_set_result(call, 0, values);
    tn_set_result(call, 1, indices);
}

const tn_op sort_stable_op = {
    SCHEMA("sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, Tensor "
           "indices)"),
    .compose = sort_stable_compose,
};

static void argsort_compose(tn_op_call *call) {
    tn_tensor *indices;
    sort_by_last_args(call, NULL, &indices);
    tn_set_result(call, 0, indices);
}

const tn_op argsort_op = {
    SCHEMA("argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = argsort_compose,
};

const tn_op argsort_stable_op = {
    SCHEMA("argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = argsort_compose,
};

tn_tensor *tn_argsort(tn_tensor *self, int64_t dim, bool descending) {
    return CALL(argsort_op, TENSOR(self), INT(dim), BOOL(descending));
}

static void msort_compose(tn_op_call *call) {
    tn_set_result(call, 0, CALL(sort_op, TENSOR(tn_arg_tensor(call, 0)), INT(0)));
}

const tn_op msort_op = {
    SCHEMA("msort(Tensor self) -> Tensor"),
    .compose = msort_compose,
};

tn_tensor *tn_msort(tn_tensor *self) {
    return CALL(msort_op, TENSOR(self));
}

/* ---- topk ---- */

static void topk_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t k = tn_arg_int(call, 1), dim = tn_arg_dim(call, 2, self->ndim);
    if (dim < 0 || !check_dtype(call, self->dtype, SIGNED_ORDERED))
        return;
    if (k < 0 || k > size_along(self, dim))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot take %lld elements from dimension %lld of shape %s", (long long)k,
                     (long long)dim, array_shape_text(self).text);
    if (self->ndim == 0)
        tn_set_arg_int(call, 1, 1);
    tn_dims shape = tn_array_shape(self);
    shape.at[dim] = k;
    tn_define_result(call, 0, self->dtype, shape, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 1, TN_INT64, shape, TN_CONTIGUOUS_FORMAT);
}

static void topk_derivative(tn_backward_step *step) {
    return_gradient(step, 2);
}

const tn_op topk_op = {
    SCHEMA(
        "topk(Tensor self, int k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, Tensor indices)"),
    .shape = topk_shape,
    .derivative = topk_derivative,
    .saves = {TN_SAVE_RESULT(1)},
    .batch = batch_along_dim,
};

tn_status tn_topk(tn_tensor *self, int64_t k, int64_t dim, bool largest, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&topk_op, TN_ARGS(TENSOR(self), INT(k), INT(dim), BOOL(largest)), values, indices);
}
