/* Sharding a model, and finding FSDP's record of a shard. */
#include "distributed/sharding/fsdp.h"
#include "core/caller.h"

#include <pthread.h>

static const char caller[] = "fully_shard";

/* Each parameter starts at a multiple of this in a message, so that it can be viewed in its own dtype. */
enum { ALIGNMENT = 16 };

/* ---- The process's sharded models. An optimizer or a list knows only tensors, so a shard leads to its model. ---- */

static pthread_mutex_t models_lock = PTHREAD_MUTEX_INITIALIZER;
static struct fsdp *models;

static void lock_models(void) {
    pthread_mutex_lock(&models_lock);
}

static void unlock_models(void) {
    pthread_mutex_unlock(&models_lock);
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(lock_models, unlock_models, unlock_models);
}

static int compare_shard_ids(const void *a, const void *b) {
    int64_t first = (*(struct parameter *const *)a)->shard_id, second = (*(struct parameter *const *)b)->shard_id;
    return (first > second) - (first < second);
}

static void enlist(struct fsdp *fsdp) {
    for (int64_t i = 0; i < fsdp->parameter_count; i++)
        fsdp->by_shard_id[i] = &fsdp->parameters[i];
    qsort(fsdp->by_shard_id, (size_t)fsdp->parameter_count, sizeof(struct parameter *), compare_shard_ids);
    lock_models();
    fsdp->next = models;
    models = fsdp;
    unlock_models();
}

static void delist(const struct fsdp *fsdp) {
    lock_models();
    struct fsdp **link = &models;
    while (*link && *link != fsdp)
        link = &(*link)->next;
    if (*link)
        *link = fsdp->next;
    unlock_models();
}

struct parameter *find_shard(tn_tensor *tensor) {
    if (!tensor)
        return NULL;
    struct parameter wanted = {.shard_id = tn_tensor_id(tensor)}, *key = &wanted, **found = NULL;
    lock_models();
    for (const struct fsdp *fsdp = models; fsdp && !found; fsdp = fsdp->next)
        found = bsearch(&key, fsdp->by_shard_id, (size_t)fsdp->parameter_count, sizeof(struct parameter *),
                        compare_shard_ids);
    unlock_models();
    return found ? *found : NULL;
}

struct fsdp *find_fsdp(tn_list *tensors) {
    const struct parameter *parameter = NULL;
    for (int64_t i = 0; !parameter && i < tn_list_size(tensors); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        parameter = find_shard(tensor);
        tn_free(tensor);
    }
    return parameter ? parameter->unit->fsdp : NULL;
}

struct fsdp *require_fsdp(tn_list *tensors, const char *function) {
    struct fsdp *fsdp = find_fsdp(tensors);
    if (!fsdp)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: tn_fully_shard has sharded none of these parameters", function);
    return fsdp;
}

tn_dims tn_fsdp_full_shape(tn_tensor *shard) {
    NAME_HANDLE_ERRORS();
    const struct parameter *parameter = find_shard(shard);
    if (parameter)
        return tn_shape(parameter->whole);
    tn_error_set(TN_ERROR_ARGUMENT, "fsdp_full_shape: the tensor is not a shard");
    return (tn_dims){.count = -1};
}

/* ---- Lifetime ---- */

struct fsdp *fsdp_retain(struct fsdp *fsdp) {
    fsdp->references++;
    return fsdp;
}

static void parameter_free(struct parameter *parameter) {
    tn_free(parameter->shard);
    tn_free(parameter->whole);
    tn_free(parameter->unreduced);
    for (int64_t i = 0; i < parameter->place_count; i++) {
        free(parameter->places[i].module);
        free(parameter->places[i].name);
    }
    free(parameter->places);
}

void fsdp_release(struct fsdp *fsdp) {
    if (--fsdp->references > 0)
        return;
    delist(fsdp);
    for (int64_t i = 0; i < fsdp->parameter_count; i++)
        parameter_free(&fsdp->parameters[i]);
    tn_free(fsdp->group);
    free(fsdp->parameters);
    free(fsdp->by_shard_id);
    free(fsdp->units);
    free(fsdp);
}

