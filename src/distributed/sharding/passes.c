/* Running a unit, forward and backward.

   A recorded run puts two marks on the tape: a token before the module's first op, and a gate after its last, through
   which its outputs pass. The engine runs the latest node first, so it comes to the gate before any of the module's
   steps, and to the token after all of them, whether or not an input requires a gradient. The gate gathers the unit
   again, and the token reshards it and sends its gradients. */
#include "distributed/sharding/fsdp.h"

static const char caller[] = "fsdp";

/* One run of a unit. */
struct pass {
    atomic_int references;
    struct unit *unit;
    tn_module *module;
    tn_list *leaves; /* the whole parameters */
    tn_stream *stream;
    int64_t version;     /* of the shards that it gathered */
    tn_tensor *token;    /* until the gate takes it */
    struct unit *before; /* the unit that the backward pass will need next, or NULL */
};

static struct pass *pass_retain(struct pass *pass) {
    pass->references++;
    return pass;
}

/* The last reference goes with the tape, perhaps without a backward pass, and perhaps with an error pending. */
static void pass_release(void *data) {
    struct pass *pass = data;
    if (--pass->references > 0)
        return;
    struct unit *unit = pass->unit;
    if (unit->keeper == pass) {
        tn_saved_error error;
        tn_error_take(&error);
        unit_reshard(unit);
        tn_error_restore(&error);
    }
    tn_free(pass->module);
    tn_free(pass->leaves);
    tn_free(pass->stream);
    free(pass);
    fsdp_release(unit->fsdp);
}

static int64_t shards_version(const struct unit *unit) {
    int64_t sum = 0;
    for (int64_t i = 0; i < unit->parameter_count; i++)
        sum += tn_tensor_version(unit->parameters[i].shard);
    return sum;
}

/* Registers the pass's leaves under the parameters' names, or else the shards. */
static void install(const struct pass *pass, bool whole) {
    const struct unit *unit = pass->unit;
    for (int64_t i = 0; i < unit->parameter_count; i++) {
        const struct parameter *parameter = &unit->parameters[i];
        tn_scope scope = tn_scope_begin();
        tn_tensor *tensor = whole ? tn_list_get(pass->leaves, i) : parameter->shard;
        for (const struct place *place = parameter->places; place < parameter->places + parameter->place_count; place++)
            register_as_it_is(tn_module_get_submodule(pass->module, place->module), place->name, tensor);
        tn_scope_end(scope);
    }
}

/* Ends the unit's forward or backward pass, if there is one. After an error it leaves that to `fail`. */
static void leave(struct pass **slot, bool stay_gathered) {
    struct pass *pass = *slot;
    if (!pass || tn_error())
        return;
    install(pass, false);
    if (stay_gathered)
        pass->unit->keeper = pass;
    else
        unit_reshard(pass->unit);
    tn_free(pass->token);
    pass->token = NULL;
    *slot = NULL;
    pass_release(pass);
}

/* The ranks are out of step now. This rank keeps its shards, and loses any gradients that a failed pass had begun. */
static void fail(struct fsdp *fsdp) {
    tn_process_group_abort(fsdp->group);
    tn_saved_error error;
    tn_error_take(&error);
    transfer_drop(&fsdp->prefetch);
    transfer_drop(&fsdp->reduction);
    for (struct unit *unit = fsdp->units; unit < fsdp->units + fsdp->unit_count; unit++) {
        leave(&unit->forward, false);
        leave(&unit->backward, false);
        unit_reshard(unit);
    }
    for (int64_t i = 0; i < fsdp->parameter_count && fsdp->in_backward; i++)
        tn_set_grad(fsdp->parameters[i].shard, NULL);
    tn_error_restore(&error);
}

/* ---- Backward ---- */

static void finish_backward(void *data) {
    struct fsdp *fsdp = data;
    unit_prefetch(fsdp, NULL);
    for (struct unit *unit = fsdp->units; unit < fsdp->units + fsdp->unit_count; unit++) {
        /* tn_autograd_grad never comes to the token. */
        leave(&unit->backward, false);
        if (unit->owes_reduction && fsdp->sync_gradients)
            unit_reduce(fsdp, unit);
    }
    unit_reduce(fsdp, NULL);
}

/* Unlike the callback, its destructor runs after a failure too. */
static void close_backward(void *data) {
    struct fsdp *fsdp = data;
    if (tn_error())
        fail(fsdp);
    fsdp->in_backward = false;
    fsdp_release(fsdp);
}

