/* Process groups: meeting, opening their back ends, aborting and closing. */
#include "distributed/group/group.h"
#include "core/caller.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT = 600, KEY_SIZE = 64 };
/* Three years, which every clock's arithmetic can still take. */
static const double LONGEST_TIMEOUT = 1e8;

/* ---- Aborting and closing ---- */

static void abort_engines(struct group *group, const tn_saved_error *cause) {
    pthread_mutex_lock(&group->lock);
    bool first = !group->failure.code;
    if (first)
        group->failure = *cause;
    pthread_mutex_unlock(&group->lock);
    if (!first)
        return;
    tn_saved_error outer;
    tn_error_take(&outer);
    tn_scope scope = tn_scope_begin();
    for (const struct engine *engine = group->engines; engine < group->engines + MAX_ENGINES; engine++) {
        if (engine->state && engine->backend->abort)
            engine->backend->abort(engine->state);
        tn_error_clear();
    }
    tn_scope_end(scope);
    tn_error_restore(&outer);
}

tn_status group_abort_on_error(struct group *group) {
    if (tn_error()) {
        tn_saved_error cause = {.code = tn_error_code()};
        snprintf(cause.message, sizeof cause.message, "%s", tn_error());
        abort_engines(group, &cause);
    }
    return tn_error_code();
}

bool group_is_usable(struct group *group, const char *caller) {
    pthread_mutex_lock(&group->lock);
    tn_status code = group->failure.code;
    pthread_mutex_unlock(&group->lock);
    if (code)
        tn_error_set(code == TN_ERROR_PEER || code == TN_ERROR_TIMEOUT ? code : TN_ERROR_STATE,
                     "%s: the group was aborted: %s", caller, group->failure.message);
    return !code;
}

static void group_destroy(void *data) {
    struct group *group = data;
    /* A forked child has none of the threads that closing would wait for. */
    if (group->process != getpid())
        return;
    group_abort_on_error(group);
    tn_saved_error outer;
    tn_error_take(&outer);
    orphans_collect(group, true);
    tn_scope scope = tn_scope_begin();
    for (const struct engine *engine = group->engines; engine < group->engines + MAX_ENGINES; engine++) {
        if (engine->state && engine->backend->close)
            engine->backend->close(engine->state);
        tn_error_clear();
    }
    tn_scope_end(scope);
    tn_error_restore(&outer);
    tn_free(group->store);
    pthread_mutex_destroy(&group->lock);
    free(group);
}

static const tn_object_type group_type = {sizeof(tn_object_type), "a process group", group_destroy};

struct group *group_get(tn_process_group *handle, const char *caller) {
    struct group *group = tn_object_data(handle, &group_type, caller);
    if (!group || group->process == getpid())
        return group;
    tn_error_set(TN_ERROR_STATE, "%s: the group belongs to the process that forked this one", caller);
    return NULL;
}

tn_status tn_process_group_abort(tn_process_group *handle) {
    struct group *group = group_get(handle, "process_group_abort");
    if (!group)
        return tn_error_code();
    abort_engines(group, &(tn_saved_error){TN_ERROR_STATE, "tn_process_group_abort was called"});
    return TN_OK;
}

int tn_get_rank(tn_process_group *handle) {
    const struct group *group = tn_object_data(handle, &group_type, "get_rank");
    return group ? group->rank : -1;
}

int tn_get_world_size(tn_process_group *handle) {
    const struct group *group = tn_object_data(handle, &group_type, "get_world_size");
    return group ? group->world_size : -1;
}

/* ---- Meeting ----

   Each rank posts what it means to make, and rank 0 tells them all whether they agree. Rank 0 is the last to leave,
   since it may be the store's server. */

struct meeting {
    const char *caller;
    tn_store *store;
    int rank, size;
    double timeout;
};

struct key {
    char text[KEY_SIZE];
};

static struct key key_of(const char *name, int64_t number) {
    struct key key;
    snprintf(key.text, sizeof key.text, "%s/%" PRId64, name, number);
    return key;
}