/* ---- Options and checks ---- */

static const tn_fsdp_options defaults = {.size = sizeof defaults,
                                         .min_num_params = TN_NONE,
                                         .device = {TN_DEVICE_META, 0},
                                         .cast_forward_inputs = true,
                                         .reshard_after_forward = true,
                                         .forward_prefetch = true,
                                         .backward_prefetch = true,
                                         .init_sync = true};

void tn_fsdp_options_init(tn_fsdp_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static void check_dtype(tn_dtype dtype, const char *name) {
    if (dtype != TN_DTYPE_AUTO && !tn_dtype_is_floating_point(dtype))
        tn_error_set(TN_ERROR_DTYPE, "%s: `%s` must be a real dtype, but is %s", caller, name, tn_dtype_name(dtype));
}

static tn_fsdp_options read_options(const tn_fsdp_options *given, tn_module *model) {
    tn_fsdp_options options = defaults;
    options_read(&options, sizeof options, given, caller);
    tn_list *parameters = tn_module_parameters(model);
    if (options.device.type == TN_DEVICE_META && tn_list_size(parameters) > 0)
        options.device = tn_tensor_device(tn_list_get(parameters, 0));
    if (options.device.type == TN_DEVICE_META) {
        options.device = tn_cpu();
        if (tn_list_size(parameters) > 0)
            tn_error_set(TN_ERROR_DEVICE, "%s: the model is on the meta device, so `device` must name another", caller);
    }
    if (options.min_num_params != TN_NONE && options.min_num_params < 1)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `min_num_params` must be positive, but is %lld", caller,
                     (long long)options.min_num_params);
    if (options.unit_count < 0 || (options.unit_count > 0 && !options.units))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `units` must point at `unit_count` modules", caller);
    check_dtype(options.param_dtype, "param_dtype");
    check_dtype(options.reduce_dtype, "reduce_dtype");
    return options;
}

/* Returns a digest of all that the ranks must agree on. */
static uint64_t check_model(tn_module *model, const struct plan *plan, const tn_fsdp_options *options) {
    const int64_t settings[] = {options->param_dtype,      options->reduce_dtype,      options->reshard_after_forward,
                                options->forward_prefetch, options->backward_prefetch, options->init_sync};
    uint64_t digest = 0;
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        digest = digest_number(digest, settings[i]);
    for (int64_t i = 0; i < tn_list_size(plan->parameters) && !tn_error(); i++) {
        const char *name = tn_list_name(plan->parameters, i);
        tn_tensor *parameter = tn_list_get(plan->parameters, i);
        if (find_shard(parameter))
            tn_error_set(TN_ERROR_STATE, "%s: \"%s\" is sharded already; choose all units in one call", caller, name);
        if (!tn_dtype_is_floating_point(tn_tensor_dtype(parameter)))
            tn_error_set(TN_ERROR_DTYPE, "%s: \"%s\" must be real, but is %s", caller, name,
                         tn_dtype_name(tn_tensor_dtype(parameter)));
        digest = digest_shape_and_dtype(digest_text(digest, name), parameter);
        digest = digest_number(digest_number(digest, plan->owners[i]), tn_requires_grad(parameter));
    }
    tn_list *buffers = tn_module_buffers(model);
    for (int64_t i = 0; i < tn_list_size(buffers); i++)
        digest = digest_shape_and_dtype(digest, tn_list_get(buffers, i));
    if (!tn_error() && tn_module_contains(model, SHARD_MARK))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the model has a member named \"" SHARD_MARK "\"", caller);
    return digest;
}

/* ---- Making the shards ---- */

static int64_t rows_for_each(const struct fsdp *fsdp, tn_tensor *whole) {
    return (tn_size(whole, 0) + fsdp->world_size - 1) / fsdp->world_size;
}

