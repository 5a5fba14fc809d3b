/* Checkpoints of a distributed run, in the format of one process's.

   A save goes through the run's parts three times. The first finds faults while no rank is waiting for another, the
   second gathers, and in the third rank 0 writes what it has gathered. */
#include "core/caller.h"
#include "distributed/sharding/fsdp.h"
#include "distributed/sharding/zero.h"

#include <string.h>
#include <tensor/distributed/resume.h>

/* The part that has, under "PART.ENTRY", a vector of all ranks' values for each entry of a generator or a loader. */
#define PER_RANK "per_rank"

struct job {
    tn_process_group *group;
    int rank, world_size;
    tn_device device;
    tn_training_state state;   /* the caller's */
    tn_training_part *others;  /* the caller's, and room for one more */
    tn_list *per_rank, *whole; /* the second has the entries of the gathered parts, as "PART.ENTRY" */
    uint64_t digest;
    bool has_average;
};

/* ---- The job ---- */

/* Messages lie where the model runs, which the group's back end can reach. */
static tn_device device_of(const tn_training_state *state) {
    tn_list *parameters = state->model       ? tn_module_parameters(state->model)
                          : state->optimizer ? tn_optimizer_parameters(state->optimizer)
                                             : tn_list_new();
    const struct fsdp *fsdp = find_fsdp(parameters);
    if (fsdp)
        return fsdp->options.device;
    return tn_list_size(parameters) > 0 ? tn_tensor_device(tn_list_get(parameters, 0)) : tn_cpu();
}

