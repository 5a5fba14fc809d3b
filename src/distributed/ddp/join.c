/* Join. Each announcement is an all-gather of two numbers from every rank: which member is about to communicate, or
   that the rank has run out; and the member's message. So all ranks know who is left, and come to the same verdict. */
#include "distributed/ddp/join.h"
#include "core/caller.h"
#include "distributed/support.h"

enum { RAN_OUT = -1 };

struct announcement {
    int64_t member, message;
};

struct member {
    struct join *join; /* NULL once that is over */
    int64_t index;
    tn_join_hooks hooks;
    void *data;
    tn_destructor destroy;
    tn_join_member *handle; /* the join's own */
};

struct join {
    tn_process_group *group;
    tn_join_options options;
    int world_size;
    struct member **members;
    int64_t member_count, member_capacity;
    struct announcement *board, *incoming; /* one for each rank: the last in which any had inputs, and the newest */
    bool is_ending, is_over;
};

/* ---- Making and freeing ---- */

static void close_join(struct join *join) {
    join->is_over = true;
    while (join->member_count > 0) {
        struct member *member = join->members[--join->member_count];
        member->join = NULL;
        destroy_data(member->data, member->destroy);
        tn_free(member->handle);
    }
}

static void join_destroy(void *data) {
    struct join *join = data;
    if (tn_error() && !join->is_over)
        tn_process_group_abort(join->group);
    close_join(join);
    tn_free(join->group);
    free(join->members);
    free(join->board);
    free(join->incoming);
    free(join);
}

static const tn_object_type join_type = {sizeof join_type, "a join", join_destroy};
static const tn_object_type member_type = {sizeof member_type, "a member of a join", free};

static const tn_join_options defaults = {.size = sizeof defaults, .divide_by_initial_world_size = true};

void tn_join_options_init(tn_join_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_join *tn_join_begin(tn_process_group *group, const tn_join_options *given) {
    NAME_HANDLE_ERRORS();
    tn_join_options options = defaults;
    options_read(&options, sizeof options, given, "join_begin");
    int world_size = tn_get_world_size(group);
    struct join *join = tn_error() ? NULL : heap_alloc(sizeof *join);
    if (!join)
        return NULL;
    *join = (struct join){.group = tn_keep(tn_ref(group)),
                          .options = options,
                          .world_size = world_size,
                          .board = heap_zeroed((size_t)world_size, sizeof *join->board),
                          .incoming = heap_zeroed((size_t)world_size, sizeof *join->incoming)};
    return tn_object_new(&join_type, join);
}

/* It works while an error is pending. */
static struct join *open_join(tn_join *handle, const char *caller) {
    struct join *join = tn_object_data(handle, &join_type, caller);
    if (!join || !(join->is_ending || join->is_over))
        return join;
    tn_error_set(TN_ERROR_STATE, "%s: the join is %s", caller, join->is_over ? "over" : "ending");
    return NULL;
}

tn_process_group *join_group(tn_join *handle, tn_device *device, const char *caller) {
    const struct join *join = open_join(handle, caller);
    if (!join || tn_error())
        return NULL;
    if (device)
        *device = join->options.device;
    return join->group;
}

static bool make_room(struct join *join) {
    struct member **members =
        heap_reserve(join->members, &join->member_capacity, join->member_count + 1, sizeof *members);
    if (members)
        join->members = members;
    return members != NULL;
}

tn_join_member *tn_join_add(tn_join *handle, const tn_join_hooks *given, void *data, tn_destructor destroy) {
    struct join *join = open_join(handle, "join_add");
    tn_join_hooks hooks = {.size = sizeof hooks};
    options_read(&hooks, sizeof hooks, given, "join_add");
    struct member *member = join && !tn_error() && make_room(join) ? heap_alloc(sizeof *member) : NULL;
    tn_join_member *own = member ? tn_keep(tn_object_new(&member_type, member)) : NULL;
    tn_join_member *result = tn_ref(own);
    if (!member || !result) {
        tn_free(own);
        destroy_data(data, destroy);
        return NULL;
    }
    *member = (struct member){join, join->member_count, hooks, data, destroy, own};
    join->members[join->member_count++] = member;
    return result;
}

/* ---- Announcements ---- */

/* The lowest rank that has inputs, or that has run out; or -1. */
static int first_rank(const struct join *join, const struct announcement *board, bool active) {
    for (int rank = 0; rank < join->world_size; rank++)
        if ((board[rank].member != RAN_OUT) == active)
            return rank;
    return -1;
}

static void judge(const struct join *join, const char *caller) {
    int first = first_rank(join, join->board, true), ran_out = first_rank(join, join->board, false);
    const struct announcement *expected = &join->board[first];
    for (int rank = first; rank < join->world_size; rank++) {
        const struct announcement *other = &join->board[rank];
        if (other->member != RAN_OUT && (other->member != expected->member || other->message != expected->message))
            tn_error_set(TN_ERROR_PEER,
                         "%s: rank %d announced member %lld with message %lld, but rank %d member %lld with %lld",
                         caller, first, (long long)expected->member, (long long)expected->message, rank,
                         (long long)other->member, (long long)other->message);
    }
    if (ran_out >= 0 && join->options.throw_on_early_termination)
        tn_error_set(TN_ERROR_PEER, "%s: rank %d has run out of inputs, while rank %d has more", caller, ran_out,
                     first);
}

/* Whether any rank has inputs; false on failure too. */
static bool exchange(struct join *join, struct announcement own, const char *caller) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *all = tn_empty(TN_DIMS(join->world_size, 2), TN_INT64, join->options.device);
    tn_all_gather(all, tn_from_data(&own, TN_DIMS(2), TN_INT64, join->options.device), join->group);
    tn_read(all, TN_INT64, join->incoming, 2 * (int64_t)join->world_size);
    tn_scope_end(scope);
    if (tn_error() || first_rank(join, join->incoming, true) < 0)
        return false;
    struct announcement *spare = join->board;
    join->board = join->incoming;
    join->incoming = spare;
    judge(join, caller);
    return !tn_error();
}

