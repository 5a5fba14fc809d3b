/* Joining tensors, and cutting one into pieces. */
#include "ops/ops.h"

/* ---- cat ---- */

/* As in PyTorch, a tensor of shape [0] joins with any other. */
static bool is_placeholder(const tn_array *array) {
    return array->ndim == 1 && array->numel == 0;
}

static bool has_items(const tn_op_call *call) {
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
    if (!has_items(call))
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
};

tn_tensor *tn_cat(tn_list *tensors, int64_t dim) {
    return CALL(cat_op, LIST(tensors), INT(dim));
}

static void stack_compose(tn_op_call *call) {
    const tn_array_list *items = tn_arg_arrays(call, 0);
    if (!has_items(call))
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

/* ---- Cutting. All the pieces share one step of the tape, so that their gradients fill one tensor once. ---- */

/* Piece `index` of a tensor that is cut along `dim` into pieces of `size`, or with TN_NONE into single slices. */
static tn_tensor *piece(tn_tensor *whole, int64_t dim, int64_t size, int64_t index) {
    if (size == TN_NONE)
        return tn_select(whole, dim, index);
    return tn_slice(whole, dim, index * size, index * size + size, 1);
}

static void set_pieces(tn_op_call *call, int64_t dim, int64_t size, int64_t count) {
    if (count > INT32_MAX)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot make %lld pieces; there can be fewer than 2^31", (long long)count);
    tn_list *pieces = tn_list_new();
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        tn_tensor *next = piece(tn_arg_tensor(call, 0), dim, size, i);
        tn_list_append(pieces, next);
        tn_free(next);
    }
    tn_set_list_result(call, pieces);
}

static void join_gradients(tn_backward_step *step, int64_t dim, int64_t size) {
    tn_tensor *whole = zeros_for_self(step);
    tn_list *grads = tn_list_new();
    for (int i = 0; i < tn_result_grad_count(step) && !tn_error(); i++) {
        tn_tensor *grad = tn_result_grad(step, i);
        grad = grad ? grad : piece(whole, dim, size, i);
        tn_list_append(grads, size == TN_NONE ? tn_unsqueeze(grad, dim) : grad);
    }
    tn_set_arg_grad(step, 0, tn_cat(grads, dim));
}

static void split_compose(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, 2), size = tn_arg_int(call, 1);
    if (dim < 0)
        return;
    int64_t length = tn_arg_array(call, 0)->shape[dim];
    if (size < 0 || (size == 0 && length > 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot cut %lld slices into pieces of %lld", (long long)length,
                     (long long)size);
    else
        set_pieces(call, dim, size, length > 0 ? (length - 1) / size + 1 : 1);
}

static void split_derivative(tn_backward_step *step) {
    join_gradients(step, tn_saved_int(step, 2), tn_saved_int(step, 1));
}

const tn_op split_op = {
    SCHEMA("split.Tensor(Tensor(a) self, int split_size, int dim=0) -> Tensor(a)[]"),
    .tags = TN_OP_VIEW,
    .compose = split_compose,
    .derivative = split_derivative,
};

tn_list *tn_split(tn_tensor *self, int64_t size, int64_t dim) {
    return call_for_list(&split_op, TN_ARGS(TENSOR(self), INT(size), INT(dim)));
}

static void unbind_compose(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, 1);
    if (dim >= 0)
        set_pieces(call, dim, TN_NONE, tn_arg_array(call, 0)->shape[dim]);
}

static void unbind_derivative(tn_backward_step *step) {
    join_gradients(step, tn_saved_int(step, 1), TN_NONE);
}

const tn_op unbind_op = {
    SCHEMA("unbind.int(Tensor(a) self, int dim=0) -> Tensor(a)[]"),
    .tags = TN_OP_VIEW,
    .compose = unbind_compose,
    .derivative = unbind_derivative,
};

tn_list *tn_unbind(tn_tensor *self, int64_t dim) {
    return call_for_list(&unbind_op, TN_ARGS(TENSOR(self), INT(dim)));
}
