/* NumPy's indexing. Keys become a view and ATen's list of indices, which becomes the integer tensors of advanced.c. */
#include "core/error.h"
#include "ops/index/index.h"

static bool is_mask(const tn_array *index) {
    return index->dtype == TN_BOOL || index->dtype == TN_UINT8;
}

/* ---- ATen's list: an index or NULL for each leading dimension, where a mask covers as many as it has ---- */

static bool check_mask_shape(const char *op, const tn_array *self, int64_t dim, const tn_array *mask) {
    bool fits = mask->ndim > 0;
    for (int d = 0; fits && d < mask->ndim; d++)
        fits = mask->shape[d] == self->shape[dim + d];
    if (!fits)
        tn_error_set(TN_ERROR_SHAPE, "%s: a mask of shape %s does not match %s from dimension %lld", op,
                     array_shape_text(mask).text, array_shape_text(self).text, (long long)dim);
    return fits;
}

static void check_index_count(const char *op, const tn_array *self, int64_t covered) {
    if (covered > self->ndim)
        tn_error_set(TN_ERROR_INDEX, "%s: too many indices for a tensor of shape %s", op, array_shape_text(self).text);
}

static void check_index_item(const char *op, const tn_array *self, int64_t dim, const tn_array *index) {
    if (index->device.type != TN_DEVICE_CPU && !tn_device_equal(index->device, self->device))
        tn_error_set(TN_ERROR_DEVICE, "%s: an index must be on the CPU or on %s, but is on %s", op,
                     tn_device_text(self->device).text, tn_device_text(index->device).text);
    else if (is_mask(index))
        check_mask_shape(op, self, dim, index);
    else if (index->dtype != TN_INT64 && index->dtype != TN_INT32)
        tn_error_set(TN_ERROR_DTYPE, "%s: an index must be int64, int32 or bool, but is %s", op,
                     tn_dtype_name(index->dtype));
}

/* Gives the dimensions that the list indexes. */
static bool check_list(const char *op, const tn_array *self, tn_list *list, tn_dims *dims) {
    *dims = TN_NO_DIMS;
    for (int64_t i = 0, dim = 0; self && i < tn_list_size(list) && !tn_error(); i++) {
        tn_tensor *item = tn_list_get(list, i);
        const tn_array *index = item ? array_of(item, op) : NULL;
        int64_t end = dim + (index && is_mask(index) ? index->ndim : 1);
        check_index_count(op, self, end);
        if (index && !tn_error())
            check_index_item(op, self, dim, index);
        for (; dim < end && !tn_error(); dim++)
            if (index)
                dims->at[dims->count++] = dim;
    }
    return !tn_error();
}

static tn_tensor *moved_to(tn_tensor *index, tn_device device) {
    return tn_dim(index) == 0 ? value_on(index, TN_INT64, device) : tn_to_device(index, device);
}

static tn_list *integer_indices(tn_list *list, tn_device device) {
    tn_list *indices = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(list); i++) {
        tn_tensor *item = tn_list_get(list, i);
        const tn_array *index = item ? array_of(item, "index") : NULL;
        if (index && !is_mask(index))
            tn_list_append(indices, moved_to(item, device));
        tn_tensor *coordinates = index && is_mask(index) ? tn_to_device(nonzero_coordinates(item), device) : NULL;
        for (int d = 0; coordinates && d < index->ndim; d++)
            tn_list_append(indices, tn_select(coordinates, 0, d));
    }
    return indices;
}

static void index_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims dims;
    if (check_list("index", self, tn_arg_list(call, 1), &dims))
        FORWARD(call, select_at_indices_op, TENSOR(tn_arg_tensor(call, 0)),
                LIST(integer_indices(tn_arg_list(call, 1), self->device)), DIMS(&dims));
}

const tn_op index_op = {
    SCHEMA("index.Tensor(Tensor self, Tensor?[] indices) -> Tensor"),
    .aliases = "index.Tensor_hacked_twin _unsafe_index.Tensor",
    .tags = TN_OP_MIXES_DEVICES,
    .compose = index_compose,
};

