/* Turning the state dicts of a sharded model and its optimizer into those of plain ones, and back. */
#include "core/caller.h"
#include "distributed/sharding/fsdp.h"

#include <string.h>

/* ---- Which entries are sharded ---- */

static const char *last_name(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : path;
}

static bool has_alias(tn_list *tensors, tn_tensor *entry) {
    for (int64_t i = 0; i < tn_list_size(tensors); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        if (tn_data_ptr(tensor) == tn_data_ptr(entry) && tn_dims_equal(tn_shape(tensor), tn_shape(entry)))
            return true;
    }
    return false;
}

/* The parameter behind an entry of the model's own state dict, or NULL for a buffer. */
static tn_tensor *parameter_of_entry(tn_module *model, const char *name, tn_tensor *entry) {
    char *path = heap_string(name);
    if (!path)
        return NULL;
    tn_scope scope = tn_scope_begin();
    char *dot = strrchr(path, '.');
    *(dot ? dot : path) = '\0';
    tn_module *module = tn_module_get_submodule(model, path);
    free(path);
    /* These lists have a tensor only under the first of its names. */
    bool is_buffer = tn_list_index(tn_module_own_parameters(module), last_name(name)) < 0 &&
                     has_alias(tn_module_own_buffers(module), entry);
    return tn_scope_end_with(scope, is_buffer ? NULL : tn_module_get_parameter(model, name));
}

/* The parameter that "state.P.ITEM" is about, or NULL. */
static tn_tensor *parameter_of_state(tn_list *parameters, const char *name) {
    if (!name || strncmp(name, "state.", strlen("state.")) != 0)
        return NULL;
    char *end;
    int64_t index = strtoll(name + strlen("state."), &end, 10);
    return *end == '.' && index >= 0 && index < tn_list_size(parameters) ? tn_list_get(parameters, index) : NULL;
}

/* Step counts and the like have no dimensions, and are whole on every rank, as are 0-d parameters. */
static bool is_divided(tn_tensor *parameter, tn_tensor *entry) {
    return entry && find_shard(parameter) && tn_dim(parameter) > 0 && tn_dim(entry) > 0;
}

static void add_entry(struct sharded_state *state, const char *name, tn_tensor *entry, tn_tensor *parameter) {
    bool divided = is_divided(parameter, entry);
    if (divided && !tn_dims_equal(tn_shape(entry), tn_shape(parameter)))
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "\"%s\" has neither one element nor its shard's shape, so the ranks' cannot be put together",
                     name);
    tn_list_append_named(state->entries, name, entry);
    tn_list_append(state->shards, divided ? parameter : NULL);
    if (divided)
        state->digest = digest_text(state->digest, name);
}

struct sharded_state model_state(tn_module *model, tn_list *entries) {
    struct sharded_state state = {tn_list_new(), tn_list_new(), 0};
    for (int64_t i = 0; i < tn_list_size(entries) && !tn_error(); i++) {
        const char *name = tn_list_name(entries, i);
        tn_tensor *entry = tn_list_get(entries, i);
        if (strcmp(last_name(name), SHARD_MARK) != 0)
            add_entry(&state, name, entry, parameter_of_entry(model, name, entry));
    }
    return state;
}

struct sharded_state optimizer_state(tn_optimizer *optimizer, tn_list *entries) {
    struct sharded_state state = {tn_list_new(), tn_list_new(), 0};
    tn_list *parameters = tn_optimizer_parameters(optimizer);
    for (int64_t i = 0; i < tn_list_size(entries) && !tn_error(); i++) {
        const char *name = tn_list_name(entries, i);
        add_entry(&state, name, tn_list_get(entries, i), parameter_of_state(parameters, name));
    }
    return state;
}

/* ---- Gathering. One entry is on the device at a time. ---- */

static tn_tensor *gather_rows(const struct parameter *parameter, tn_tensor *rows, int destination) {
    const struct fsdp *fsdp = parameter->unit->fsdp;
    tn_tensor *padded = tn_zeros(TN_DIMS(parameter->stride), tn_tensor_dtype(rows), fsdp->options.device);
    tn_copy_(tn_narrow(padded, 0, 0, tn_numel(rows)), tn_ravel(rows));
    tn_tensor *all =
        fsdp->rank == destination ? tn_new_empty(padded, TN_DIMS(fsdp->world_size * parameter->stride)) : NULL;
    tn_gather_to_rank(all, padded, destination, fsdp->group);
    return all ? tn_view(tn_narrow(all, 0, 0, tn_numel(parameter->whole)), tn_shape(parameter->whole)) : NULL;
}

