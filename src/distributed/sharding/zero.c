/* ZeRO, as a partition of an ordinary optimizer. Parameters are dealt out whole, so it suits any rule of update. */
#include "distributed/sharding/zero.h"
#include "core/caller.h"
#include "distributed/sharding/fsdp.h"

#include <math.h>

/* A tensor under the first size travels with others, in buckets of about the second. */
enum { SMALL_BYTES = 1 << 20, BUCKET_BYTES = 16 << 20 };

/* ---- Owners ---- */

struct candidate {
    int64_t index, elements;
    bool frozen;
};

static int largest_first(const void *a, const void *b) {
    const struct candidate *first = a, *second = b;
    if (first->elements != second->elements)
        return first->elements > second->elements ? -1 : 1;
    return first->index < second->index ? -1 : first->index > second->index;
}

static int least_loaded(const int64_t *loads, int world_size) {
    int least = 0;
    for (int rank = 1; rank < world_size; rank++)
        least = loads[rank] < loads[least] ? rank : least;
    return least;
}

/* Gives each of a group's parameters, from the largest down, to the rank that has least so far. */
static void deal_group(struct zero *zero, tn_list *parameters) {
    int64_t count = tn_list_size(parameters);
    if (count <= 0)
        return;
    int *owners = heap_reserve(zero->owners, &zero->owner_capacity, zero->owner_count + count, sizeof *owners);
    if (owners)
        zero->owners = owners;
    struct candidate *candidates = owners ? heap_zeroed((size_t)count, sizeof *candidates) : NULL;
    if (!candidates)
        return;
    for (int64_t i = 0; i < count; i++) {
        tn_tensor *parameter = tn_list_get(parameters, i);
        candidates[i] = (struct candidate){zero->owner_count + i, tn_numel(parameter), !tn_requires_grad(parameter)};
        if (find_shard(parameter))
            tn_error_set(TN_ERROR_ARGUMENT, "zero_shard_optimizer: FSDP has sharded these parameters already");
    }
    qsort(candidates, (size_t)count, sizeof *candidates, largest_first);
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        int64_t *loads = zero->loads + (candidates[i].frozen ? zero->world_size : 0);
        int owner = least_loaded(loads, zero->world_size);
        owners[candidates[i].index] = owner;
        loads[owner] += candidates[i].elements;
    }
    zero->owner_count += tn_error() ? 0 : count;
    free(candidates);
}

/* Returns whether every parameter has an owner. */
static bool deal_new_groups(struct zero *zero, tn_optimizer *optimizer) {
    while (!tn_error() && zero->group_count < tn_optimizer_group_count(optimizer)) {
        tn_scope scope = tn_scope_begin();
        deal_group(zero, tn_optimizer_group_parameters(optimizer, zero->group_count));
        zero->group_count += !tn_error();
        tn_scope_end(scope);
    }
    return !tn_error();
}

static bool owns(tn_optimizer *optimizer, int64_t index, void *data) {
    struct zero *zero = data;
    return deal_new_groups(zero, optimizer) && zero->owners[index] == zero->rank;
}

/* ---- Broadcasting many tensors ---- */

static void broadcast_bucket(const struct zero *zero, tn_list *bucket, int64_t elements, int source) {
    if (tn_list_size(bucket) <= 0)
        return;
    tn_scope scope = tn_scope_begin();
    tn_tensor *flat = tn_new_empty(tn_list_get(bucket, 0), TN_DIMS(elements));
    tn_list *places = tn_list_new();
    for (int64_t i = 0, start = 0; i < tn_list_size(bucket) && !tn_error(); i++) {
        tn_tensor *tensor = tn_list_get(bucket, i);
        tn_list_append(places, tn_view_as(tn_narrow(flat, 0, start, tn_numel(tensor)), tensor));
        start += tn_numel(tensor);
    }
    for (int64_t i = 0; zero->rank == source && i < tn_list_size(places); i++)
        tn_copy_(tn_list_get(places, i), tn_list_get(bucket, i));
    tn_broadcast(flat, source, zero->group);
    for (int64_t i = 0; zero->rank != source && i < tn_list_size(places); i++)
        tn_copy_(tn_list_get(bucket, i), tn_list_get(places, i));
    tn_scope_end(scope);
}

static void broadcast_each(const struct zero *zero, tn_list *tensors, int source) {
    tn_list *bucket = tn_list_new();
    int64_t elements = 0;
    for (int64_t i = 0; i < tn_list_size(tensors) && !tn_error(); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        int64_t element_bytes = (int64_t)tn_dtype_size(tn_tensor_dtype(tensor));
        if (tn_numel(tensor) * element_bytes >= SMALL_BYTES) {
            tn_broadcast(tensor, source, zero->group);
            continue;
        }
        if (tn_list_size(bucket) > 0 &&
            (elements * element_bytes >= BUCKET_BYTES || !same_kind(tensor, tn_list_get(bucket, 0)))) {
            broadcast_bucket(zero, bucket, elements, source);
            bucket = tn_list_new();
            elements = 0;
        }
        tn_list_append(bucket, tensor);
        elements += tn_numel(tensor);
    }
    broadcast_bucket(zero, bucket, elements, source);
}

