/* One element of each line, chosen by its place in the order: the k-th, the median and the mode. */
#include "ops/order/order.h"

#include <math.h>

/* Checks argument 0 and the dimension in argument `dim_arg`, which it returns; or gives -1. */
static int64_t line_dim(tn_op_call *call, int dim_arg, enum dtype_set allowed) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t dim = check_dtype(call, self->dtype, allowed) ? tn_arg_dim(call, dim_arg, self->ndim) : -1;
    if (dim < 0 || size_along(self, dim) > 0)
        return dim;
    tn_call_fail(call, TN_ERROR_SHAPE, "dimension %lld of shape %s is empty, and so has no element to choose",
                 (long long)dim, array_shape_text(self).text);
    return -1;
}

/* The shape of one element for each line. */
static tn_dims one_of_each(const tn_array *self, int64_t dim) {
    tn_dims dims = TN_DIMS(dim);
    return reduced_shape(self, &dims, true);
}

/* Sets the two results of an op whose last argument is `keepdim`. */
static void set_chosen(tn_op_call *call, int64_t dim, tn_tensor *positions) {
    tn_tensor *results[] = {tn_gather(tn_arg_tensor(call, 0), dim, positions), positions};
    bool keepdim = tn_arg_int(call, tn_arg_count(call) - 1);
    for (int i = 0; i < 2; i++)
        tn_set_result(call, i, keepdim ? results[i] : tn_squeeze_dim(results[i], dim));
}

/* ---- The primitive ---- */

static void position_of_rank_shape(tn_op_call *call) {
    int64_t dim = line_dim(call, 2, ORDERED);
    if (dim < 0)
        return;
    tn_dims shape = one_of_each(tn_arg_array(call, 0), dim);
    if (!check_shape(call, 1, "ranks", shape))
        return;
    tn_require_arg(call, 1, TN_INT64, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, TN_INT64, shape, TN_CONTIGUOUS_FORMAT);
}

const tn_op position_of_rank_op = {
    SCHEMA("_position_of_rank(Tensor self, Tensor ranks, int dim) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = position_of_rank_shape,
};

static tn_tensor *same_rank(tn_tensor *self, int64_t dim, int64_t rank) {
    const tn_array *array = array_of(self, "rank");
    return array ? tn_full(one_of_each(array, dim), tn_int(rank), TN_INT64, array->device) : NULL;
}

/* ---- kthvalue ---- */

static void kthvalue_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    int64_t k = tn_arg_int(call, 1), dim = line_dim(call, 2, SIGNED_ORDERED);
    if (dim < 0)
        return;
    int64_t length = size_along(tn_arg_array(call, 0), dim);
    if (k < 1 || k > length)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`k` must be from 1 to %lld, but is %lld", (long long)length,
                     (long long)k);
    else
        set_chosen(call, dim, CALL(position_of_rank_op, TENSOR(self), TENSOR(same_rank(self, dim, k - 1)), INT(dim)));
}

const tn_op kthvalue_op = {
    SCHEMA("kthvalue(Tensor self, int k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)"),
    .tags = TN_OP_REDUCTION,
    .compose = kthvalue_compose,
};

tn_status tn_kthvalue(tn_tensor *self, int64_t k, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&kthvalue_op, TN_ARGS(TENSOR(self), INT(k), INT(dim), BOOL(keepdim)), values, indices);
}

/* ---- Medians ---- */

/* NaNs sort last, so the rank of the first one is the count of the other elements. */
static tn_tensor *median_positions(tn_tensor *self, int64_t dim, int64_t length, bool skips_nan) {
    tn_tensor *ranks;
    if (!dtype_is_inexact(tn_tensor_dtype(self))) {
        ranks = same_rank(self, dim, (length - 1) / 2);
    } else {
        tn_tensor *others = tn_sum_dim(tn_eq(self, self), TN_DIMS(dim), true), *middle = tn_int((length - 1) / 2);
        if (skips_nan)
            ranks = tn_where(tn_eq(others, tn_int(0)), middle, tn_floor_divide(tn_sub(others, tn_int(1)), tn_int(2)));
        else
            ranks = tn_where(tn_eq(others, tn_int(length)), middle, others);
    }
    return CALL(position_of_rank_op, TENSOR(self), TENSOR(ranks), INT(dim));
}