/* Every rank counts its meetings in a store, so that each meeting has keys of its own. */
static struct meeting meeting_begin(const char *caller, tn_store *store, int rank, int size, double timeout) {
    int64_t number = 0;
    tn_store_add(store, key_of("process_groups/made_by", rank).text, 1, &number);
    return (struct meeting){caller, tn_prefix_store(key_of("process_groups", number).text, store), rank, size, timeout};
}

static void post(const struct meeting *meeting, const char *name, const char *text) {
    tn_store_set(meeting->store, key_of(name, meeting->rank).text, text, strlen(text) + 1);
}

/* The text lasts until the scope ends. */
static const char *hear(const struct meeting *meeting, const char *name, int rank, double deadline) {
    if (tn_error())
        return "";
    struct key key = key_of(name, rank);
    tn_status status =
        tn_store_wait(meeting->store, (const char *[]){key.text}, 1, fmax(deadline - monotonic_seconds(), 0.01));
    if (status == TN_ERROR_TIMEOUT) {
        tn_error_clear();
        tn_error_set(status, "%s: rank %d was not heard from within %g s", meeting->caller, rank, meeting->timeout);
    }
    tn_tensor *value = tn_store_get(meeting->store, key.text);
    const char *text = value ? tn_data_ptr(value) : NULL;
    if (text && memchr(text, 0, (size_t)tn_numel(value)))
        return text;
    tn_error_set(TN_ERROR_PEER, "%s: the store holds no text under \"%s\"", meeting->caller, key.text);
    return "";
}

static void meeting_end(const struct meeting *meeting) {
    double deadline = monotonic_seconds() + meeting->timeout;
    post(meeting, "left", "");
    for (int rank = 1; meeting->rank == 0 && rank < meeting->size && !tn_error(); rank++)
        hear(meeting, "left", rank, deadline);
}

static bool meeting_agrees(const struct meeting *meeting, const char *plan) {
    double deadline = monotonic_seconds() + meeting->timeout;
    char objection[TN_ERROR_MESSAGE_SIZE] = "";
    post(meeting, "plan", plan);
    for (int rank = 1; meeting->rank == 0 && rank < meeting->size && !*objection && !tn_error(); rank++) {
        const char *theirs = hear(meeting, "plan", rank, deadline);
        if (strcmp(theirs, plan) != 0)
            snprintf(objection, sizeof objection, "rank 0 has %.400s, but rank %d has %.400s", plan, rank, theirs);
    }
    if (meeting->rank == 0)
        post(meeting, "objection", objection);
    const char *verdict = hear(meeting, "objection", 0, deadline);
    if (*verdict) {
        meeting_end(meeting);
        tn_error_clear();
        tn_error_set(TN_ERROR_PEER, "%s: the ranks disagree: %s", meeting->caller, verdict);
    }
    return !tn_error();
}

/* ---- Making groups ---- */

