/* The distinct elements or slices of a tensor. They are put in order, and then each run of equal ones is a group. */
#include "ops/order/order.h"

/* With more slices than this, two ranks would not fit one int64. */
#define MAX_RANKED_SLICES INT64_C(3000000000)

tn_tensor *run_starts(tn_tensor *tensor, int64_t dim) {
    const tn_array *array = array_of(tensor, "unique");
    if (!array)
        return NULL;
    tn_tensor *starts = tn_ones(tn_array_shape(array), TN_BOOL, array->device);
    int64_t pairs = size_along(array, dim) - 1;
    if (pairs > 0)
        tn_copy_(tn_narrow(starts, dim, 1, pairs),
                 tn_ne(tn_narrow(tensor, dim, 1, pairs), tn_narrow(tensor, dim, 0, pairs)));
    return starts;
}

/* The number of each item's run, from 0. With an `order`, the items go back to where they were before the sort. */
static tn_tensor *run_numbers(tn_tensor *starts, tn_tensor *order) {
    tn_tensor *numbers = tn_cumsum(starts, -1);
    tn_sub_(numbers, tn_int(1));
    if (!order)
        return numbers;
    tn_tensor *placed = tn_empty_like(numbers);
    tn_scatter_(placed, -1, order, numbers);
    return placed;
}

/* Items in an order that puts the members of a group together. */
struct groups {
    tn_tensor *order; /* NULL for the order that they came in */
    tn_tensor *starts;
};

static struct groups sorted_groups(tn_tensor *keys) {
    tn_tensor *sorted, *order;
    tn_sort(keys, -1, false, &sorted, &order);
    return (struct groups){order, run_starts(sorted, tn_dim(keys) - 1)};
}

/* Half as many rows, whose columns compare as those of `keys` do: each pair of rows becomes one of paired ranks. */
static tn_tensor *pair_rows(tn_tensor *keys) {
    tn_scope scope = tn_scope_begin();
    int64_t rows = tn_size(keys, 0), columns = tn_size(keys, 1);
    struct groups groups = sorted_groups(keys);
    tn_tensor *ranks = run_numbers(groups.starts, groups.order);
    tn_tensor *paired = tn_mul(tn_slice(ranks, 0, 0, rows, 2), tn_int(columns));
    tn_add_(tn_narrow(paired, 0, 0, rows / 2), tn_slice(ranks, 0, 1, rows, 2));
    return tn_scope_end_with(scope, paired);
}

/* The columns of a matrix, in lexicographic order. */
static struct groups sorted_columns(tn_tensor *keys) {
    while (!tn_error() && tn_size(keys, 0) > 1) {
        tn_tensor *paired = pair_rows(keys);
        tn_free(keys);
        keys = paired;
    }
    return sorted_groups(tn_select(keys, 0, 0));
}

/* Sets the first of each group among the slices of `items`, and then the inverse and the counts, if the op has results
   for them. One that is not wanted is empty. */
static void set_groups(tn_op_call *call, tn_tensor *items, int64_t dim, struct groups groups,
                       const tn_dims *inverse_shape, bool wants_counts) {
    tn_device device = tn_call_device(call);
    tn_tensor *firsts = tn_select(tn_nonzero(groups.starts), 1, 0);
    tn_set_result(call, 0,
                  tn_index_select(items, dim, groups.order ? tn_index_select(groups.order, 0, firsts) : firsts));
    tn_set_result(call, 1,
                  inverse_shape ? tn_view(run_numbers(groups.starts, groups.order), *inverse_shape)
                                : tn_empty(TN_DIMS(0), TN_INT64, device));
    if (tn_op_result_count(tn_call_op(call)) < 3)
        return;
    if (!wants_counts) {
        tn_set_result(call, 2, tn_empty(TN_DIMS(0), TN_INT64, device));
        return;
    }
    tn_tensor *end = tn_full(TN_DIMS(1), tn_int(tn_numel(groups.starts)), TN_INT64, device);
    tn_set_result(call, 2, tn_sub(tn_narrow(tn_cat(TN_LIST(firsts, end), 0), 0, 1, tn_numel(firsts)), firsts));
}

static void unique_elements(tn_op_call *call, bool sorts, bool wants_inverse, bool wants_counts) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_dtype(call, self->dtype, ORDERED))
        return;
    tn_dims shape = tn_array_shape(self);
    tn_tensor *items = tn_reshape(tn_arg_tensor(call, 0), TN_DIMS(self->numel));
    struct groups groups = sorts ? sorted_groups(tn_detach(items)) : (struct groups){NULL, run_starts(items, 0)};
    set_groups(call, items, 0, groups, wants_inverse ? &shape : NULL, wants_counts);
}