static void median_dim_compose(tn_op_call *call) {
    int64_t dim = line_dim(call, 1, SIGNED_ORDERED);
    if (dim >= 0)
        set_chosen(call, dim,
                   median_positions(tn_arg_tensor(call, 0), dim, size_along(tn_arg_array(call, 0), dim),
                                    tn_call_op(call) == &nanmedian_dim_op));
}

const tn_op median_dim_op = {
    SCHEMA("median.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)"),
    .tags = TN_OP_REDUCTION,
    .compose = median_dim_compose,
};

tn_status tn_median_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&median_dim_op, TN_ARGS(TENSOR(self), INT(dim), BOOL(keepdim)), values, indices);
}

const tn_op nanmedian_dim_op = {
    SCHEMA("nanmedian.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)"),
    .tags = TN_OP_REDUCTION,
    .compose = median_dim_compose,
};

tn_status tn_nanmedian_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&nanmedian_dim_op, TN_ARGS(TENSOR(self), INT(dim), BOOL(keepdim)), values, indices);
}

static void median_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_dtype(call, self->dtype, SIGNED_ORDERED))
        return;
    if (self->numel > 0) {
        const tn_op *along = tn_call_op(call) == &nanmedian_op ? &nanmedian_dim_op : &median_dim_op;
        tn_set_result(call, 0, CALL(*along, TENSOR(tn_reshape(tn_arg_tensor(call, 0), TN_DIMS(-1))), INT(0)));
    } else if (dtype_is_inexact(self->dtype)) {
        tn_set_result(call, 0, tn_full(TN_NO_DIMS, tn_float(NAN), self->dtype, self->device));
    } else {
        tn_call_fail(call, TN_ERROR_SHAPE, "the median of nothing is NaN, which %s cannot hold",
                     tn_dtype_name(self->dtype));
    }
}

/* The elements that equal the median share its gradient. */
static void median_derivative(tn_backward_step *step) {
    tn_tensor *x = tn_saved_arg(step, 0), *median = tn_saved_result(step, 0);
    tn_tensor *equal = tn_where(tn_eq(median, median), tn_eq(x, median), tn_ne(x, x));
    tn_set_arg_grad(step, 0, tn_where(equal, tn_div(tn_result_grad(step, 0), tn_sum(equal)), tn_int(0)));
}

const tn_op median_op = {
    SCHEMA("median(Tensor self) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = median_compose,
    .derivative = median_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
};

tn_tensor *tn_median(tn_tensor *self) {
    return CALL(median_op, TENSOR(self));
}

const tn_op nanmedian_op = {
    SCHEMA("nanmedian(Tensor self) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = median_compose,
    .derivative = median_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
};

tn_tensor *tn_nanmedian(tn_tensor *self) {
    return CALL(nanmedian_op, TENSOR(self));
}

/* ---- mode ---- */

/* In sorted order, the mode ends the first of the longest runs. */
static void mode_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t dim = line_dim(call, 1, ORDERED);
    if (dim < 0)
        return;
    tn_tensor *sorted, *order, *run_first;
    tn_sort(tn_detach(tn_arg_tensor(call, 0)), dim, false, &sorted, &order);
    tn_tensor *ranks = positions_along(size_along(self, dim), dim, self->ndim, self->device);
    tn_cummax(tn_where(run_starts(sorted, dim), ranks, tn_int(0)), dim, &run_first, NULL);
    set_chosen(call, dim, tn_gather(order, dim, tn_argmax(tn_sub(ranks, run_first), dim, true)));
}

const tn_op mode_op = {
    SCHEMA("mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)"),
    .tags = TN_OP_REDUCTION,
    .compose = mode_compose,
};

tn_status tn_mode(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&mode_op, TN_ARGS(TENSOR(self), INT(dim), BOOL(keepdim)), values, indices);
}
