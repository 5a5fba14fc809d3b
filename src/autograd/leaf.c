/* Leaves: the nodes where the tape ends, which hold the accumulated gradients. */
#include "autograd/grad_table.h"
#include "autograd/hooks.h"
#include "core/fork.h"
#include "core/heap.h"

#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/pointwise.h>

struct leaf {
    struct node node;
    struct long_lock lock; /* backward passes on several threads may reach one leaf */
    struct leaf_gradient own;
    struct layout layout; /* the gradient's: as the tensor lies in memory, so that optimizers can treat both as flat */
};

static void leaf_destroy(struct object *object) {
    struct leaf *leaf = (struct leaf *)object;
    hooks_free(&leaf->node);
    object_release(leaf->own.grad);
    free(leaf);
}

/* NULL gives NULL. */
static struct leaf_gradient *gradient_of(struct leaf *leaf) {
    return leaf ? grad_table_entry(&leaf->node, &leaf->own) : NULL;
}

static void follow_layout(struct leaf *leaf, const tn_array *array) {
    layout_init(&leaf->layout, array->ndim, array->shape, array->dtype, array->device, "grad");
    layout_like(&leaf->layout, array);
}

static bool is_leaf(struct tensor *tensor) {
    const struct node *node = tensor_edge(tensor).node;
    return !node || !node->entry;
}

/* The tensor's leaf node, if it has one. */
static struct leaf *leaf_of(struct tensor *tensor) {
    return tensor && is_leaf(tensor) ? (struct leaf *)tensor->edge.node : NULL;
}

/* The same, made if need be; or NULL, with an error. */
static struct leaf *require_leaf(struct tensor *tensor, const char *caller) {
    if (!is_leaf(tensor))
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: the tensor is not a leaf, since %s made it; use tn_detach first", caller,
                     tensor->edge.node->entry->schema.label);
    else if (!dtype_is_inexact(tensor->array.dtype))
        tn_error_set(TN_ERROR_DTYPE, "%s: only real and complex tensors have gradients, and this one is %s", caller,
                     tn_dtype_name(tensor->array.dtype));
    if (pending_error() || tensor->edge.node)
        return pending_error() ? NULL : leaf_of(tensor);
    struct leaf *leaf = heap_zeroed(1, sizeof *leaf);
    if (!leaf)
        return NULL;
    object_init(&leaf->node.object, KIND_INTERNAL, leaf_destroy);
    leaf->node.sequence = UINT64_MAX;
    leaf->node.result_count = 1;
    follow_layout(leaf, &tensor->array);
    /* A leaf's history starts with itself, so it stops being a view or a number. */
    object_release(tensor->base);
    tensor->base = NULL;
    tensor->tracked = tensor->is_number = false;
    tensor->edge = (struct edge){&leaf->node, 0};
    return leaf;
}

struct tensor *tensor_from_handle(tn_tensor *handle) {
    struct tensor *tensor = handle ? object_retain(tensor_use(handle, "backward")) : NULL;
    tn_free(handle);
    return tensor;
}

static bool can_add_to(const struct tensor *tensor) {
    return tensor_is_exclusive(tensor) && array_is_dense(&tensor->array);
}

/* These two take over the references that they are given. */
static struct tensor *add_in_place(struct tensor *sum, struct tensor *other) {
    tn_tensor *to = handle_new(sum), *from = handle_new(other);
    tn_add_(to, from);
    tn_free(from);
    return tensor_from_handle(to);
}

static struct tensor *add_anew(struct tensor *a, struct tensor *b) {
    tn_tensor *first = handle_new(a), *second = handle_new(b), *sum = tn_add(first, second);
    tn_free(first);
    tn_free(second);
    return tensor_from_handle(sum);
}

struct tensor *gradient_sum(struct tensor *a, struct tensor *b) {
    if (tn_is_grad_enabled())
        return add_anew(a, b);
    return can_add_to(a) ? add_in_place(a, b) : can_add_to(b) ? add_in_place(b, a) : add_anew(a, b);
}

/* A first gradient is kept as it is if nothing else can see it and it lies the right way; otherwise it is copied. */
static struct tensor *first_gradient(const struct leaf *leaf, struct tensor *grad) {
    const tn_array *like = &leaf->layout.array;
    struct tensor *kept;
    if (grad && !grad->edge.node && tensor_is_exclusive(grad) && array_same_layout(&grad->array, like)) {
        if (!grad->base)
            return grad;
        kept = tensor_alias(grad);
    } else {
        tn_scope scope = tn_scope_begin();
        tn_tensor *copy = tn_empty_strided(tn_array_shape(like), array_strides(like), like->dtype, like->device);
        tn_copy_(copy, grad ? handle_share(grad) : tn_int(0));
        kept = tensor_from_handle(copy);
        tn_scope_end(scope);
    }
    object_release(grad);
    return kept;
}

void leaf_accumulate(struct node *node, struct tensor *grad) {
    struct leaf *leaf = (struct leaf *)node;
    struct leaf_gradient *kept = gradient_of(leaf);
    if (grad && !array_same_kind(&grad->array, &leaf->layout.array))
        tn_error_set(TN_ERROR_AUTOGRAD, "backward: a leaf changed its dtype or device after the forward pass");
    if (!kept || pending_error()) {
        object_release(grad);
        return;
    }
    long_lock_take(&leaf->lock);
    struct tensor *before = kept->grad, *after = NULL;
    if (!before)
        after = first_gradient(leaf, grad);
    else if (grad && (tn_is_grad_enabled() || array_is_expanded(&before->array)))
        after = add_anew(object_retain(before), grad);
    else if (grad)
        after = add_in_place(object_retain(before), grad);
    if (after)
        kept->grad = after;
    struct tensor *for_hooks = node->hooks ? object_retain(kept->grad) : NULL;
    long_lock_drop(&leaf->lock);
    if (after)
        object_release(before);
    if (for_hooks)
        hooks_run_accumulated(node, for_hooks);
    object_release(for_hooks);
}

