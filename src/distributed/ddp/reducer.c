/* DDP's part in a backward pass. Hooks on the outputs and on the parameters start a reduction, each bucket is launched
   once it and all before it are complete, and a callback at the end of the pass waits for them. */
#include "distributed/ddp/reducer.h"

/* ---- Making and freeing ---- */

struct reducer *reducer_new(tn_module *module, tn_process_group *group, const tn_ddp_options *options) {
    tn_list *parameters = tn_module_parameters(module);
    struct reducer *reducer = parameters ? heap_alloc(sizeof *reducer) : NULL;
    if (!reducer)
        return NULL;
    int64_t count = tn_list_size(parameters);
    *reducer = (struct reducer){.users = 1,
                                .module = tn_keep(tn_ref(module)),
                                .group = tn_keep(tn_ref(group)),
                                .options = *options,
                                .parameters = tn_keep(parameters),
                                .slots = heap_zeroed((size_t)count, sizeof *reducer->slots),
                                .order = heap_zeroed((size_t)count, sizeof *reducer->order),
                                .buckets = heap_zeroed((size_t)count, sizeof *reducer->buckets),
                                .multiply = tn_op_find("mul.Tensor"),
                                .sync = true};
    /* Until a pass has shown better, gradients are expected in the reverse order of the parameters. */
    for (int64_t i = 0; i < count && !tn_error(); i++, reducer->slot_count++) {
        reducer->slots[i] = (struct slot){reducer, tn_keep(tn_list_get(parameters, i)), tn_list_name(parameters, i),
                                          .turn = count - 1 - i};
        reducer->order[i] = &reducer->slots[i];
    }
    if (tn_error()) {
        reducer_release(reducer);
        return NULL;
    }
    buckets_plan(reducer);
    return reducer;
}

struct reducer *reducer_retain(struct reducer *reducer) {
    reducer->users++;
    return reducer;
}

static void unhook(struct slot *slot) {
    if (slot->hook)
        tn_hook_remove(slot->hook);
    tn_free(slot->hook);
    slot->hook = NULL;
}

void reducer_release(void *data) {
    struct reducer *reducer = data;
    if (--reducer->users > 0)
        return;
    for (int64_t i = 0; i < reducer->slot_count; i++) {
        unhook(&reducer->slots[i]);
        tn_free(reducer->slots[i].parameter);
    }
    destroy_data(reducer->hook_data, reducer->destroy_hook_data);
    tn_free(reducer->member);
    tn_free(reducer->parameters);
    tn_free(reducer->module);
    tn_free(reducer->group);
    free(reducer->slots);
    free(reducer->order);
    free(reducer->buckets);
    free(reducer);
}

tn_device reducer_device(const struct reducer *reducer) {
    return reducer->slot_count > 0 ? reducer->slots[0].device : tn_cpu();
}

/* ---- Filling and launching buckets ---- */

static void pack(struct slot *slot) {
    struct reducer *reducer = slot->reducer;
    if (!tn_grad_is_complete(slot->parameter))
        tn_error_set(TN_ERROR_AUTOGRAD, "ddp: an earlier backward pass failed, so the gradient of \"%s\" is incomplete",
                     slot->name);
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_tensor *grad = tn_grad(slot->parameter), *view = slot_view(slot);
    /* On a rank that has run out, an old gradient is one that its optimizer has already used. */
    if (!grad || (reducer->shadowing && !slot->has_news))
        tn_zero_(view);
    else if (reducer->hook)
        tn_copy_(view, grad);
    else
        tn_call_into(reducer->multiply, TN_ARGS(tn_value_tensor(grad), tn_value_float(1.0 / reducer->divisor)), &view,
                     1);
    /* Its memory can serve the rest of the pass. One without news may have to stay as it is. */
    if (slot->has_news || reducer->shadowing)
        tn_set_grad(slot->parameter, NULL);
    tn_scope_end(scope);
    slot->packed = true;
    slot->bucket->missing--;
}

static void launch_complete_buckets(struct reducer *reducer) {
    while (reducer->launched < reducer->bucket_count && reducer->buckets[reducer->launched].missing == 0)
        bucket_launch(&reducer->buckets[reducer->launched++]);
}

/* Ranks that use different parameters complete a bucket at different points, so it could not keep its place among the
   collectives of synchronised batch norms. */
static void launch_during_pass(struct reducer *reducer) {
    if (!(reducer->options.find_unused_parameters && reducer->has_sync_norms))
        launch_complete_buckets(reducer);
}

