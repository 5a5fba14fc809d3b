/* The history of tensors that are written in place.

   A write to a view is recorded on its base, as base = as_strided_scatter(base, value). Every view of that base is
   then out of date, and is next seen as as_strided(base). Where one of the two is complex and the other real, both
   steps work on the real view of the complex one. */
#include "autograd/hooks.h"
#include "core/error.h"
#include "core/fork.h"

#include <tensor/core.h>
#include <tensor/shape.h>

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

/* A scope in which the tape alone sees calls. */
static tn_scope recording_scope(void) {
    tn_scope scope = tn_scope_begin();
    struct modes *modes = &context_get()->modes;
    modes->interceptors_off = UINT64_MAX;
    modes->enclosing = NULL;
    set_interceptor(modes, TN_LEVEL_TAPE, true);
    return scope;
}

/* The same data, as the result that `edge` leads to. */
static tn_tensor *alias_with(const struct tensor *tensor, struct edge edge) {
    struct tensor *alias = tensor_alias(tensor);
    if (alias)
        tensor_set_edge(alias, edge);
    return handle_new(alias);
}

static tn_tensor *parts_if_mixed(tn_tensor *tensor, const struct tensor *view) {
    bool mixed = view->array.dtype != view->base->array.dtype;
    return mixed && tn_dtype_is_complex(tn_tensor_dtype(tensor)) ? tn_view_as_real(tensor) : tensor;
}

/* `whole` with the history of as_strided_scatter(whole, part), which its data already shows. */
static tn_tensor *record_scatter(tn_tensor *whole, tn_tensor *part) {
    tn_dims shape = tn_shape(part), strides = tn_strides(part);
    struct node *node = NULL;
    tn_op_call scatter;
    if (call_begin(&scatter, op_entry_named("as_strided_scatter"),
                   TN_ARGS(tn_value_tensor(whole), tn_value_tensor(part), tn_value_dims(&shape),
                           tn_value_dims(&strides), tn_value_int(tn_storage_offset(part))),
                   NULL))
        node = node_new(&scatter, NULL);
    call_end(&scatter);
    tn_tensor *result = node ? alias_with(tensor_get(whole, "as_strided_scatter"), (struct edge){node, 0}) : NULL;
    object_release(node);
    return result;
}

void write_record(struct tensor *tensor, struct edge edge) {
    struct tensor *base = tensor->base;
    if (!base) {
        replace_history(tensor, edge);
        return;
    }
    tn_scope scope = recording_scope();
    tn_tensor *whole =
        record_scatter(parts_if_mixed(handle_share(base), tensor), parts_if_mixed(alias_with(tensor, edge), tensor));
    if (whole && tn_tensor_dtype(whole) != base->array.dtype)
        whole = tn_view_as_complex(whole);
    struct tensor *written = tensor_use(whole, "as_strided_scatter");
    if (written)
        replace_history(base, written->edge);
    tn_scope_end(scope);
}

static void retrace(struct tensor *view) {
    tn_scope scope = recording_scope();
    tn_tensor *part = parts_if_mixed(handle_new(tensor_alias(view)), view);
    tn_tensor *traced = tn_as_strided(parts_if_mixed(handle_share(view->base), view), tn_shape(part), tn_strides(part),
                                      tn_storage_offset(part));
    if (traced && tn_tensor_dtype(traced) != view->array.dtype)
        traced = tn_view_as_complex(traced);
    struct tensor *fresh = tensor_use(traced, "as_strided");
    if (fresh) {
        retained_grad_move(view->edge, fresh->edge);
        tensor_set_edge(view, fresh->edge);
        __atomic_store_n(&view->rewrites, view->base->rewrites, __ATOMIC_RELEASE);
    }
    tn_scope_end(scope);
}

void view_refresh(struct tensor *view) {
    /* Threads may read one view at once, and inspecting one must work while an error is pending. */
    static struct long_lock lock;
    tn_saved_error outer, found;
    error_probe_begin(&outer);
    long_lock_take(&lock);
    if (view->rewrites != view->base->rewrites && view->base->storage == view->storage)
        retrace(view);
    long_lock_drop(&lock);
    error_probe_end(&outer, &found);
    if (found.code)
        tn_error_set(found.code, "%s", found.message);
}
