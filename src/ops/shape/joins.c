/* Joining tensors. */
#include "ops/ops.h"

/* ---- cat ---- */

/* As in PyTorch, a tensor of shape [0] joins with any other. */
static bool is_placeholder(const tn_array *array) {
    return array->ndim == 1 && array->numel == 0;
}

bool check_has_items(const tn_op_call *call) {
    if (tn_arg_arrays(call, 0)->count == 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the list of tensors is empty");
    return !tn_error();
}

static bool fits_beside(const tn_array *item, const tn_array *first, int64_t dim) {
    for (int d = 0; d < first->ndim && item->ndim == first->ndim; d++)
        if (d != dim && item->shape[d] != first->shape[d])
            return false;
    return item->ndim == first->ndim;
}

static void cat_shape(tn_op_call *call) {
    const tn_array_list *items = tn_arg_arrays(call, 0);
    if (!check_has_items(call))
        return;
    const tn_array *first = items->at;
    while (is_placeholder(first) && first < items->at + items->count - 1)
        first++;
    if (first->ndim == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot join tensors with no dimensions; tn_stack can");
    int64_t dim = tn_arg_dim(call, 1, first->ndim), total = 0;
    bool channels_last = true;
    for (int64_t i = 0; i < items->count && !tn_error(); i++) {
        const tn_array *item = &items->at[i];
        channels_last = channels_last && tn_array_memory_format(item) == TN_CHANNELS_LAST;
        if (is_placeholder(item))
            continue;
        if (!fits_beside(item, first, dim))
            tn_call_fail(call, TN_ERROR_SHAPE, "cannot join %s and %s (item %lld) along dimension %lld",
                         array_shape_text(first).text, array_shape_text(item).text, (long long)i, (long long)dim);
        else if (__builtin_add_overflow(total, item->shape[dim], &total))
            tn_call_fail(call, TN_ERROR_SHAPE, "the joined size overflows");
    }
    if (tn_error())
        return;
    tn_dims shape = tn_array_shape(first);
    shape.at[dim] = total;
    tn_define_result(call, 0, tn_promote_args(call, 0, 1), shape,
                     channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT);
    tn_skip_kernels(call);
}

static void cat_compose(tn_op_call *call) {
    const tn_array_list *items = tn_arg_arrays(call, 0);
    tn_tensor *result = tn_empty_result(call, 0);
    int64_t dim = tn_arg_int(call, 1), start = 0;
    for (int64_t i = 0; i < items->count && !tn_error(); i++) {
        if (is_placeholder(&items->at[i]))
            continue;
        tn_scope scope = tn_scope_begin();
        int64_t end = start + items->at[i].shape[dim];
        tn_copy_(tn_slice(result, dim, start, end, 1), tn_list_get(tn_arg_list(call, 0), i));
        start = end;
        tn_scope_end(scope);
    }
    tn_set_result(call, 0, result);
}

static void cat_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    int64_t dim = tn_saved_int(step, 1), start = 0;
    for (int64_t i = 0; i < tn_saved_item_count(step, 0); i++) {
        const tn_array *item = tn_saved_item_array(step, 0, i);
        int64_t end = is_placeholder(item) ? start : start + item->shape[dim];
        if (tn_item_needs_grad(step, 0, i))
            tn_set_item_grad(step, 0, i, item->numel > 0 ? tn_slice(grad, dim, start, end, 1) : NULL);
        start = end;
    }
}

const tn_op cat_op = {
    SCHEMA("cat(Tensor[] tensors, int dim=0) -> Tensor"),
    .aliases = "concat concatenate",
    .shape = cat_shape,
    .compose = cat_compose,
    .derivative = cat_derivative,
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};

tn_tensor *tn_cat(tn_list *tensors, int64_t dim) {
    return CALL(cat_op, LIST(tensors), INT(dim));
}

static void stack_compose(tn_op_call *call) {
    const tn_array_list *items = tn_arg_arrays(call, 0);
    if (!check_has_items(call))
        return;
    int64_t dim = tn_arg_dim(call, 1, items->at[0].ndim + 1);
    tn_list *slices = tn_list_new();
    for (int64_t i = 0; i < items->count && !tn_error(); i++) {
        if (!array_same_shape(&items->at[i], &items->at[0]))
            tn_call_fail(call, TN_ERROR_SHAPE, "expected one shape, but item 0 is %s and item %lld is %s",
                         array_shape_text(&items->at[0]).text, (long long)i, array_shape_text(&items->at[i]).text);
        tn_list_append(slices, tn_unsqueeze(tn_list_get(tn_arg_list(call, 0), i), dim));
    }
    tn_set_result(call, 0, tn_cat(slices, dim));
}

const tn_op stack_op = {
    SCHEMA("stack(Tensor[] tensors, int dim=0) -> Tensor"),
    .compose = stack_compose,
};

tn_tensor *tn_stack(tn_list *tensors, int64_t dim) {
    return CALL(stack_op, LIST(tensors), INT(dim));
}

/* ---- NumPy's stacks ---- */

static tn_list *items_at_least(tn_op_call *call, int ndim) {
    tn_list *items = tn_list_new();
    for (int64_t i = 0; i < tn_arg_arrays(call, 0)->count; i++)
        tn_list_append(items, at_least(tn_list_get(tn_arg_list(call, 0), i), ndim));
    return items;
}

static void all_atleast_1d_compose(tn_op_call *call) {
    tn_set_list_result(call, items_at_least(call, 1));
}

const tn_op all_atleast_1d_op = {
    SCHEMA("atleast_1d.Sequence(Tensor[] tensors) -> Tensor[]"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = all_atleast_1d_compose,
};

static void all_atleast_2d_compose(tn_op_call *call) {
    tn_set_list_result(call, items_at_least(call, 2));
}

const tn_op all_atleast_2d_op = {
    SCHEMA("atleast_2d.Sequence(Tensor[] tensors) -> Tensor[]"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = all_atleast_2d_compose,
};

static void all_atleast_3d_compose(tn_op_call *call) {
    tn_set_list_result(call, items_at_least(call, 3));
}

const tn_op all_atleast_3d_op = {
    SCHEMA("atleast_3d.Sequence(Tensor[] tensors) -> Tensor[]"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = all_atleast_3d_compose,
};

static void join_items(tn_op_call *call, tn_list *items, int64_t dim) {
    if (check_has_items(call))
        tn_set_result(call, 0, tn_cat(items, dim));
}

static void hstack_compose(tn_op_call *call) {
    const tn_array_list *items = tn_arg_arrays(call, 0);
    join_items(call, items_at_least(call, 1), items->count > 0 && items->at[0].ndim > 1);
}

const tn_op hstack_op = {
    SCHEMA("hstack(Tensor[] tensors) -> Tensor"),
    .compose = hstack_compose,
};

tn_tensor *tn_hstack(tn_list *tensors) {
    return CALL(hstack_op, LIST(tensors));
}

static void vstack_compose(tn_op_call *call) {
    join_items(call, items_at_least(call, 2), 0);
}

const tn_op vstack_op = {
    SCHEMA("vstack(Tensor[] tensors) -> Tensor"),
    .aliases = "row_stack",
    .compose = vstack_compose,
};

tn_tensor *tn_vstack(tn_list *tensors) {
    return CALL(vstack_op, LIST(tensors));
}

static void dstack_compose(tn_op_call *call) {
    join_items(call, items_at_least(call, 3), 2);
}

const tn_op dstack_op = {
    SCHEMA("dstack(Tensor[] tensors) -> Tensor"),
    .compose = dstack_compose,
};

tn_tensor *tn_dstack(tn_list *tensors) {
    return CALL(dstack_op, LIST(tensors));
}

static void column_stack_compose(tn_op_call *call) {
    tn_list *items = items_at_least(call, 2);
    for (int64_t i = 0; i < tn_arg_arrays(call, 0)->count; i++)
        if (tn_arg_arrays(call, 0)->at[i].ndim < 2)
            tn_list_set(items, i, tn_t(tn_list_get(items, i)));
    join_items(call, items, 1);
}

const tn_op column_stack_op = {
    SCHEMA("column_stack(Tensor[] tensors) -> Tensor"),
    .compose = column_stack_compose,
};

tn_tensor *tn_column_stack(tn_list *tensors) {
    return CALL(column_stack_op, LIST(tensors));
}