static void begin_reduction(struct reducer *reducer) {
    reducer->armed = false;
    reducer->reducing = true;
    reducer->launched = 0;
    tn_join_notify(reducer->member, ANNOUNCE_REDUCTION);
    reducer->divisor =
        tn_join_is_open(reducer->member) ? tn_join_divisor(reducer->member) : tn_get_world_size(reducer->group);
    for (int64_t i = 0; i < reducer->bucket_count; i++)
        reducer->buckets[i].missing = reducer->buckets[i].slot_count;
    for (struct slot *slot = reducer->slots; slot < reducer->slots + reducer->slot_count; slot++) {
        bool never_comes = reducer->options.find_unused_parameters && !tn_backward_accumulates_into(slot->parameter);
        if (slot->bucket && (slot->arrival || never_comes))
            pack(slot);
    }
    launch_during_pass(reducer);
}

/* ---- Finishing ---- */

static void refuse_unused(const struct reducer *reducer) {
    const struct slot *first = NULL;
    long long count = 0;
    for (const struct slot *slot = reducer->slots; slot < reducer->slots + reducer->slot_count; slot++)
        if (slot->bucket && !slot->has_news && count++ == 0)
            first = slot;
    if (first)
        tn_error_set(TN_ERROR_AUTOGRAD,
                     "ddp: on rank %d, %lld of the parameters got no gradient, the first being \"%s\"; freeze them, or "
                     "set find_unused_parameters",
                     tn_get_rank(reducer->group), count, first->name);
}

/* For each slot, whether any rank has news of it, as bytes on the CPU; or NULL if this rank has news of all, and so
   need not wait for its device to learn that. */
static tn_tensor *find_used(const struct reducer *reducer) {
    tn_dims shape = TN_DIMS(reducer->slot_count);
    tn_tensor *own = tn_ones(shape, TN_UINT8, tn_cpu());
    uint8_t *flags = own ? tn_data_ptr(own) : NULL;
    bool all = true;
    for (int64_t i = 0; flags && i < reducer->slot_count; i++) {
        flags[i] = reducer->slots[i].has_news || !reducer->slots[i].bucket;
        all &= flags[i];
    }
    tn_tensor *used =
        all ? tn_ones(shape, TN_UINT8, reducer_device(reducer)) : tn_to_device(own, reducer_device(reducer));
    tn_all_reduce(used, TN_COLLECTIVE_MAX, reducer->group);
    return all ? NULL : tn_to_device(used, tn_cpu());
}

static void hand_back(struct reducer *reducer, tn_tensor *used) {
    const uint8_t *flags = used ? tn_data_ptr(used) : NULL;
    for (int64_t i = 0; i < reducer->slot_count && !tn_error(); i++) {
        struct slot *slot = &reducer->slots[i];
        if (slot->bucket && (!flags || flags[i]))
            tn_set_grad(slot->parameter, tn_detach(slot_view(slot)));
        slot->has_news = false;
    }
}

/* Every rank takes the order in which the gradients of `source` arrived. Those that did not come last. */
static void learn_order(struct reducer *reducer, int source) {
    tn_tensor *own = tn_empty(TN_DIMS(reducer->slot_count), TN_INT64, tn_cpu());
    int64_t *turns = own ? tn_data_ptr(own) : NULL;
    for (int64_t i = 0; turns && i < reducer->slot_count; i++) {
        const struct slot *slot = &reducer->slots[i];
        turns[i] = slot->arrival ? slot->arrival : reducer->arrivals + 1 + slot->turn;
    }
    tn_tensor *shared = tn_to_device(own, reducer_device(reducer));
    tn_broadcast(shared, source, reducer->group);
    if (tn_copy_(own, shared) != TN_OK || !turns)
        return;
    for (int64_t i = 0; i < reducer->slot_count; i++)
        reducer->slots[i].turn = turns[i];
    reducer->order_is_learnt = true;
    buckets_plan(reducer);
}

static void reset_buckets(struct reducer *reducer) {
    for (int64_t i = 0; i < reducer->bucket_count; i++)
        bucket_reset(&reducer->buckets[i]);
}