/* If the list indexes by one mask alone: that mask, ready to broadcast with `self`. Otherwise NULL. */
static tn_tensor *lone_mask(const tn_array *self, tn_list *list, const tn_dims *dims) {
    tn_tensor *mask = dims->count > 0 ? tn_list_get(list, dims->at[0]) : NULL;
    const tn_array *array = mask ? array_of(mask, "index_put") : NULL;
    if (!array || !is_mask(array) || array->ndim != dims->count)
        return NULL;
    tn_dims shape = tn_array_shape(array);
    while (dims->at[0] + shape.count < self->ndim)
        shape.at[shape.count++] = 1;
    return tn_view(tn_to(mask, self->device, TN_BOOL, false, TN_PRESERVE_FORMAT), shape);
}

/* One value under one mask needs no count of the mask, and so no wait for the device. */
static void put_by_list(tn_tensor *self, tn_list *list, tn_tensor *values, bool accumulate) {
    const tn_array *array = array_of(self, "index_put");
    tn_dims dims;
    if (!array_of(values, "index_put") || !check_list("index_put", array, list, &dims))
        return;
    tn_tensor *mask = !accumulate && tn_dim(values) == 0 ? lone_mask(array, list, &dims) : NULL;
    if (mask)
        tn_masked_fill_(self, mask, values);
    else
        CALL_IN_PLACE(put_at_indices_op, TENSOR(self), LIST(integer_indices(list, array->device)), DIMS(&dims),
                      TENSOR(values), BOOL(accumulate));
}

static void index_put_compose(tn_op_call *call) {
    tn_tensor *result = result_from_self(call, TN_PRESERVE_FORMAT);
    put_by_list(result, tn_arg_list(call, 1), tn_arg_tensor(call, 2), tn_arg_int(call, 3));
    tn_set_result(call, 0, result);
}

const tn_op index_put_op = {
    SCHEMA("index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor"),
    .aliases = "index_put.hacked_twin _unsafe_index_put",
    .tags = TN_OP_MIXES_DEVICES,
    .compose = index_put_compose,
    AUTOCAST(KEEP, WIDEST),
};

/* ---- Keys ---- */

tn_key tn_key_int(int64_t index) {
    return (tn_key){.kind = TN_KEY_INT, .start = index};
}

tn_key tn_key_range(int64_t start, int64_t end, int64_t step) {
    return (tn_key){.kind = TN_KEY_RANGE, .start = start, .end = end, .step = step};
}

tn_key tn_key_all(void) {
    return tn_key_range(TN_NONE, TN_NONE, 1);
}

tn_key tn_key_ellipsis(void) {
    return (tn_key){.kind = TN_KEY_ELLIPSIS};
}

tn_key tn_key_new_axis(void) {
    return (tn_key){.kind = TN_KEY_NEW_AXIS};
}

tn_key tn_key_tensor(tn_tensor *tensor) {
    return (tn_key){.kind = TN_KEY_TENSOR, .tensor = tensor};
}

/* What the keys so far have made: a view, and ATen's list for its first `dim` dimensions. */
struct keyed {
    tn_tensor *view;
    tn_list *list;
    int64_t dim;
    bool has_tensors;
};