/* NULL outside a join. */
static const struct member *member_of(tn_join_member *handle, const char *caller) {
    const struct member *member = handle ? tn_object_data(handle, &member_type, caller) : NULL;
    return member && member->join ? member : NULL;
}

tn_status tn_join_notify(tn_join_member *handle, int64_t message) {
    const struct member *member = member_of(handle, "join_notify");
    struct join *join = member ? member->join : NULL;
    if (join && !join->is_ending && !exchange(join, (struct announcement){member->index, message}, "join_notify"))
        close_join(join);
    return tn_error_code();
}

bool tn_join_is_open(tn_join_member *member) {
    return member_of(member, "join_is_open") != NULL;
}

bool tn_join_is_active(tn_join_member *handle, int rank) {
    const struct member *member = member_of(handle, "join_is_active");
    if (!member)
        return true;
    if (rank >= 0 && rank < member->join->world_size)
        return member->join->board[rank].member != RAN_OUT;
    tn_error_set(TN_ERROR_INDEX, "join_is_active: a group of %d has no rank %d", member->join->world_size, rank);
    return false;
}

int tn_join_divisor(tn_join_member *handle) {
    const struct member *member = member_of(handle, "join_divisor");
    int divisor = 0;
    for (int rank = 0; member && rank < member->join->world_size; rank++)
        divisor += member->join->options.divide_by_initial_world_size || member->join->board[rank].member != RAN_OUT;
    return divisor;
}

/* ---- The end. Only this rank knows that a hook has failed, so that aborts the group. ---- */

static void shadow_others(const struct join *join) {
    int first = first_rank(join, join->board, true);
    struct announcement announced = join->board[first];
    tn_scope scope = tn_scope_begin();
    if (announced.member < 0 || announced.member >= join->member_count)
        tn_error_set(TN_ERROR_PEER, "join_end: rank %d announced member %lld, but this rank's join has %lld members",
                     first, (long long)announced.member, (long long)join->member_count);
    else if (join->members[announced.member]->hooks.shadow)
        join->members[announced.member]->hooks.shadow(announced.message, join->members[announced.member]->data);
    tn_scope_end(scope);
    abort_on_error(join->group);
}

static void finish_members(const struct join *join) {
    for (int64_t i = 0; i < join->member_count && !tn_error(); i++) {
        const struct member *member = join->members[i];
        tn_scope scope = tn_scope_begin();
        if (member->hooks.finish)
            member->hooks.finish(first_rank(join, join->board, true), member->data);
        tn_scope_end(scope);
        abort_on_error(join->group);
    }
}

tn_status tn_join_end(tn_join *handle) {
    struct join *join = open_join(handle, "join_end");
    if (!join)
        return tn_error_code();
    tn_scope scope = tn_scope_begin();
    /* A hook may free the caller's handle. */
    (void)tn_ref(handle);
    join->is_ending = true;
    while (exchange(join, (struct announcement){RAN_OUT, 0}, "join_end"))
        shadow_others(join);
    finish_members(join);
    close_join(join);
    tn_scope_end(scope);
    return tn_error_code();
}