static void enter_backward(struct pass *pass) {
    struct unit *unit = pass->unit;
    struct fsdp *fsdp = unit->fsdp;
    if (!fsdp->in_backward) {
        fsdp->in_backward = true;
        tn_queue_backward_callback(finish_backward, fsdp_retain(fsdp), close_backward);
    }
    if (tn_is_grad_enabled())
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: a sharded model has no higher derivatives", caller);
    if (shards_version(unit) != pass->version)
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: a parameter of %s was modified between its forward and backward passes",
                     caller, tn_module_type(pass->module));
    leave(&unit->backward, false);
    if (tn_error())
        return;
    unit->backward = pass_retain(pass);
    /* The module's steps run on the stream that its ops did. */
    tn_scope scope = tn_scope_begin();
    tn_set_stream(pass->stream);
    if (unit->keeper != pass)
        unit_gather(unit);
    /* A checkpoint inside the module runs part of it again, and so finds the parameters by name. */
    install(pass, true);
    if (fsdp->options.backward_prefetch && pass->before)
        unit_prefetch(fsdp, pass->before);
    tn_scope_end(scope);
}

static tn_tensor *reach_token(tn_tensor *grad, void *data) {
    (void)grad;
    struct pass *pass = data;
    struct unit *unit = pass->unit;
    leave(&unit->backward, false);
    unit_collect_gradients(unit, pass->leaves);
    if (unit->fsdp->sync_gradients)
        unit_reduce(unit->fsdp, unit);
    return NULL;
}

/* The gate's last input is the token. */
static tn_list *gate_forward(tn_function_context *context, tn_list *inputs, void *data) {
    (void)data;
    tn_set_materialize_grads(context, false);
    tn_list_remove(inputs, -1);
    return inputs;
}

static tn_list *gate_backward(tn_function_context *context, tn_list *grads, void *pass) {
    (void)context;
    enter_backward(pass);
    tn_list_append(grads, tn_zeros(TN_NO_DIMS, TN_FLOAT32, tn_cpu()));
    return grads;
}

static const tn_function gate = {sizeof gate, "fsdp_unit", gate_forward, gate_backward};

/* ---- Forward ---- */

static void check_mark(const struct fsdp *fsdp, tn_module *model) {
    int64_t mark[2] = {fsdp->rank, fsdp->world_size};
    tn_read(tn_module_get_buffer(model, SHARD_MARK), TN_INT64, mark, 2);
    if (mark[0] != fsdp->rank || mark[1] != fsdp->world_size)
        tn_error_set(TN_ERROR_STATE,
                     "%s: rank %d of %d has loaded the shards of rank %lld of %lld; save and load whole state, as "
                     "tn_distributed_save_training_state does",
                     caller, fsdp->rank, fsdp->world_size, (long long)mark[0], (long long)mark[1]);
}

/* Notes the order of the units within the model's run, and prefetches by that of the last run. */
static void look_ahead(struct unit *unit) {
    struct fsdp *fsdp = unit->fsdp;
    if (fsdp->in_backward || !fsdp->units[0].forward)
        return;
    if (unit == fsdp->units)
        fsdp->last_resharded = NULL;
    else
        fsdp->last_begun->follower = unit;
    fsdp->last_begun = unit;
    if (fsdp->options.forward_prefetch && unit->follower)
        unit_prefetch(fsdp, unit->follower);
}

static void enter_forward(struct unit *unit, tn_module *module) {
    struct pass *pass = heap_alloc(sizeof *pass);
    if (!pass)
        return;
    *pass = (struct pass){.references = 1,
                          .unit = unit,
                          .module = tn_keep(tn_ref(module)),
                          .leaves = tn_keep(tn_list_new()),
                          .stream = tn_keep(tn_current_stream(fsdp_retain(unit->fsdp)->options.device)),
                          .version = shards_version(unit)};
    unit->forward = pass;
    unit_gather(unit);
    look_ahead(unit);
    for (int64_t i = 0; i < unit->parameter_count; i++) {
        tn_tensor *leaf = tn_detach(unit->parameters[i].whole);
        tn_requires_grad_(leaf, tn_requires_grad(unit->parameters[i].shard));
        tn_list_append(pass->leaves, leaf);
    }
    install(pass, true);
    if (!tn_is_grad_enabled())
        return;
    tn_tensor *seed = tn_zeros(TN_NO_DIMS, TN_FLOAT32, tn_cpu());
    tn_requires_grad_(seed, true);
    pass->token = tn_keep(tn_clone(seed));
    tn_register_hook(pass->token, reach_token, pass_retain(pass), pass_release);
}