/* As on PyTorch's CPU, the inverse and the counts come whether or not they were asked for. */
static void unique_slices(tn_op_call *call, int dim_arg, bool sorts) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t dim = check_dtype(call, self->dtype, ORDERED) ? arg_existing_dim(call, dim_arg) : -1;
    if (dim < 0)
        return;
    int64_t count = self->shape[dim], size = count > 0 ? self->numel / count : 1;
    if (size == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "the slices along dimension %lld of shape %s are empty", (long long)dim,
                     array_shape_text(self).text);
    else if (sorts && size > 1 && count > MAX_RANKED_SLICES)
        tn_call_fail(call, TN_ERROR_UNSUPPORTED, "cannot sort more than %lld slices", (long long)MAX_RANKED_SLICES);
    tn_tensor *items = tn_arg_tensor(call, 0);
    tn_tensor *columns = tn_reshape(tn_movedim(tn_detach(items), TN_DIMS(dim), TN_DIMS(-1)), TN_DIMS(size, count));
    struct groups groups =
        sorts ? sorted_columns(columns) : (struct groups){NULL, tn_any_dim(run_starts(columns, 1), TN_DIMS(0), false)};
    set_groups(call, items, dim, groups, &(tn_dims){1, {count}}, true);
}

/* ---- The ops ---- */

#define WANTED "bool return_inverse=False, bool return_counts=False"
#define GROUPS " -> (Tensor, Tensor, Tensor)"

static void unique_compose(tn_op_call *call) {
    unique_elements(call, true, tn_arg_int(call, 2), tn_arg_count(call) > 3 && tn_arg_int(call, 3));
}

const tn_op unique_op = {
    SCHEMA("_unique2(Tensor self, bool sorted=True, " WANTED ")" GROUPS),
    .tags = TN_OP_DYNAMIC_SHAPE,
    .compose = unique_compose,
};

const tn_op unique_without_counts_op = {
    SCHEMA("_unique(Tensor self, bool sorted=True, bool return_inverse=False) -> (Tensor, Tensor)"),
    .tags = TN_OP_DYNAMIC_SHAPE,
    .compose = unique_compose,
};

static void unique_dim_compose(tn_op_call *call) {
    unique_slices(call, 1, true);
}

const tn_op unique_dim_op = {
    SCHEMA("unique_dim(Tensor self, int dim, bool sorted=True, " WANTED ")" GROUPS),
    .tags = TN_OP_DYNAMIC_SHAPE,
    .compose = unique_dim_compose,
};

tn_tensor *tn_unique(tn_tensor *self) {
    return CALL(unique_op, TENSOR(self));
}

tn_status tn_unique_with(tn_tensor *self, int64_t dim, tn_tensor **values, tn_tensor **inverse, tn_tensor **counts) {
    tn_tensor **const wanted[] = {values, inverse, counts};
    if (dim != TN_NONE)
        return call_for_tensors(&unique_dim_op, TN_ARGS(TENSOR(self), INT(dim)), wanted, 3);
    return call_for_tensors(&unique_op, TN_ARGS(TENSOR(self), BOOL(true), BOOL(inverse), BOOL(counts)), wanted, 3);
}

static void unique_consecutive_compose(tn_op_call *call) {
    int64_t dim = tn_arg_int(call, 3);
    if (dim == TN_NONE || (dim == 0 && tn_arg_array(call, 0)->ndim == 1))
        unique_elements(call, false, tn_arg_int(call, 1), tn_arg_int(call, 2));
    else
        unique_slices(call, 3, false);
}

const tn_op unique_consecutive_op = {
    SCHEMA("unique_consecutive(Tensor self, " WANTED ", int? dim=None)" GROUPS),
    .tags = TN_OP_DYNAMIC_SHAPE,
    .compose = unique_consecutive_compose,
};

static void unique_dim_consecutive_compose(tn_op_call *call) {
    unique_slices(call, 1, false);
}

const tn_op unique_dim_consecutive_op = {
    SCHEMA("unique_dim_consecutive(Tensor self, int dim, " WANTED ")" GROUPS),
    .tags = TN_OP_DYNAMIC_SHAPE,
    .compose = unique_dim_consecutive_compose,
};

tn_tensor *tn_unique_consecutive(tn_tensor *self) {
    return CALL(unique_consecutive_op, TENSOR(self));
}

tn_status tn_unique_consecutive_with(tn_tensor *self, int64_t dim, tn_tensor **values, tn_tensor **inverse,
                                     tn_tensor **counts) {
    tn_tensor **const wanted[] = {values, inverse, counts};
    return call_for_tensors(&unique_consecutive_op, TN_ARGS(TENSOR(self), BOOL(inverse), BOOL(counts), INT(dim)),
                            wanted, 3);
}
