/* The history of tensors that are written in place.

   A write to a view is recorded on its base, as base = as_strided_scatter(base, value). Every view of that base is
   then out of date, and is next seen as as_strided(base). */
#include "autograd/hooks.h"
#include "core/error.h"

#include <tensor/shape.h>

static bool is_trainable_leaf(struct tensor *tensor) {
    const struct node *node = tensor_edge(tensor).node;
    return node && !node->entry;
}

bool write_check(const tn_op_call *call, struct tensor *tensor) {
    if (is_trainable_leaf(tensor) || (tensor->base && is_trainable_leaf(tensor->base)))
        tn_call_fail(call, TN_ERROR_AUTOGRAD,
                     "cannot write to %sa leaf that requires a gradient; call it under tn_no_grad",
                     tensor->base ? "a view of " : "");
    else if (tensor->base && !tensor->tracked)
        tn_call_fail(call, TN_ERROR_AUTOGRAD, "cannot record a write to a view that was made with grad mode off");
    else if (tensor->base && tensor->base->storage != tensor->storage)
        tn_call_fail(call, TN_ERROR_AUTOGRAD, "cannot record a write to a view whose base has been given other data");
    return !call_failed(call);
}

static void replace_history(struct tensor *base, struct edge edge) {
    retained_grad_move(base->edge, edge);
    tensor_set_edge(base, edge);
    base->rewrites++;
}

void write_record(struct tensor *tensor, struct edge edge) {
    struct tensor *base = tensor->base;
    if (!base) {
        replace_history(tensor, edge);
        return;
    }
    struct tensor *value = tensor_alias(tensor);
    if (!value)
        return;
    tensor_set_edge(value, edge);
    tn_tensor *whole = handle_share(base), *part = handle_new(value);
    tn_dims shape = tn_array_shape(&tensor->array), strides = array_strides(&tensor->array);
    tn_op_call scatter;
    if (call_begin(&scatter, op_entry_named("as_strided_scatter"),
                   TN_ARGS(tn_value_tensor(whole), tn_value_tensor(part), tn_value_dims(&shape),
                           tn_value_dims(&strides), tn_value_int(tensor->offset)),
                   NULL)) {
        struct node *node = node_new(&scatter, NULL);
        if (node)
            replace_history(base, (struct edge){node, 0});
        object_release(node);
    }
    call_end(&scatter);
    tn_free(part);
    tn_free(whole);
}

static void retrace(struct tensor *view) {
    tn_scope scope = tn_scope_begin();
    struct modes *modes = &context_get()->modes;
    modes->interceptors_off = UINT64_MAX;
    modes->enclosing = NULL;
    set_interceptor(modes, TN_LEVEL_TAPE, true);
    struct tensor *fresh = tensor_use(tn_as_strided(handle_share(view->base), tn_array_shape(&view->array),
                                                    array_strides(&view->array), view->offset),
                                      "as_strided");
    if (fresh) {
        retained_grad_move(view->edge, fresh->edge);
        tensor_set_edge(view, fresh->edge);
        __atomic_store_n(&view->rewrites, view->base->rewrites, __ATOMIC_RELEASE);
    }
    tn_scope_end(scope);
}

void view_refresh(struct tensor *view) {
    /* Threads may read one view at once, and inspecting one must work while an error is pending. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    tn_saved_error outer, found;
    error_probe_begin(&outer);
    pthread_mutex_lock(&lock);
    if (view->rewrites != view->base->rewrites && view->base->storage == view->storage)
        retrace(view);
    pthread_mutex_unlock(&lock);
    error_probe_end(&outer, &found);
    if (found.code)
        tn_error_set(found.code, "%s", found.message);
}