/* How many dimensions no key covers, and so an ellipsis does. */
static int64_t count_uncovered(const char *op, const tn_array *self, const tn_key *keys, int64_t count) {
    int64_t covered = 0, ellipses = 0;
    if (count < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the count of keys is negative", op);
    for (int64_t i = 0; i < count && require_pointer(keys, op, "keys") && !tn_error(); i++) {
        tn_key_kind kind = keys[i].kind;
        const tn_array *index = kind == TN_KEY_TENSOR ? array_of(keys[i].tensor, op) : NULL;
        if (kind < TN_KEY_INT || kind > TN_KEY_TENSOR)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: %d is not a tn_key_kind", op, (int)kind);
        else if (kind == TN_KEY_ELLIPSIS && ellipses++ > 0)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: only one key can be an ellipsis", op);
        else if (kind != TN_KEY_ELLIPSIS && kind != TN_KEY_NEW_AXIS)
            covered += index && is_mask(index) ? index->ndim : 1;
    }
    check_index_count(op, self, covered);
    return self->ndim - covered;
}

static void keep_whole(struct keyed *keyed, int64_t count) {
    for (; count > 0; count--, keyed->dim++)
        tn_list_append(keyed->list, NULL);
}

/* As in PyTorch, a 0-d integer is an integer, and a 0-d mask is one over a new axis. */
static void apply_tensor(struct keyed *keyed, tn_tensor *tensor, const tn_array *index) {
    if (index->ndim == 0 && (index->dtype == TN_INT64 || index->dtype == TN_INT32)) {
        keyed->view = tn_select(keyed->view, keyed->dim, tn_item_int(tensor));
        return;
    }
    if (index->ndim == 0 && is_mask(index))
        keyed->view = tn_unsqueeze(keyed->view, keyed->dim);
    tn_list_append(keyed->list, at_least(tensor, 1));
    keyed->dim += is_mask(index) && index->ndim > 0 ? index->ndim : 1;
    keyed->has_tensors = true;
}

static struct keyed apply_keys(const char *op, tn_tensor *self, const tn_key *keys, int64_t count) {
    const tn_array *array = array_of(self, op);
    int64_t uncovered = array ? count_uncovered(op, array, keys, count) : 0;
    struct keyed keyed = {self, tn_list_new(), 0, false};
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        const tn_key *key = &keys[i];
        if (key->kind == TN_KEY_TENSOR) {
            apply_tensor(&keyed, key->tensor, array_of(key->tensor, op));
        } else if (key->kind == TN_KEY_INT) {
            keyed.view = tn_select(keyed.view, keyed.dim, key->start);
        } else {
            if (key->kind == TN_KEY_NEW_AXIS)
                keyed.view = tn_unsqueeze(keyed.view, keyed.dim);
            else if (key->kind == TN_KEY_RANGE && (key->start != TN_NONE || key->end != TN_NONE || key->step != 1))
                keyed.view = tn_slice(keyed.view, keyed.dim, key->start, key->end, key->step);
            keep_whole(&keyed, key->kind == TN_KEY_ELLIPSIS ? uncovered : 1);
        }
    }
    return keyed;
}

tn_tensor *tn_index(tn_tensor *self, const tn_key *keys, int64_t count) {
    tn_scope scope = tn_scope_begin();
    struct keyed keyed = apply_keys("index", self, keys, count);
    tn_tensor *result = keyed.view == self ? CALL(alias_op, TENSOR(self)) : keyed.view;
    if (keyed.has_tensors)
        result = CALL(index_op, TENSOR(keyed.view), LIST(keyed.list));
    return tn_scope_end_with(scope, tn_error() ? NULL : result);
}

tn_status tn_index_put_with_(tn_tensor *self, const tn_key *keys, int64_t count, tn_tensor *values, bool accumulate) {
    tn_scope scope = tn_scope_begin();
    struct keyed keyed = apply_keys("index_put", self, keys, count);
    const tn_array *given = array_of(values, "index_put");
    if (keyed.has_tensors)
        put_by_list(keyed.view, keyed.list, values, accumulate);
    else if (given && given->ndim == 0)
        (accumulate ? tn_add_ : tn_fill_)(keyed.view, values);
    else if (given)
        (accumulate ? tn_add_ : tn_copy_)(keyed.view, broadcast_values(values, tn_shape(keyed.view)));
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status tn_index_put_(tn_tensor *self, const tn_key *keys, int64_t count, tn_tensor *values) {
    return tn_index_put_with_(self, keys, count, values, false);
}

tn_tensor *tn_index_put_with(tn_tensor *self, const tn_key *keys, int64_t count, tn_tensor *values, bool accumulate) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *result = array_of(self, "index_put") ? tn_clone(self) : NULL;
    tn_status status = tn_index_put_with_(result, keys, count, values, accumulate);
    return tn_scope_end_with(scope, status == TN_OK ? result : NULL);
}

tn_tensor *tn_index_put(tn_tensor *self, const tn_key *keys, int64_t count, tn_tensor *values) {
    return tn_index_put_with(self, keys, count, values, false);
}
