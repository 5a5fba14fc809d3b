/* Activation checkpointing. The function is recorded as usual, but saved-tensor hooks put a number in place of each
   tensor that the tape would keep. The first step of a backward pass to need one runs the function again, and the
   tensors that are saved then fill those places, in the same order. */
#include "autograd/node.h"
#include "core/generator.h"
#include "core/heap.h"

#include <tensor/autograd.h>
#include <tensor/hooks.h>
#include <tensor/list.h>

/* A tensor without history, and its version when it was taken. */
struct snapshot {
    struct tensor *tensor;
    int64_t version;
    bool wanted; /* for an input, whether it required a gradient; for a saved tensor, whether the tape still has it */
};

struct checkpoint {
    struct object object;
    tn_list_function function;
    void *data;
    tn_destructor destroy;
    struct modes modes;
    void *stand_ins; /* the object of that mode, which must outlast its scope */
    struct random_log *draws;
    struct list *names; /* of the inputs */
    struct snapshot *inputs, *saved;
    int64_t saved_count, saved_capacity, refilled;
    bool finished; /* the first run has returned */
};

static void snapshot_take(struct snapshot *snapshot, const struct tensor *tensor) {
    object_release(snapshot->tensor);
    snapshot->tensor = tensor ? tensor_alias(tensor) : NULL;
    snapshot->version = tensor ? storage_version(tensor->storage) : 0;
}

static tn_tensor *snapshot_load(const struct snapshot *snapshot, const char *role) {
    if (snapshot->tensor && storage_version(snapshot->tensor->storage) != snapshot->version)
        tn_error_set(TN_ERROR_AUTOGRAD, "checkpoint: %s, of shape %s, was modified in place afterwards", role,
                     array_shape_text(&snapshot->tensor->array).text);
    return snapshot->tensor && !pending_error() ? handle_new(tensor_alias(snapshot->tensor)) : NULL;
}

static void checkpoint_destroy(struct object *object) {
    struct checkpoint *checkpoint = (struct checkpoint *)object;
    for (int64_t i = 0; checkpoint->inputs && i < checkpoint->names->count; i++)
        object_release(checkpoint->inputs[i].tensor);
    destroy_data(checkpoint->data, checkpoint->destroy);
    object_release(checkpoint->draws);
    object_release(checkpoint->stand_ins);
    object_release(checkpoint->names);
    free(checkpoint->inputs);
    free(checkpoint->saved);
    free(checkpoint);
}

/* ---- The second run. Its own tape keeps plain tensors, in case the function takes gradients itself. ---- */

static void *refill(tn_tensor *tensor, void *data) {
    struct checkpoint *checkpoint = data;
    int64_t index = checkpoint->refilled++;
    if (index < checkpoint->saved_count && checkpoint->saved[index].wanted)
        snapshot_take(&checkpoint->saved[index], tensor_get(tensor, "checkpoint"));
    return object_retain(tensor_get(tensor, "checkpoint"));
}

static tn_tensor *share_kept(void *packed, void *unused) {
    (void)unused;
    return handle_share(packed);
}

static void release_kept(void *packed, void *unused) {
    (void)unused;
    object_release(packed);
}

static void recompute(struct checkpoint *checkpoint) {
    static const tn_saved_tensor_hooks hooks = {sizeof hooks, refill, share_kept, release_kept};
    tn_scope scope = tn_scope_begin();
    context_get()->modes = checkpoint->modes;
    context_get()->modes.stand_ins = handle_share(checkpoint->stand_ins);
    tn_list *inputs = handle_new(list_copy(checkpoint->names));
    for (int64_t i = 0; i < checkpoint->names->count; i++) {
        tn_tensor *input = snapshot_load(&checkpoint->inputs[i], "an input");
        if (checkpoint->inputs[i].wanted)
            tn_requires_grad_(input, true);
        tn_list_set(inputs, i, input);
    }
    checkpoint->refilled = 0;
    random_log_replay(checkpoint->draws);
    if (tn_set_saved_tensor_hooks(&hooks, object_retain(checkpoint), object_release) == TN_OK)
        checkpoint->function(inputs, checkpoint->data);
    /* While the first run is still going, it has yet to save the rest. */
    if (checkpoint->refilled < checkpoint->saved_count ||
        (checkpoint->finished && checkpoint->refilled > checkpoint->saved_count))
        tn_error_set(TN_ERROR_AUTOGRAD, "checkpoint: the function saved %lld tensors, but %lld when it ran again",
                     (long long)checkpoint->saved_count, (long long)checkpoint->refilled);
    tn_scope_end(scope);
}

