/* The interceptor that records ops. Grad mode is whether it is enabled. */
#include "autograd/node.h"
#include "core/wrapping.h"

#include <tensor/autograd.h>
#include <tensor/creation.h>

static bool args_require_grad(const tn_op_call *call, uint32_t which) {
    FOR_EACH_BIT (i, which & call->entry->schema.tensors)
        if (tensor_requires_grad(call->args[i].tensor))
            return true;
    FOR_EACH_BIT (i, which & call->lists)
        for (int64_t item = 0; item < call->args[i].list->count; item++)
            if (tensor_requires_grad(call->args[i].list->items[item].tensor))
                return true;
    return false;
}

static bool outputs_require_grad(const tn_op_call *call) {
    for (int i = 0; call->has_outputs && i < call->entry->schema.result_count; i++) {
        struct tensor *output = call->outputs[i];
        if (tensor_requires_grad(output) || (output->tracked && tensor_requires_grad(output->base)))
            return true;
    }
    return false;
}

/* A write anywhere in a storage counts against every tensor in it. */
static bool overlaps_output(const tn_op_call *call, const struct tensor *tensor) {
    for (int i = 0; i < call->entry->schema.result_count; i++)
        if (tensor->storage == call->outputs[i]->storage || tensors_may_overlap(tensor, call->outputs[i]))
            return true;
    return false;
}

static struct tensor *copy_with_history(struct tensor *tensor) {
    /* Only the op carries over the histories of what it wraps, or shows in a captured program. */
    if (tensor->storage->wrapping || is_recording_program())
        return tensor_from_handle(tn_clone(handle_share(tensor)));
    struct tensor *copy = tensor_clone(tensor, tensor->array.dtype, TN_PRESERVE_FORMAT);
    if (copy)
        tensor_set_edge(copy, tensor_edge(tensor));
    return copy;
}

/* An argument that a gradient will read, and that the op is about to overwrite, gives way to a copy. */
static bool protect_args(tn_op_call *call, uint32_t which) {
    FOR_EACH_BIT (i, which & call->entry->schema.tensors) {
        struct tensor *tensor = call->args[i].tensor;
        if (!tensor || !overlaps_output(call, tensor))
            continue;
        if (!call_replace_arg(call, (int)i, copy_with_history(tensor)))
            return false;
    }
    return true;
}

static bool outputs_check(const tn_op_call *call) {
    for (int i = 0; i < call->entry->schema.result_count; i++)
        if (!write_check(call, call->outputs[i]))
            return false;
    return true;
}

static tn_status run_unrecorded(tn_op_call *call) {
    struct modes *modes = &call->context->modes;
    set_interceptor(modes, TN_LEVEL_TAPE, false);
    modes->tape_paused = true;
    tn_status status = tn_call_next(call);
    set_interceptor(modes, TN_LEVEL_TAPE, true);
    modes->tape_paused = false;
    return status;
}

/* A composed op may give back a tensor that exists already, or a view. The node needs one of its own. */
static bool own_result(const tn_op_call *call, struct tensor **slot) {
    struct tensor *result = *slot;
    bool view = call->entry->op.tags & TN_OP_VIEW;
    if (object_references(result) == 1 && (view || !result->base))
        return true;
    *slot = tensor_alias(result);
    if (*slot && view)
        (*slot)->base = object_retain(result->base ? result->base : result);
    object_release(result);
    return *slot != NULL;
}

static void run_and_record(tn_op_call *call) {
    struct node *node = run_unrecorded(call) == TN_OK ? node_new(call, NULL) : NULL;
    for (int i = 0; node && i < node->result_count && !call_failed(call); i++) {
        struct tensor **result = call_result(call, i);
        if (!*result || !dtype_is_inexact((*result)->array.dtype))
            continue;
        if (call->has_outputs)
            write_record(*result, (struct edge){node, i});
        else if (own_result(call, result))
            tensor_set_edge(*result, (struct edge){node, i});
    }
    object_release(node);
}

/* Whether the derivative can take the outputs, and their gradients, for the results. That of a pointwise op in place
   promotes them as the op did. */