static tn_process_group *group_open(const struct meeting *meeting, const struct engine *like, int rank, int size) {
    struct group *group = heap_alloc(sizeof *group);
    if (!group)
        return NULL;
    *group = (struct group){
        .rank = rank,
        .world_size = size,
        .timeout = meeting->timeout,
        .store = tn_keep(tn_ref(meeting->store)),
        .process = getpid(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    for (int i = 0; i < MAX_ENGINES && like[i].backend && !tn_error(); i++) {
        const tn_collective_backend *backend = like[i].backend;
        tn_scope scope = tn_scope_begin();
        tn_no_grad();
        tn_store *keys = tn_prefix_store(key_of("backend", i).text, meeting->store);
        tn_group_setup setup = {sizeof setup, keys, group->timeout, rank, size};
        group->engines[i] = (struct engine){backend, like[i].data, keys ? backend->open(&setup, like[i].data) : NULL};
        if (!group->engines[i].state)
            tn_error_set(TN_ERROR_STATE, "%s: the back end \"%s\" did not open", meeting->caller, backend->name);
        tn_scope_end(scope);
    }
    return tn_object_new(&group_type, group);
}

static const tn_process_group_options defaults = {
    .size = sizeof defaults, .timeout = DEFAULT_TIMEOUT, .rank = -1, .world_size = -1};

void tn_process_group_options_init(tn_process_group_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static bool options_check(const tn_process_group_options *options, const char *caller) {
    if (!(options->timeout > 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the timeout must be positive, but is %g", caller, options->timeout);
    else if (options->store && options->init_method)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: give a store or an init_method, but not both", caller);
    else if (options->store && (options->rank < 0 || options->rank >= options->world_size))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a store needs a rank within the world size, but they are %d and %d",
                     caller, options->rank, options->world_size);
    return !tn_error();
}

tn_process_group *tn_init_process_group(const tn_process_group_options *given) {
    NAME_HANDLE_ERRORS();
    const char *caller = "init_process_group";
    tn_process_group_options options = defaults;
    if (!options_read(&options, sizeof options, given, caller) || !options_check(&options, caller))
        return NULL;
    struct engine engines[MAX_ENGINES] = {{.backend = &gloo_backend}, {.backend = &nccl_backend}};
    if (options.backend) {
        engines[0].backend = backend_find(options.backend, &engines[0].data, caller);
        engines[1].backend = NULL;
    }
    if (tn_error())
        return NULL;

    tn_scope scope = tn_scope_begin();
    double timeout = fmin(options.timeout, LONGEST_TIMEOUT);
    tn_store *store =
        options.store ? options.store : tn_rendezvous(options.init_method, &options.rank, &options.world_size, timeout);
    struct meeting meeting = meeting_begin(caller, store, options.rank, options.world_size, timeout);
    char plan[TN_ERROR_MESSAGE_SIZE];
    snprintf(plan, sizeof plan, "%d ranks on %s", options.world_size,
             options.backend ? options.backend : "the default back ends");
    tn_process_group *group = NULL;
    if (meeting_agrees(&meeting, plan))
        group = group_open(&meeting, engines, options.rank, options.world_size);
    meeting_end(&meeting);
    return tn_scope_end_with(scope, tn_error() ? NULL : group);
}

/* Checks a subgroup's ranks, and gives them as text from the heap. */
static char *describe_members(const struct group *parent, const int *ranks, int count, const char *caller) {
    if (!ranks || count < 1 || count > parent->world_size) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: expected from 1 to %d ranks, but got %d", caller, parent->world_size,
                     ranks ? count : 0);
        return NULL;
    }
    size_t room = sizeof "the ranks" + (size_t)count * sizeof " -2147483648";
    char *text = heap_alloc(room);
    bool *listed = heap_zeroed((size_t)parent->world_size, sizeof *listed);
    size_t length = text ? (size_t)snprintf(text, room, "the ranks") : 0;
    for (int i = 0; text && listed && i < count && !tn_error(); i++) {
        if (ranks[i] < 0 || ranks[i] >= parent->world_size)
            tn_error_set(TN_ERROR_INDEX, "%s: a group of %d has no rank %d", caller, parent->world_size, ranks[i]);
        else if (listed[ranks[i]])
            tn_error_set(TN_ERROR_ARGUMENT, "%s: rank %d is listed twice", caller, ranks[i]);
        else
            listed[ranks[i]] = true;
        length += (size_t)snprintf(text + length, room - length, " %d", ranks[i]);
    }
    free(listed);
    return text;
}

tn_process_group *tn_new_group(tn_process_group *handle, const int *ranks, int count) {
    const char *caller = "new_group";
    struct group *parent = group_get(handle, caller);
    if (!parent || !group_is_usable(parent, caller))
        return NULL;
    tn_scope scope = tn_scope_begin();
    char *members = describe_members(parent, ranks, count, caller);
    /* A rank with an error attends too, so that the others need not wait to learn of it. */
    tn_saved_error own;
    tn_error_take(&own);
    struct meeting meeting = meeting_begin(caller, parent->store, parent->rank, parent->world_size, parent->timeout);
    tn_process_group *group = NULL;
    if (meeting_agrees(&meeting, own.code || !members ? "an error" : members) && !own.code)
        for (int i = 0; i < count; i++)
            if (ranks[i] == parent->rank)
                group = group_open(&meeting, parent->engines, i, count);
    meeting_end(&meeting);
    free(members);
    tn_error_restore(&own);
    return tn_scope_end_with(scope, group_abort_on_error(parent) == TN_OK ? group : NULL);
}