tn_list *gather_state(struct sharded_state state, bool is_destination, int destination) {
    tn_list *whole = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(state.entries) && !tn_error(); i++) {
        tn_scope scope = plain_scope();
        const struct parameter *parameter = find_shard(tn_list_get(state.shards, i));
        tn_tensor *entry = tn_list_get(state.entries, i);
        if (parameter)
            entry = gather_rows(parameter, entry, destination);
        if (is_destination)
            tn_list_append_named(whole, tn_list_name(state.entries, i), tn_to_device(entry, tn_cpu()));
        tn_scope_end(scope);
    }
    return whole;
}

static tn_list *gather_checked(const struct fsdp *fsdp, struct sharded_state state, int destination,
                               const char *caller) {
    check_destination(fsdp->group, destination, caller);
    if (!ranks_concur(fsdp->group, fsdp->options.device, digest_number(state.digest, destination),
                      "entries or destinations", caller))
        return NULL;
    tn_list *whole = gather_state(state, fsdp->rank == destination, destination);
    return abort_on_error(fsdp->group) ? NULL : whole;
}

tn_list *tn_fsdp_full_state_dict(tn_module *model, int destination) {
    NAME_HANDLE_ERRORS();
    const char *caller = "fsdp_full_state_dict";
    tn_scope scope = tn_scope_begin();
    const struct fsdp *fsdp = require_fsdp(tn_module_parameters(model), caller);
    struct sharded_state state = model_state(model, tn_module_state_dict(model));
    return tn_scope_end_with(scope, fsdp ? gather_checked(fsdp, state, destination, caller) : NULL);
}

tn_list *tn_fsdp_full_optimizer_state_dict(tn_optimizer *optimizer, int destination) {
    NAME_HANDLE_ERRORS();
    const char *caller = "fsdp_full_optimizer_state_dict";
    tn_scope scope = tn_scope_begin();
    const struct fsdp *fsdp = require_fsdp(tn_optimizer_parameters(optimizer), caller);
    struct sharded_state state = optimizer_state(optimizer, tn_optimizer_state_dict(optimizer));
    return tn_scope_end_with(scope, fsdp ? gather_checked(fsdp, state, destination, caller) : NULL);
}

/* ---- Loading ---- */

/* Cuts an entry down to this rank's rows. */
static void take_share(tn_list *entries, int64_t index, tn_tensor *shard) {
    const struct parameter *parameter = find_shard(shard);
    tn_tensor *entry = tn_list_get(entries, index);
    if (!is_divided(shard, entry))
        return;
    if (!tn_dims_equal(tn_shape(entry), tn_shape(parameter->whole)))
        tn_error_set(TN_ERROR_SHAPE, "the entry \"%s\" has the shape %s, but the whole parameter has %s",
                     tn_list_name(entries, index), tn_dims_text(tn_shape(entry)).text,
                     tn_dims_text(tn_shape(parameter->whole)).text);
    tn_list_set(entries, index, own_rows(parameter->unit->fsdp, entry));
}

tn_list *model_share(tn_module *model, tn_list *whole) {
    tn_scope scope = plain_scope();
    tn_list *own = tn_module_state_dict(model), *share = tn_list_copy(whole);
    for (int64_t i = 0; i < tn_list_size(own) && !tn_error(); i++) {
        const char *name = tn_list_name(own, i);
        int64_t index = tn_list_index(share, name);
        if (strcmp(last_name(name), SHARD_MARK) == 0)
            tn_list_set_named(share, name, tn_list_get(own, i));
        else if (index >= 0)
            take_share(share, index, parameter_of_entry(model, name, tn_list_get(own, i)));
    }
    return tn_scope_end_with(scope, share);
}

tn_list *optimizer_share(tn_optimizer *optimizer, tn_list *whole) {
    tn_scope scope = plain_scope();
    tn_list *parameters = tn_optimizer_parameters(optimizer), *share = tn_list_copy(whole);
    for (int64_t i = 0; i < tn_list_size(share) && !tn_error(); i++)
        take_share(share, i, parameter_of_state(parameters, tn_list_name(share, i)));
    return tn_scope_end_with(scope, share);
}

tn_status tn_fsdp_load_full_state_dict(tn_module *model, tn_list *state) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_module_load_state_dict(model, model_share(model, state));
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status tn_fsdp_load_full_optimizer_state_dict(tn_optimizer *optimizer, tn_list *state) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_optimizer_load_state_dict(optimizer, optimizer_share(optimizer, state));
    tn_scope_end(scope);
    return tn_error_code();
}