/* ---- Steps under Join. A rank that has run out has missed the scheduler, the scaler and any clipping, so a rank that
   has not tells it all that a step depends on. ---- */

/* Gives every rank the `count` numbers of `source`. */
static void broadcast_numbers(const struct zero *zero, tn_optimizer *optimizer, double *numbers, int64_t count,
                              int source) {
    tn_tensor *message = tn_from_data(numbers, TN_DIMS(count), TN_FLOAT64, zero_device(optimizer));
    tn_broadcast(message, source, zero->group);
    tn_read(message, TN_FLOAT64, numbers, count);
}

static void follow_options(const struct zero *zero, tn_optimizer *optimizer, int source) {
    int64_t per_group = tn_list_size(zero->options), count = per_group * tn_optimizer_group_count(optimizer);
    double *values = tn_error() ? NULL : heap_zeroed((size_t)count, sizeof *values);
    if (!values)
        return;
    for (int64_t i = 0; i < count; i++)
        values[i] = tn_optimizer_get_option(optimizer, i / per_group, tn_list_name(zero->options, i % per_group));
    broadcast_numbers(zero, optimizer, values, count, source);
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        const char *name = tn_list_name(zero->options, i % per_group);
        double own = tn_optimizer_get_option(optimizer, i / per_group, name);
        if (own != values[i] && !(isnan(own) && isnan(values[i])))
            tn_optimizer_set_option(optimizer, i / per_group, name, values[i]);
    }
    free(values);
}

/* Only the owners that have run out need the values. Returns whether the step is skipped. */
static bool follow_gradients(const struct zero *zero, tn_optimizer *optimizer, bool skipped, int source) {
    int64_t count = zero->owner_count;
    double *flags = heap_zeroed((size_t)count + 1, sizeof *flags);
    if (!flags)
        return true;
    tn_list *parameters = tn_optimizer_parameters(optimizer), *grads = tn_list_new();
    for (int64_t i = 0; i < count && !tn_error(); i++)
        flags[i] = tn_grad(tn_list_get(parameters, i)) != NULL;
    flags[count] = skipped;
    broadcast_numbers(zero, optimizer, flags, count + 1, source);
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        tn_tensor *parameter = tn_list_get(parameters, i);
        bool needed = flags[i] != 0 && !tn_join_is_active(zero->member, zero->owners[i]);
        if (zero->shadowing)
            tn_set_grad(parameter, flags[i] != 0 ? tn_empty_like(parameter) : NULL);
        if (needed)
            tn_list_append(grads, tn_grad(parameter));
    }
    skipped = flags[count] != 0;
    free(flags);
    broadcast_each(zero, grads, source);
    return skipped;
}

/* The lowest rank that still has inputs; or -1 if all do. */
static int leader(const struct zero *zero) {
    int lowest = -1, active = 0;
    for (int rank = zero->world_size - 1; rank >= 0; rank--) {
        if (tn_join_is_active(zero->member, rank)) {
            lowest = rank;
            active++;
        }
    }
    return active == zero->world_size ? -1 : lowest;
}

static void before_step(tn_optimizer *optimizer, tn_tensor *skip, void *data) {
    struct zero *zero = data;
    if (zero->shadowing || !deal_new_groups(zero, optimizer) || !tn_join_is_open(zero->member))
        return;
    if (tn_join_notify(zero->member, 0) != TN_OK || leader(zero) < 0)
        return;
    follow_options(zero, optimizer, leader(zero));
    follow_gradients(zero, optimizer, skip && tn_is_nonzero(skip), leader(zero));
}

static void shadow_step(int64_t message, void *optimizer) {
    (void)message;
    struct zero *zero = zero_of(optimizer);
    if (!zero || !deal_new_groups(zero, optimizer))
        return;
    tn_no_grad();
    zero->shadowing = true;
    follow_options(zero, optimizer, leader(zero));
    tn_optimizer_step_unless(optimizer, tn_bool(follow_gradients(zero, optimizer, false, leader(zero))));
    tn_optimizer_zero_grad(optimizer);
    zero->shadowing = false;
}

static void finish_join(int last_rank, void *optimizer) {
    const struct zero *zero = zero_of(optimizer);
    if (zero)
        follow_options(zero, optimizer, last_rank);
}