static struct job job_new(const char *path, const tn_training_state *given, tn_process_group *group,
                          const char *caller) {
    struct job job = {group,
                      tn_get_rank(group),
                      tn_get_world_size(group),
                      .state = tn_training_state_defaults(),
                      .per_rank = tn_list_new(),
                      .whole = tn_list_new()};
    if (!path || !given)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` is NULL", caller, path ? "state" : "path");
    options_read(&job.state, sizeof job.state, given, caller);
    job.device = device_of(&job.state);
    int64_t count = job.state.other_count;
    if (count < 0 || count > 1023 || (count > 0 && !job.state.others))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `others` must point at `other_count` parts, at most 1023", caller);
    job.others = tn_error() ? NULL : heap_zeroed((size_t)count + 1, sizeof *job.others);
    for (int64_t i = 0; job.others && job.state.others && i < count; i++)
        job.others[i] = job.state.others[i];
    return job;
}

/* The caller's state, with the list as one more part. */
static tn_training_state with_per_rank(const struct job *job, tn_list *list) {
    tn_training_state state = job->state;
    state.size = sizeof state;
    if (job->others) {
        job->others[state.other_count++] = (tn_training_part){PER_RANK, list};
        state.others = job->others;
    }
    return state;
}

static bool is_per_rank(const char *kind) {
    return strcmp(kind, "generator") == 0 || strcmp(kind, "loader") == 0;
}

static bool is_gathered(const char *kind) {
    return strcmp(kind, "module") == 0 || strcmp(kind, "optimizer") == 0;
}

static tn_text prefix_of(const tn_training_part *part) {
    tn_text prefix;
    snprintf(prefix.text, sizeof prefix.text, "%s.", part->name);
    return prefix;
}

/* ---- Saving ---- */

static struct sharded_state sharded(const tn_training_part *part, const char *kind, tn_list *entries) {
    return strcmp(kind, "module") == 0 ? model_state(part->object, entries) : optimizer_state(part->object, entries);
}

static const struct zero *zero_of_part(const tn_training_part *part, const char *kind) {
    return strcmp(kind, "optimizer") == 0 ? zero_of(part->object) : NULL;
}

/* Rank 0 of each sharded object must be the rank that writes. */
static void check_group(const struct job *job, int rank, int world_size) {
    if (rank != job->rank || world_size != job->world_size)
        tn_error_set(TN_ERROR_ARGUMENT, "it is sharded over another group");
}

static tn_list *check_part(const tn_training_part *part, const char *kind, tn_list *entries, void *data) {
    struct job *job = data;
    job->digest = digest_text(digest_text(job->digest, part->name), kind);
    job->has_average |= strcmp(kind, "average") == 0;
    if (!is_gathered(kind))
        return NULL;
    struct sharded_state state = sharded(part, kind, entries);
    const struct fsdp *fsdp = find_fsdp(state.shards);
    const struct zero *zero = zero_of_part(part, kind);
    if (fsdp)
        check_group(job, fsdp->rank, fsdp->world_size);
    if (zero)
        check_group(job, zero->rank, zero->world_size);
    if (fsdp && job->has_average)
        tn_error_set(TN_ERROR_UNSUPPORTED, "it is under FSDP, so a weight average cannot be saved with it");
    job->digest = digest_number(job->digest, (int64_t)state.digest + (zero != NULL));
    return NULL;
}

/* The entries are all 0-d int64. */
static tn_list *gather_numbers(const struct job *job, tn_list *entries) {
    tn_tensor *table = tn_empty(TN_DIMS(job->world_size, tn_list_size(entries)), TN_INT64, job->device);
    tn_all_gather(table, tn_to_device(tn_stack(entries, 0), job->device), job->group);
    table = tn_to_device(table, tn_cpu());
    tn_list *columns = tn_list_copy(entries);
    for (int64_t i = 0; i < tn_list_size(columns); i++)
        tn_list_set(columns, i, tn_select(table, 1, i));
    return columns;
}

static tn_list *gather_part(const tn_training_part *part, const char *kind, tn_list *entries, void *data) {
    const struct job *job = data;
    const struct zero *zero = zero_of_part(part, kind);
    if (is_per_rank(kind))
        tn_list_extend_with_prefix(job->per_rank, prefix_of(part).text, gather_numbers(job, entries));
    else if (is_gathered(kind))
        tn_list_extend_with_prefix(job->whole, prefix_of(part).text,
                                   zero ? zero_gather_state(zero, zero_device(part->object), entries, 0)
                                        : gather_state(sharded(part, kind, entries), job->rank == 0, 0));
    return NULL;
}

static tn_list *gathered_part(const tn_training_part *part, const char *kind, tn_list *entries, void *data) {
    (void)entries;
    return is_gathered(kind) ? tn_list_select_prefix(((struct job *)data)->whole, prefix_of(part).text) : NULL;
}

static void save(struct job *job, const char *path, const char *caller) {
    tn_training_state state = with_per_rank(job, job->per_rank);
    tn_save_training_state_with(&state, NULL, check_part, job);
    if (!ranks_concur(job->group, job->device, job->digest, "training states", caller))
        return;
    tn_save_training_state_with(&state, NULL, gather_part, job);
    if (abort_on_error(job->group))
        return;
    if (job->rank == 0)
        tn_save_training_state_with(&state, path, gathered_part, job);
    ranks_concur(job->group, job->device, 0, "outcomes", caller);
}

tn_status tn_distributed_save_training_state(const tn_training_state *state, const char *path,
                                             tn_process_group *group) {
    NAME_HANDLE_ERRORS();
    const char *caller = "distributed_save_training_state";
    if (abort_on_error(group) || tn_get_world_size(group) < 1)
        return tn_error_code();
    tn_scope scope = plain_scope();
    struct job job = job_new(path, state, group, caller);
    save(&job, path, caller);
    free(job.others);
    tn_scope_end(scope);
    return tn_error_code();
}

/* ---- Loading ---- */

static tn_tensor *own_seed(const tn_training_part *part, const char *kind) {
    if (strcmp(kind, "loader") == 0)
        return tn_list_find(tn_loader_state_dict(part->object), "seed");
    uint64_t seed = 0, offset = 0;
    tn_generator_get_state(part->object, &seed, &offset);
    return tn_from_data(&seed, TN_NO_DIMS, TN_INT64, tn_cpu());
}

/* `entries` are those of rank 0. */
static tn_list *own_numbers(const struct job *job, const tn_training_part *part, const char *kind, tn_list *entries) {
    tn_list *columns = tn_list_select_prefix(job->per_rank, prefix_of(part).text), *own = tn_list_copy(entries);
    int64_t saved_ranks = tn_list_size(columns) > 0 ? tn_numel(tn_list_get(columns, 0)) : 1;
    if (saved_ranks == job->world_size) {
        for (int64_t i = 0; i < tn_list_size(columns); i++)
            tn_list_set_named(own, tn_list_name(columns, i), tn_select(tn_list_get(columns, i), 0, job->rank));
        return own;
    }
    /* With one seed, all ranks would draw alike. And the batches are others now, so a position means nothing. */
    tn_list_set_named(own, "seed", own_seed(part, kind));
    if (strcmp(kind, "loader") == 0)
        tn_list_set_named(own, "position", tn_zeros(TN_NO_DIMS, TN_INT64, tn_cpu()));
    return own;
}

static tn_list *own_share(const tn_training_part *part, const char *kind, tn_list *entries, void *data) {
    const struct job *job = data;
    if (strcmp(part->name, PER_RANK) == 0) {
        tn_list_extend(job->per_rank, entries);
        return tn_list_new();
    }
    if (strcmp(kind, "module") == 0)
        return model_share(part->object, entries);
    if (strcmp(kind, "optimizer") == 0)
        return optimizer_share(part->object, entries);
    return is_per_rank(kind) ? own_numbers(job, part, kind, entries) : NULL;
}

static void load(struct job *job, const char *path, tn_training_state *given, const char *caller) {
    tn_metadata *metadata = NULL;
    tn_free(tn_load_safetensors(path, &metadata));
    uint64_t digest = 0;
    for (int64_t i = 0; metadata && i < tn_metadata_size(metadata); i++)
        digest = digest_text(digest, tn_metadata_get(metadata, tn_metadata_key(metadata, i)));
    /* The metadata has the checksums, so this notices a rank that sees another file at the path. */
    if (!ranks_concur(job->group, job->device, digest, "files", caller))
        return;
    tn_training_state state =
        tn_metadata_has(metadata, PER_RANK ".kind") ? with_per_rank(job, tn_list_new()) : job->state;
    state.size = sizeof state;
    if (tn_load_training_state_with(&state, path, own_share, job) == TN_OK)
        given->step = state.step;
    ranks_concur(job->group, job->device, 0, "outcomes", caller);
}

tn_status tn_distributed_load_training_state(tn_training_state *state, const char *path, tn_process_group *group) {
    NAME_HANDLE_ERRORS();
    const char *caller = "distributed_load_training_state";
    if (abort_on_error(group) || tn_get_world_size(group) < 1)
        return tn_error_code();
    tn_scope scope = plain_scope();
    struct job job = job_new(path, state, group, caller);
    load(&job, path, state, caller);
    free(job.others);
    tn_scope_end(scope);
    return tn_error_code();
}