/* ---- The first run. A packed value is 1 plus an index into `saved`. ---- */

static void *number_saved(tn_tensor *unused, void *data) {
    (void)unused;
    struct checkpoint *checkpoint = data;
    struct snapshot *saved =
        heap_reserve(checkpoint->saved, &checkpoint->saved_capacity, checkpoint->saved_count + 1, sizeof *saved);
    if (!saved)
        return NULL;
    checkpoint->saved = saved;
    saved[checkpoint->saved_count++] = (struct snapshot){.wanted = true};
    return (void *)(intptr_t)checkpoint->saved_count;
}

static tn_tensor *fetch_saved(void *packed, void *data) {
    struct checkpoint *checkpoint = data;
    if (!checkpoint->saved[(intptr_t)packed - 1].tensor)
        recompute(checkpoint);
    return snapshot_load(&checkpoint->saved[(intptr_t)packed - 1], "a tensor that the function saved");
}

static void forget_saved(void *packed, void *data) {
    if (!packed)
        return;
    struct snapshot *saved = &((struct checkpoint *)data)->saved[(intptr_t)packed - 1];
    snapshot_take(saved, NULL);
    saved->wanted = false;
}

/* Inputs are kept without their history, so that freeing a long chain of checkpoints takes no recursion. */
static bool keep_inputs(struct checkpoint *checkpoint, const struct list *inputs) {
    checkpoint->names = list_new();
    for (int64_t i = 0; checkpoint->names && i < inputs->count; i++)
        list_append(checkpoint->names, inputs->items[i].name, NULL);
    checkpoint->inputs = pending_error() ? NULL : heap_zeroed((size_t)inputs->count, sizeof *checkpoint->inputs);
    for (int64_t i = 0; checkpoint->inputs && i < inputs->count; i++) {
        snapshot_take(&checkpoint->inputs[i], inputs->items[i].tensor);
        checkpoint->inputs[i].wanted = tensor_requires_grad(inputs->items[i].tensor);
    }
    return !pending_error();
}

tn_list *tn_checkpoint(tn_list_function function, tn_list *inputs, void *data, tn_destructor destroy) {
    static const tn_saved_tensor_hooks hooks = {sizeof hooks, number_saved, fetch_saved, forget_saved};
    if (!function)
        tn_error_set(TN_ERROR_ARGUMENT, "checkpoint: `function` is NULL");
    const struct list *list = handle_use(inputs, KIND_LIST, "checkpoint");
    struct checkpoint *checkpoint = list && function ? heap_alloc(sizeof *checkpoint) : NULL;
    if (!checkpoint) {
        destroy_data(data, destroy);
        return NULL;
    }
    *checkpoint =
        (struct checkpoint){.function = function, .data = data, .destroy = destroy, .modes = context_get()->modes};
    object_init(&checkpoint->object, KIND_INTERNAL, checkpoint_destroy);
    checkpoint->stand_ins = object_retain(mode_object(checkpoint->modes.stand_ins));
    tn_scope scope = tn_scope_begin();
    checkpoint->draws = keep_inputs(checkpoint, list) ? random_log_begin() : NULL;
    tn_list *outputs = NULL;
    /* A transform's tensors cannot be made again once it has ended, so there they are kept as usual. */
    if (checkpoint->draws && !context_get()->transform)
        tn_set_saved_tensor_hooks(&hooks, object_retain(checkpoint), object_release);
    if (!pending_error()) {
        outputs = function(inputs, data);
        checkpoint->finished = true;
    }
    outputs = tn_scope_end_with(scope, handle_use(outputs, KIND_LIST, "checkpoint") ? outputs : NULL);
    object_release(checkpoint);
    return outputs;
}