tn_tensor *own_rows(const struct fsdp *fsdp, tn_tensor *whole) {
    if (tn_dim(whole) == 0)
        return tn_ref(whole);
    int64_t rows = rows_for_each(fsdp, whole);
    return tn_slice(whole, 0, fsdp->rank * rows, (fsdp->rank + 1) * rows, 1);
}

/* What a parameter or a buffer starts as. It may be the tensor itself. */
static tn_tensor *first_value(const struct fsdp *fsdp, tn_tensor *tensor) {
    bool sync = fsdp->options.init_sync, has_data = tn_tensor_device(tensor).type != TN_DEVICE_META;
    if (has_data && !sync)
        return tensor;
    tn_tensor *value = tn_zeros(tn_shape(tensor), tn_tensor_dtype(tensor), fsdp->options.device);
    if (has_data && fsdp->rank == 0)
        tn_copy_(value, tensor);
    if (sync)
        tn_broadcast(value, 0, fsdp->group);
    return value;
}

static void add_parameter(struct unit *unit, tn_tensor *original) {
    struct fsdp *fsdp = unit->fsdp;
    const tn_fsdp_options *options = &fsdp->options;
    tn_scope scope = tn_scope_begin();
    tn_tensor *rows = own_rows(fsdp, first_value(fsdp, original));
    tn_tensor *shard =
        tn_empty(tn_shape(rows), tn_tensor_dtype(rows), options->cpu_offload ? tn_cpu() : options->device);
    tn_copy_(shard, rows);
    tn_requires_grad_(shard, tn_requires_grad(original));

    int64_t elements = tn_numel(original), stride = elements;
    if (elements > 0 && tn_dim(original) > 0)
        stride = elements / tn_size(original, 0) * rows_for_each(fsdp, original);
    tn_dtype dtype = options->param_dtype ? options->param_dtype : tn_tensor_dtype(original);
    tn_tensor *padded = tn_empty(TN_DIMS(fsdp->world_size * stride), dtype, options->device);
    tn_tensor *whole = tn_detach(tn_view_as(tn_narrow(padded, 0, 0, elements), original));
    tn_storage_release(whole);

    fsdp->parameters[fsdp->parameter_count++] = (struct parameter){.unit = unit,
                                                                   .shard = tn_keep(shard),
                                                                   .whole = tn_keep(whole),
                                                                   .shard_id = tn_tensor_id(shard),
                                                                   .stride = stride,
                                                                   .offset = unit->message_bytes};
    unit->parameter_count++;
    unit->message_bytes += (stride * (int64_t)tn_dtype_size(dtype) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    tn_scope_end(scope);
}

/* Returns the shards, in the order of the plan's parameters. */
static tn_list *make_shards(struct fsdp *fsdp, const struct plan *plan) {
    int64_t count = tn_list_size(plan->parameters);
    fsdp->units = heap_zeroed((size_t)plan->unit_count, sizeof *fsdp->units);
    fsdp->parameters = heap_zeroed((size_t)count, sizeof *fsdp->parameters);
    fsdp->by_shard_id = heap_zeroed((size_t)count, sizeof(struct parameter *));
    if (!fsdp->units || !fsdp->parameters || !fsdp->by_shard_id)
        return NULL;
    tn_list *shards = tn_list_copy(plan->parameters);
    for (; fsdp->unit_count < plan->unit_count; fsdp->unit_count++) {
        struct unit *unit = &fsdp->units[fsdp->unit_count];
        *unit = (struct unit){.fsdp = fsdp, .parameters = fsdp->parameters + fsdp->parameter_count};
        for (int64_t i = 0; i < count && !tn_error(); i++) {
            if (plan->owners[i] != fsdp->unit_count)
                continue;
            add_parameter(unit, tn_list_get(plan->parameters, i));
            tn_list_set(shards, i, unit->parameters[unit->parameter_count - 1].shard);
        }
    }
    return shards;
}

/* ---- Changing the model ---- */

void register_as_it_is(tn_module *module, const char *name, tn_tensor *tensor) {
    bool requires_grad = tn_requires_grad(tensor);
    tn_module_register_parameter(module, name, tensor);
    tn_requires_grad_(tensor, requires_grad);
}

static void add_place(struct parameter *parameter, const char *path, const char *name) {
    struct place *places =
        heap_reserve(parameter->places, &parameter->place_capacity, parameter->place_count + 1, sizeof *places);
    if (!places)
        return;
    parameter->places = places;
    places[parameter->place_count++] = (struct place){heap_string(path), heap_string(name)};
}

struct takeover {
    const struct plan *plan;
    tn_list *shards;
    int64_t unit;
};

/* Puts shards in place of those of the module's own parameters that the unit owns. Returns whether it found any. */
static bool replace_parameters(tn_module *module, const char *path, const struct takeover *takeover) {
    tn_list *own = tn_module_own_parameters(module);
    bool found = false;
    for (int64_t i = 0; i < tn_list_size(own) && !tn_error(); i++) {
        int64_t index = plan_find(takeover->plan, tn_list_get(own, i));
        bool is_ours = index >= 0 && takeover->plan->owners[index] == takeover->unit;
        struct parameter *parameter = is_ours ? find_shard(tn_list_get(takeover->shards, index)) : NULL;
        if (!parameter)
            continue;
        add_place(parameter, path, tn_list_name(own, i));
        register_as_it_is(module, tn_list_name(own, i), parameter->shard);
        if (path[0] && !found)
            hook_guard(module, parameter->unit);
        found = true;
    }
    return found;
}

static void take_over_module(tn_module *module, const char *path, void *takeover) {
    /* A tensor that the module has under two names is listed under the second once the first is replaced. */
    while (replace_parameters(module, path, takeover))
        continue;
}

static void take_over(struct fsdp *fsdp, const struct plan *plan) {
    tn_module *model = plan->units[0];
    tn_list *shards = make_shards(fsdp, plan), *buffers = tn_module_buffers(model), *values = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(buffers); i++)
        tn_list_append(values, tn_to_device(first_value(fsdp, tn_list_get(buffers, i)), fsdp->options.device));
    tn_tensor *mark = tn_from_data((int64_t[]){fsdp->rank, fsdp->world_size}, TN_DIMS(2), TN_INT64, tn_cpu());
    if (tn_error())
        return;
    enlist(fsdp);
    for (int64_t i = 0; i < tn_list_size(buffers); i++)
        tn_set_data(tn_list_get(buffers, i), tn_list_get(values, i));
    tn_module_register_buffer(model, SHARD_MARK, mark);
    for (int64_t i = 0; i < plan->unit_count; i++) {
        tn_module_visit(plan->units[i], take_over_module, &(struct takeover){plan, shards, i});
        if (i == 0 || fsdp->units[i].parameter_count > 0)
            hook_unit(plan->units[i], &fsdp->units[i]);
    }
}

static void shard(const struct plan *plan, tn_process_group *group, tn_fsdp_options options) {
    struct fsdp *fsdp = heap_alloc(sizeof *fsdp);
    if (fsdp) {
        options.unit_type = NULL;
        options.units = NULL;
        *fsdp = (struct fsdp){.references = 1,
                              .group = tn_keep(tn_ref(group)),
                              .rank = tn_get_rank(group),
                              .world_size = tn_get_world_size(group),
                              .options = options,
                              .sync_gradients = true};
        take_over(fsdp, plan);
        fsdp_release(fsdp);
    }
    abort_on_error(group);
}

tn_status tn_fully_shard(tn_module *model, tn_process_group *group, const tn_fsdp_options *given) {
    NAME_HANDLE_ERRORS();
    if (abort_on_error(group) || tn_get_world_size(group) < 1)
        return tn_error_code();
    tn_scope scope = plain_scope();
    tn_fsdp_options options = read_options(given, model);
    struct plan plan = plan_units(model, &options);
    if (ranks_concur(group, options.device, check_model(model, &plan, &options), "models or options", caller))
        shard(&plan, group, options);
    plan_free(&plan);
    tn_scope_end(scope);
    return tn_error_code();
}