static void finish_reduction(void *data) {
    struct reducer *reducer = data;
    if (!reducer->reducing)
        return;
    tn_no_grad();
    if (!reducer->options.find_unused_parameters && !reducer->shadowing)
        refuse_unused(reducer);
    for (struct slot *slot = reducer->slots; slot < reducer->slots + reducer->slot_count; slot++)
        if (slot->bucket && !slot->packed)
            pack(slot);
    launch_complete_buckets(reducer);
    buckets_wait(reducer);
    hand_back(reducer,
              reducer->options.find_unused_parameters && reducer->bucket_count > 0 ? find_used(reducer) : NULL);
    reset_buckets(reducer);
    int source = 0;
    while (!tn_error() && !tn_join_is_active(reducer->member, source))
        source++;
    if (reducer->options.broadcast_buffers)
        broadcast_buffers(reducer->module, source, reducer->group);
    if (!reducer->order_is_learnt && reducer->bucket_count > 0)
        learn_order(reducer, source);
}

/* It runs whether or not the pass has failed. */
static void leave_pass(void *data) {
    struct reducer *reducer = data;
    abort_on_error(reducer->group);
    reset_buckets(reducer);
    for (struct slot *slot = reducer->slots; slot < reducer->slots + reducer->slot_count; slot++) {
        slot->arrival = 0;
        slot->packed = false;
    }
    reducer->arrivals = 0;
    reducer->in_pass = reducer->reducing = reducer->shadowing = false;
    reducer_release(reducer);
}

void reducer_shadow(struct reducer *reducer) {
    buckets_refresh(reducer);
    reducer->in_pass = reducer->shadowing = reducer->has_shadowed = true;
    begin_reduction(reducer);
    finish_reduction(reducer);
    leave_pass(reducer_retain(reducer));
}

/* ---- Hooks ---- */

static bool enter_pass(struct reducer *reducer) {
    if (!reducer->in_pass) {
        reducer->in_pass = true;
        tn_queue_backward_callback(finish_reduction, reducer_retain(reducer), leave_pass);
    }
    return !tn_error();
}

static void on_gradient(tn_tensor *grad, void *data) {
    (void)grad;
    struct slot *slot = data;
    struct reducer *reducer = slot->reducer;
    if (!slot->bucket || !enter_pass(reducer))
        return;
    slot->has_news = true;
    slot->arrival = ++reducer->arrivals;
    if (slot->packed) {
        tn_error_set(TN_ERROR_AUTOGRAD,
                     "ddp: a nested backward pass added to the gradient of \"%s\" after it was sent; tn_checkpoint "
                     "needs no nested pass",
                     slot->name);
    } else if (reducer->reducing) {
        pack(slot);
        launch_during_pass(reducer);
    } else if (reducer->armed) {
        begin_reduction(reducer);
    }
}

static tn_tensor *on_local_output(tn_tensor *grad, void *reducer) {
    (void)grad;
    if (tn_backward_accumulates())
        enter_pass(reducer);
    return NULL;
}

/* This also serves a second pass through a retained tape, and a rank that used none of the parameters. */
static tn_tensor *on_synchronised_output(tn_tensor *grad, void *data) {
    (void)grad;
    struct reducer *reducer = data;
    if (tn_backward_accumulates() && enter_pass(reducer) && !reducer->reducing)
        begin_reduction(reducer);
    return NULL;
}

/* A step that failed between the two passes, as in its loss, shows only in that its tape goes with an error pending. */
static void on_output_freed(void *data) {
    struct reducer *reducer = data;
    if (tn_error() && reducer->armed)
        tn_process_group_abort(reducer->group);
    reducer_release(reducer);
}

/* The hooks are registered anew each time, so that they run after all of the user's. */
void reducer_prepare(struct reducer *reducer) {
    buckets_refresh(reducer);
    for (struct slot *slot = reducer->slots; slot < reducer->slots + reducer->slot_count && !tn_error(); slot++) {
        unhook(slot);
        if (slot->bucket)
            slot->hook = tn_keep(tn_register_post_accumulate_grad_hook(slot->parameter, on_gradient, slot, NULL));
    }
}

void reducer_watch(struct reducer *reducer, tn_list *outputs) {
    reducer->armed = reducer->sync;
    for (int64_t i = 0; !tn_error() && i < tn_list_size(outputs); i++) {
        tn_tensor *output = tn_list_get(outputs, i);
        /* A hook on a leaf would outlast the step. */
        if (output && !tn_is_leaf(output))
            tn_register_hook(output, reducer->sync ? on_synchronised_output : on_local_output, reducer_retain(reducer),
                             on_output_freed);
    }
}
