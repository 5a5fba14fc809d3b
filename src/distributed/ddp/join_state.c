/* Members of a join that bring a state dict up to date when it ends. A rank that took no step has none of an
   optimizer's state, so the last rank first sends the entries' names, dtypes and shapes. */
#include "core/caller.h"
#include "distributed/ddp/join.h"
#include "distributed/ddp/replicas.h"

#include <string.h>

enum kind { OPTIMIZER, SCHEDULER, SCALER };

struct follower {
    enum kind kind;
    void *object;
    tn_join_member *member;
    tn_process_group *group; /* the join's, which outlasts this */
    tn_device device;
};

/* The name follows, with its terminator. */
struct entry {
    int64_t dtype; /* TN_DTYPE_AUTO for NULL */
    tn_dims shape;
};

static struct bytes outline(tn_list *state) {
    struct bytes bytes;
    FILE *stream = bytes_open(&bytes);
    for (int64_t i = 0; stream && !tn_error() && i < tn_list_size(state); i++) {
        tn_tensor *tensor = tn_list_get(state, i);
        const char *name = tn_list_name(state, i);
        struct entry entry = tensor ? (struct entry){tn_tensor_dtype(tensor), tn_shape(tensor)} : (struct entry){0};
        fwrite(&entry, sizeof entry, 1, stream);
        fprintf(stream, "%s%c", name ? name : "", '\0');
    }
    bytes_close(stream);
    return bytes;
}

static tn_list *empty_state(struct bytes outline, tn_device device) {
    tn_list *state = tn_list_new();
    for (size_t at = 0; at + sizeof(struct entry) < outline.size && !tn_error();) {
        struct entry entry;
        memcpy(&entry, outline.at + at, sizeof entry);
        const char *name = outline.at + at + sizeof entry;
        tn_list_append_named(state, name, entry.dtype ? tn_empty(entry.shape, (tn_dtype)entry.dtype, device) : NULL);
        at += sizeof entry + strlen(name) + 1;
    }
    return state;
}

/* `own` matters only on `source`. */
static tn_list *broadcast_state(tn_list *own, int source, tn_device device, tn_process_group *group) {
    struct bytes own_outline = outline(own), shared = broadcast_bytes(own_outline, source, device, group);
    tn_list *state = empty_state(shared, device);
    free(own_outline.at);
    free(shared.at);
    for (int64_t i = 0; tn_get_rank(group) == source && !tn_error() && i < tn_list_size(state); i++)
        if (tn_list_get(state, i))
            tn_copy_(tn_list_get(state, i), tn_list_get(own, i));
    broadcast_tensors(state, source, group);
    return state;
}

static tn_list *state_of(const struct follower *follower) {
    switch (follower->kind) {
    case OPTIMIZER:
        return tn_optimizer_state_dict(follower->object);
    case SCHEDULER:
        return tn_scheduler_state_dict(follower->object);
    default:
        return tn_scaler_state_dict(follower->object);
    }
}

static tn_status load(const struct follower *follower, tn_list *state) {
    switch (follower->kind) {
    case OPTIMIZER:
        return tn_optimizer_load_state_dict(follower->object, state);
    case SCHEDULER:
        return tn_scheduler_load_state_dict(follower->object, state);
    default:
        return tn_scaler_load_state_dict(follower->object, state);
    }
}

static void catch_up(int last_rank, void *data) {
    const struct follower *follower = data;
    int rank = tn_get_rank(follower->group);
    bool any_is_behind = false;
    for (int other = 0; other < tn_get_world_size(follower->group); other++)
        any_is_behind |= !tn_join_is_active(follower->member, other);
    if (!any_is_behind)
        return;
    tn_no_grad();
    tn_list *own = rank == last_rank ? state_of(follower) : tn_list_new();
    tn_list *state = broadcast_state(own, last_rank, follower->device, follower->group);
    if (!tn_join_is_active(follower->member, rank))
        load(follower, state);
}

static void follower_destroy(void *data) {
    struct follower *follower = data;
    tn_free(follower->object);
    tn_free(follower->member);
    free(follower);
}

static tn_status add_follower(tn_join *join, enum kind kind, void *object, const char *caller) {
    static const tn_join_hooks hooks = {sizeof hooks, NULL, catch_up};
    struct follower draft = {.kind = kind, .object = object};
    draft.group = join_group(join, &draft.device, caller);
    /* A handle of the wrong kind is refused now, and not after the epoch. */
    tn_free(state_of(&draft));
    struct follower *follower = tn_error() ? NULL : heap_alloc(sizeof *follower);
    if (!follower)
        return tn_error_code();
    *follower = draft;
    follower->object = tn_keep(tn_ref(object));
    tn_join_member *member = tn_join_add(join, &hooks, follower, follower_destroy);
    if (member)
        follower->member = tn_keep(member);
    return tn_error_code();
}

tn_status tn_join_add_optimizer(tn_join *join, tn_optimizer *optimizer) {
    NAME_HANDLE_ERRORS();
    return add_follower(join, OPTIMIZER, optimizer, "join_add_optimizer");
}

tn_status tn_join_add_scheduler(tn_join *join, tn_scheduler *scheduler) {
    NAME_HANDLE_ERRORS();
    return add_follower(join, SCHEDULER, scheduler, "join_add_scheduler");
}

tn_status tn_join_add_scaler(tn_join *join, tn_scaler *scaler) {
    NAME_HANDLE_ERRORS();
    return add_follower(join, SCALER, scaler, "join_add_scaler");
}