void leaf_mark_incomplete(struct node *node) {
    struct leaf_gradient *kept = gradient_of((struct leaf *)node);
    if (kept)
        kept->incomplete = true;
}

/* ---- The public functions ---- */

bool tn_requires_grad(tn_tensor *handle) {
    return tensor_requires_grad(tensor_get(handle, "requires_grad"));
}

tn_status tn_requires_grad_(tn_tensor *handle, bool requires_grad) {
    struct tensor *tensor = tensor_use(handle, "requires_grad_");
    if (!tensor || tensor_requires_grad(tensor) == requires_grad)
        return pending_error();
    struct leaf *leaf = require_leaf(tensor, "requires_grad_");
    if (leaf)
        leaf->node.enabled = requires_grad;
    return pending_error();
}

tn_status tn_detach_(tn_tensor *handle) {
    struct tensor *tensor = tensor_use(handle, "detach_");
    if (!tensor || is_leaf(tensor))
        return tn_requires_grad_(handle, false);
    object_release(tensor->edge.node);
    object_release(tensor->base);
    tensor->edge = (struct edge){0};
    tensor->base = NULL;
    tensor->tracked = false;
    return TN_OK;
}

bool tn_is_leaf(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "is_leaf");
    return tensor && is_leaf(tensor);
}

const char *tn_grad_fn_name(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "grad_fn_name");
    return tensor && !is_leaf(tensor) ? tensor->edge.node->entry->schema.label : NULL;
}

tn_tensor *tn_grad(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "grad");
    struct leaf *leaf = leaf_of(tensor);
    if (!leaf)
        return tensor ? handle_share(retained_grad(tensor->edge)) : NULL;
    const struct leaf_gradient *kept = gradient_of(leaf);
    long_lock_take(&leaf->lock);
    struct tensor *grad = kept ? object_retain(kept->grad) : NULL;
    long_lock_drop(&leaf->lock);
    return handle_new(grad);
}

static void replace_grad(struct leaf *leaf, struct leaf_gradient *kept, struct tensor *grad) {
    long_lock_take(&leaf->lock);
    struct tensor *before = kept->grad;
    kept->grad = object_retain(grad);
    long_lock_drop(&leaf->lock);
    object_release(before);
}

tn_status tn_set_grad(tn_tensor *handle, tn_tensor *grad_handle) {
    struct tensor *tensor = tensor_use(handle, "set_grad");
    struct tensor *grad = grad_handle ? tensor_use(grad_handle, "set_grad") : NULL;
    if (!tensor || pending_error())
        return pending_error();
    if (grad == tensor)
        return tn_error_set(TN_ERROR_ARGUMENT, "set_grad: a tensor cannot be its own gradient");
    if (grad && !array_same_kind(&grad->array, &tensor->array))
        return tn_error_set(TN_ERROR_ARGUMENT, "set_grad: the gradient is %s, but the tensor is %s",
                            array_kind_text(&grad->array).text, array_kind_text(&tensor->array).text);
    struct leaf *leaf = grad ? require_leaf(tensor, "set_grad") : leaf_of(tensor);
    struct leaf_gradient *kept = gradient_of(leaf);
    if (kept) {
        replace_grad(leaf, kept, grad);
        kept->incomplete = false;
    }
    return pending_error();
}

bool tn_grad_is_complete(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "grad_is_complete");
    const struct leaf_gradient *kept = gradient_of(leaf_of(tensor));
    return tensor && !(kept && kept->incomplete);
}

/* Gives the leaf's gradient the dtype, device and strides that go with new data. */
static tn_status convert_grad(struct leaf *leaf, tn_tensor *data) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_tensor *converted = tn_empty_like(data);
    if (tn_copy_(converted, handle_share(leaf->own.grad)) == TN_OK)
        replace_grad(leaf, &leaf->own, tensor_get(converted, "set_data"));
    tn_scope_end(scope);
    return pending_error();
}

tn_status tn_set_data(tn_tensor *handle, tn_tensor *data_handle) {
    struct tensor *tensor = tensor_use(handle, "set_data"), *data = tensor_use(data_handle, "set_data");
    if (!tensor || !data || tensor == data)
        return pending_error();
    if (!array_same_shape(&tensor->array, &data->array))
        return tn_error_set(TN_ERROR_SHAPE, "set_data: cannot give data of shape %s to a tensor of shape %s",
                            array_shape_text(&data->array).text, array_shape_text(&tensor->array).text);
    struct leaf *leaf = leaf_of(tensor);
    bool same_kind = array_same_kind(&data->array, &tensor->array);
    if (tensor->edge.node && !same_kind && !(leaf && dtype_is_inexact(data->array.dtype)))
        return tn_error_set(TN_ERROR_AUTOGRAD, "set_data: cannot give data of %s to a tensor with a gradient of %s",
                            array_kind_text(&data->array).text, array_kind_text(&tensor->array).text);
    if (leaf && leaf->own.grad && !(same_kind && array_same_layout(&data->array, &tensor->array)) &&
        convert_grad(leaf, data_handle) != TN_OK)
        return pending_error();
    tensor_replace_data(tensor, data);
    if (leaf)
        follow_layout(leaf, &tensor->array);
    return TN_OK;
}