static tn_list *before_module(tn_module *module, tn_list *inputs, void *data) {
    struct unit *unit = data;
    const tn_fsdp_options *options = &unit->fsdp->options;
    if (unit->forward)
        tn_error_set(TN_ERROR_STATE, "%s: %s is running already", caller, tn_module_type(module));
    if (unit == unit->fsdp->units)
        check_mark(unit->fsdp, module);
    /* A checkpoint around the module runs it again within its own backward pass, when all is in place. */
    if (!unit->backward && !tn_error())
        enter_forward(unit, module);
    for (int64_t i = 0; options->param_dtype && options->cast_forward_inputs && i < tn_list_size(inputs); i++) {
        tn_tensor *input = tn_list_get(inputs, i);
        if (input && tn_dtype_is_floating_point(tn_tensor_dtype(input)))
            tn_list_set(inputs, i, tn_to_dtype(input, options->param_dtype));
    }
    return inputs;
}

static bool is_view_of_parameter(const struct unit *unit, tn_tensor *tensor) {
    uintptr_t address = (uintptr_t)tn_data_ptr(tensor);
    for (int64_t i = 0; address && i < unit->parameter_count; i++) {
        tn_tensor *whole = unit->parameters[i].whole;
        if (address - (uintptr_t)tn_data_ptr(whole) <
            (uintptr_t)tn_numel(whole) * tn_dtype_size(tn_tensor_dtype(whole)))
            return true;
    }
    return false;
}

/* Replaces the outputs that require a gradient, and returns whether there are any. */
static bool pass_through_gate(struct pass *pass, tn_list *outputs) {
    tn_list *recorded = tn_list_new();
    for (int64_t i = 0; pass->token && i < tn_list_size(outputs); i++) {
        tn_tensor *output = tn_list_get(outputs, i);
        if (output && tn_requires_grad(output))
            tn_list_append(recorded, output);
    }
    if (tn_list_size(recorded) <= 0)
        return false;
    tn_list_append(recorded, pass->token);
    recorded = tn_function_apply(&gate, recorded, pass_retain(pass), pass_release);
    for (int64_t i = 0, next = 0; i < tn_list_size(outputs) && !tn_error(); i++) {
        tn_tensor *output = tn_list_get(outputs, i);
        if (output && tn_requires_grad(output))
            tn_list_set(outputs, i, tn_list_get(recorded, next++));
    }
    return true;
}

static tn_list *after_module(tn_module *module, tn_list *inputs, tn_list *outputs, void *data) {
    (void)module, (void)inputs;
    struct unit *unit = data;
    struct fsdp *fsdp = unit->fsdp;
    struct pass *pass = unit->forward;
    if (!pass)
        return NULL;
    for (int64_t i = 0; i < tn_list_size(outputs); i++) {
        tn_tensor *output = tn_list_get(outputs, i);
        if (output && is_view_of_parameter(unit, output))
            tn_list_set(outputs, i, tn_clone(output));
    }
    bool is_model = unit == fsdp->units, in_order = !fsdp->in_backward && fsdp->units[0].forward;
    bool recorded = pass_through_gate(pass, outputs);
    bool stays = recorded && (is_model || !fsdp->options.reshard_after_forward);
    if (recorded && in_order) {
        pass->before = fsdp->last_resharded;
        fsdp->last_resharded = stays ? NULL : unit;
    }
    if (is_model && in_order) {
        fsdp->last_begun->follower = NULL;
        unit_prefetch(fsdp, NULL);
    }
    leave(&unit->forward, stays);
    return outputs;
}

static void after_failure(tn_module *module, void *unit) {
    (void)module;
    fail(((struct unit *)unit)->fsdp);
}

static tn_list *check_inside_unit(tn_module *module, tn_list *inputs, void *data) {
    (void)inputs;
    const struct unit *unit = data;
    if (!unit->forward && !unit->backward)
        tn_error_set(TN_ERROR_STATE,
                     "%s: %s has only shards of its parameters outside the unit that owns them; run that unit, or make "
                     "this module one",
                     caller, tn_module_type(module));
    return NULL;
}

/* ---- Registering ---- */

static struct unit *unit_retain(struct unit *unit) {
    fsdp_retain(unit->fsdp);
    return unit;
}

static void unit_release(void *unit) {
    fsdp_release(((struct unit *)unit)->fsdp);
}

void hook_unit(tn_module *module, struct unit *unit) {
    tn_module_register_forward_pre_hook(module, before_module, unit_retain(unit), unit_release);
    tn_module_register_forward_hook(module, after_module, unit_retain(unit), unit_release);
    tn_module_register_forward_failure_hook(module, after_failure, unit_retain(unit), unit_release);
}

void hook_guard(tn_module *module, struct unit *unit) {
    tn_module_register_forward_pre_hook(module, check_inside_unit, unit_retain(unit), unit_release);
}
