/* The DDP module, and its part in a join. */
#include "core/caller.h"
#include "distributed/ddp/join.h"
#include "distributed/ddp/reducer.h"

#include <string.h>
#include <tensor/distributed/sync_batch_norm.h>

static const char module_type[] = "DistributedDataParallel";

/* The module's data is a handle, so that a module of the same name is not mistaken for ours. */
static const tn_object_type reducer_type = {sizeof reducer_type, "the state of DDP", reducer_release};

static struct reducer *reducer_of(tn_module *ddp, const char *caller) {
    const char *type = tn_error() ? NULL : tn_module_type(ddp);
    if (type && strcmp(type, module_type) != 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the module is a %s, and not one from tn_ddp", caller, type);
    return tn_error() ? NULL : tn_object_data(tn_module_data(ddp), &reducer_type, caller);
}

/* ---- The forward pass ---- */

static void note_sync_norm(tn_module *module, const char *path, void *found) {
    (void)path;
    *(bool *)found |= tn_nn_is_sync_batch_norm(module) && tn_module_is_training(module);
}

/* It is here, and not in the backward pass, that throw_on_early_termination stops a step. */
static tn_status announce_forward(struct reducer *reducer) {
    reducer->has_sync_norms = false;
    if (reducer->options.find_unused_parameters || tn_join_is_open(reducer->member))
        tn_module_visit(reducer->module, note_sync_norm, &reducer->has_sync_norms);
    if (reducer->has_sync_norms)
        return tn_join_notify(reducer->member, ANNOUNCE_FORWARD_WITH_SYNC_NORMS);
    return reducer->sync ? tn_join_notify(reducer->member, ANNOUNCE_FORWARD) : tn_error_code();
}

static tn_list *ddp_forward(tn_module *self, tn_list *inputs, void *data) {
    struct reducer *reducer = tn_object_data(data, &reducer_type, "ddp");
    tn_module *module = tn_module_get_submodule(self, "module");
    /* During a backward pass, it is a checkpoint that runs the module again. */
    if (!reducer || !tn_is_grad_enabled() || reducer->in_pass)
        return tn_module_forward(module, inputs);
    reducer->armed = false;
    if (!module || tn_assign(reducer->module, module) != TN_OK || announce_forward(reducer) != TN_OK)
        return NULL;
    reducer_prepare(reducer);
    tn_list *outputs = tn_module_forward(module, inputs);
    reducer_watch(reducer, outputs);
    return abort_on_error(reducer->group) ? NULL : outputs;
}

/* ---- Wrapping ---- */

static const tn_ddp_options defaults = {
    .size = sizeof defaults, .bucket_cap_mb = 25, .broadcast_buffers = true, .init_sync = true};

void tn_ddp_options_init(tn_ddp_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static void broadcast_state(const struct reducer *reducer, int source) {
    if (reducer->options.broadcast_buffers)
        tn_broadcast_module(reducer->module, source, reducer->group);
    else
        broadcast_tensors(reducer->parameters, source, reducer->group);
}

/* It takes over the reducer. */
static tn_module *wrapper_new(struct reducer *reducer, tn_module *module) {
    void *state = tn_keep(tn_object_new(&reducer_type, reducer));
    tn_module *ddp = tn_module_new_with_lists(module_type, ddp_forward, state, free_handle);
    /* Before it has the child, whose layers keep the modes that they have. */
    tn_module_train(ddp, tn_module_is_training(module));
    tn_module_add_module(ddp, "module", module);
    return tn_error() ? NULL : ddp;
}

tn_module *tn_ddp(tn_module *module, tn_process_group *group, const tn_ddp_options *given) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_ddp_options options = defaults;
    if (options_read(&options, sizeof options, given, "ddp") && !(options.bucket_cap_mb >= 0))
        tn_error_set(TN_ERROR_ARGUMENT, "ddp: `bucket_cap_mb` must be 0 or more, but is %g", options.bucket_cap_mb);
    struct reducer *reducer = tn_get_rank(group) >= 0 ? reducer_new(module, group, &options) : NULL;
    tn_module *ddp = reducer ? wrapper_new(reducer, module) : NULL;
    if (!ddp)
        tn_process_group_abort(group);
    else if (check_same_model(module, &options, reducer_device(reducer), group) == TN_OK && options.init_sync)
        broadcast_state(reducer, 0);
    return tn_scope_end_with(scope, tn_error() ? NULL : ddp);
}

tn_module *tn_ddp_module(tn_module *ddp) {
    NAME_HANDLE_ERRORS();
    return reducer_of(ddp, "ddp_module") ? tn_module_get_submodule(ddp, "module") : NULL;
}

tn_status tn_ddp_set_gradient_sync(tn_module *ddp, bool sync) {
    NAME_HANDLE_ERRORS();
    struct reducer *reducer = reducer_of(ddp, "ddp_set_gradient_sync");
    if (reducer)
        reducer->sync = sync;
    return tn_error_code();
}

tn_status tn_ddp_register_comm_hook(tn_module *ddp, tn_comm_hook hook, void *data, tn_destructor destroy) {
    NAME_HANDLE_ERRORS();
    struct reducer *reducer = reducer_of(ddp, "ddp_register_comm_hook");
    if (reducer && reducer->in_pass)
        tn_error_set(TN_ERROR_STATE, "ddp_register_comm_hook: the hook cannot change during a backward pass");
    if (!reducer || tn_error()) {
        destroy_data(data, destroy);
        return tn_error_code();
    }
    destroy_data(reducer->hook_data, reducer->destroy_hook_data);
    reducer->hook = hook;
    reducer->hook_data = data;
    reducer->destroy_hook_data = destroy;
    return TN_OK;
}

/* ---- In a join ---- */

static void shadow(int64_t announcement, void *reducer) {
    if (announcement == ANNOUNCE_REDUCTION)
        reducer_shadow(reducer);
    else if (announcement == ANNOUNCE_FORWARD_WITH_SYNC_NORMS)
        tn_error_set(TN_ERROR_UNSUPPORTED, "join_end: a rank that has run out cannot stand in for synchronised batch "
                                           "norms; set throw_on_early_termination");
}

static void finish(int last_rank, void *data) {
    struct reducer *reducer = data;
    /* This rank's own loop does not know of the averages that it received, so it might add to them. */
    if (reducer->has_shadowed)
        tn_module_zero_grad(reducer->module);
    broadcast_state(reducer, last_rank);
}

tn_status tn_join_add_ddp(tn_join *join, tn_module *ddp) {
    NAME_HANDLE_ERRORS();
    static const tn_join_hooks hooks = {sizeof hooks, shadow, finish};
    const char *caller = "join_add_ddp";
    tn_process_group *group = join_group(join, NULL, caller);
    struct reducer *reducer = reducer_of(ddp, caller);
    if (!reducer)
        return tn_error_code();
    if (tn_get_rank(group) != tn_get_rank(reducer->group) ||
        tn_get_world_size(group) != tn_get_world_size(reducer->group))
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: the model and the join have different groups", caller);
    if (tn_join_is_open(reducer->member))
        return tn_error_set(TN_ERROR_STATE, "%s: the model is already in a join", caller);
    tn_free(reducer->member);
    reducer->member = tn_keep(tn_join_add(join, &hooks, reducer_retain(reducer), reducer_release));
    reducer->has_shadowed = false;
    return tn_error_code();
}