static bool outputs_serve_as_results(tn_op_call *call) {
    const struct op_entry *entry = call->entry;
    const struct tensor *self = entry->schema.tensors & 1 ? call->args[0].tensor : NULL;
    if (!entry->op.derivative || ((entry->op.tags & TN_OP_POINTWISE) && self == call->outputs[0]))
        return true;
    if (!entry->op.shape || call->has_wrapped)
        return entry->schema.result_count == 1 && self && self->array.dtype == call->outputs[0]->array.dtype;
    bool alike = call_apply_shape_rule(call);
    for (int i = 0; alike && i < entry->schema.result_count; i++)
        alike = call->layouts[i].array.dtype == call->outputs[i]->array.dtype;
    return alike;
}

static void record(tn_op_call *call) {
    bool has_outputs = call->has_outputs;
    if (has_outputs && !(outputs_check(call) && protect_args(call, call_saves(call))))
        return;
    /* Otherwise the op makes new results, and the dispatcher's copy to the outputs is a step of its own. */
    call->has_outputs = has_outputs && outputs_serve_as_results(call);
    run_and_record(call);
    call->has_outputs = has_outputs;
}

/* Lets the ops inside a composed one be recorded. */
static void record_inside(tn_op_call *call) {
    const struct op_entry *entry = call->entry;
    uint32_t read = entry->op.tags & TN_OP_LIKE_SELF ? ~UINT32_C(1) : UINT32_MAX;
    if (call->has_outputs && !(outputs_check(call) && protect_args(call, read)))
        return;
    if (!call->context->modes.enclosing)
        call->context->modes.enclosing = entry;
    call->must_compose = true;
    tn_call_next(call);
}

/* A view that is made in grad mode follows its base's history from then on, whether or not it has any yet. */
static void track_views(tn_op_call *call) {
    const struct tensor *source = call->args[0].tensor;
    for (int64_t i = 0; i < call_result_count(call) && (!source->base || source->tracked); i++) {
        struct tensor *view = *call_result(call, i);
        if (view && view->base && !view->tracked) {
            view->tracked = true;
            view->rewrites = view->base->rewrites;
        }
    }
}

static void intercept(tn_op_call *call, void *unused) {
    (void)unused;
    const tn_op *op = &call->entry->op;
    bool no_gradient = op->tags & TN_OP_NO_GRADIENT, opaque = no_gradient || op->derivative || !op->compose;
    uint32_t written = call->entry->schema.written;
    if (written && opaque && args_require_grad(call, no_gradient || op->derivative ? written : UINT32_MAX))
        tn_call_fail(call, TN_ERROR_AUTOGRAD, "the tape cannot record this op's writes; call it under tn_no_grad");
    else if ((no_gradient || !args_require_grad(call, UINT32_MAX)) && !outputs_require_grad(call))
        no_gradient ? run_unrecorded(call) : tn_call_next(call);
    else if (opaque)
        record(call);
    else
        record_inside(call);
    if ((op->tags & TN_OP_VIEW) && !call_failed(call))
        track_views(call);
}

void tape_open(void) {
    tn_register_interceptor(TN_LEVEL_TAPE, true, intercept, NULL, NULL);
}

bool tn_is_grad_enabled(void) {
    return active_interceptors(&context_get()->modes) >> TN_LEVEL_TAPE & 1;
}

void tn_set_grad_enabled(bool enabled) {
    struct modes *modes = &context_get()->modes;
    set_interceptor(modes, TN_LEVEL_TAPE, enabled && !modes->inference);
    modes->tape_paused = false;
}

void tn_set_inference_mode(bool enabled) {
    struct modes *modes = &context_get()->modes;
    if (modes->inference != enabled)
        set_interceptor(modes, TN_LEVEL_TAPE, !enabled);
    modes->inference = enabled;
}

bool tn_is_inference_mode_enabled(void) {
    return context_get()->modes.inference;
}

void tn_no_grad(void) {
    tn_set_grad_enabled(false);
}