tn_status tn_join_add_zero(tn_join *join, tn_optimizer *optimizer) {
    NAME_HANDLE_ERRORS();
    static const tn_join_hooks hooks = {sizeof hooks, shadow_step, finish_join};
    struct zero *zero = zero_require(optimizer, "join_add_zero");
    if (!zero)
        return tn_error_code();
    if (tn_join_is_open(zero->member))
        return tn_error_set(TN_ERROR_STATE, "join_add_zero: the optimizer is in a join already");
    tn_free(zero->member);
    zero->member = tn_keep(tn_join_add(join, &hooks, tn_keep(tn_ref(optimizer)), free_handle));
    return tn_error_code();
}

/* ---- The partition ---- */

static void after_step(tn_optimizer *optimizer, void *data) {
    struct zero *zero = data;
    /* A step that the join has stopped, here or at another member's announcement, has stopped on every rank. */
    if (tn_error_code() == TN_ERROR_PEER && zero->member && !tn_join_is_open(zero->member))
        return;
    tn_list *parameters = deal_new_groups(zero, optimizer) ? tn_optimizer_parameters(optimizer) : NULL;
    for (int owner = 0; owner < zero->world_size && zero->world_size > 1 && !tn_error(); owner++) {
        tn_scope scope = tn_scope_begin();
        tn_list *owned = tn_list_new();
        for (int64_t i = 0; i < zero->owner_count; i++) {
            tn_tensor *parameter = zero->owners[i] == owner ? tn_list_get(parameters, i) : NULL;
            if (parameter && (tn_requires_grad(parameter) || tn_grad(parameter)))
                tn_list_append(owned, parameter);
        }
        broadcast_each(zero, owned, owner);
        tn_scope_end(scope);
    }
    abort_on_error(zero->group);
}

static const tn_optimizer_partition partition = {sizeof partition, owns, before_step, after_step};

static void zero_destroy(void *data) {
    struct zero *zero = data;
    tn_free(zero->member);
    tn_free(zero->options);
    tn_free(zero->group);
    free(zero->owners);
    free(zero->loads);
    free(zero);
}

struct zero *zero_of(tn_optimizer *optimizer) {
    return tn_optimizer_partition_data(optimizer, &partition);
}

struct zero *zero_require(tn_optimizer *optimizer, const char *caller) {
    struct zero *zero = zero_of(optimizer);
    if (!zero)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: tn_zero_shard_optimizer has not been called on this optimizer", caller);
    return zero;
}

tn_device zero_device(tn_optimizer *optimizer) {
    tn_scope scope = tn_scope_begin();
    tn_device device = tn_tensor_device(tn_list_get(tn_optimizer_group_parameters(optimizer, 0), 0));
    tn_scope_end(scope);
    return device;
}

static uint64_t digest_of(const struct zero *zero, tn_optimizer *optimizer) {
    tn_list *parameters = tn_optimizer_parameters(optimizer);
    uint64_t digest = 0;
    for (int64_t i = 0; i < zero->owner_count && !tn_error(); i++)
        digest = digest_number(digest_shape_and_dtype(digest, tn_list_get(parameters, i)), zero->owners[i]);
    for (int64_t i = 0; i < tn_list_size(zero->options); i++)
        digest = digest_text(digest, tn_list_name(zero->options, i));
    return digest;
}

tn_status tn_zero_shard_optimizer(tn_optimizer *optimizer, tn_process_group *group) {
    NAME_HANDLE_ERRORS();
    int world_size = tn_get_world_size(group);
    struct zero *zero = tn_error() ? NULL : heap_zeroed(1, sizeof *zero);
    if (!zero) {
        abort_on_error(group);
        return tn_error_code();
    }
    tn_scope scope = tn_scope_begin();
    zero->group = tn_keep(tn_ref(group));
    zero->rank = tn_get_rank(group);
    zero->world_size = world_size;
    zero->loads = heap_zeroed(2 * (size_t)world_size, sizeof *zero->loads);
    tn_device device = zero_device(optimizer);
    tn_list *options = tn_list_select_prefix(tn_optimizer_state_dict(optimizer), "param_groups.0.");
    tn_list_remove(options, tn_list_index(options, "parameter_count"));
    zero->options = tn_keep(options);
    deal_new_groups(zero, optimizer);
    ranks_concur(group, device, digest_of(zero, optimizer), "optimizers or parameters", "zero_shard_optimizer");
    tn_optimizer_set_partition(optimizer, &partition, zero, zero_destroy);
    tn_scope_end(scope);
    return tn_error_code();
}

int tn_zero_owner(tn_optimizer *optimizer, int64_t index) {
    NAME_HANDLE_ERRORS();
    struct zero *zero = zero_require(optimizer, "zero_owner");
    if (!zero || !deal_new_groups(zero, optimizer))
        return -1;
    if (index >= 0 && index < zero->owner_count)
        return zero->owners[index];
    tn_error_set(TN_ERROR_INDEX, "zero_owner: index %lld is out of range for %lld parameters", (long long)index,
                 (long long)zero->owner_count);
    return -1;
}
