/* The calls that a worker makes, from the request to the answer, the deadline or the loss of the peer. */
#include "rpc/message.h"
#include "rpc/rref.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>

/* Whoever takes a call out of the worker's tree ends it. */
struct call {
    uint64_t id;
    struct call *next; /* of those that a sweep took */
    struct future *future;
    int to;
    double begun, timeout;
    int64_t recording; /* the caller's profiler, or 0 */
    char function[NAME_ROOM];
};

/* ---- Ending ---- */

static void call_free(struct call *call) {
    future_release(call->future);
    free(call);
}

/* With the lock held. The worker counts as active until call_end, so it is never idle between the two. */
static void call_take(struct worker *worker, struct call *call) {
    tdelete(call, &worker->calls, compare_ids);
    worker->pending_calls--;
    worker_enter_locked(worker);
}

static void call_end(struct worker *worker, struct call *call, struct step *ready) {
    pool_post_steps(worker, ready);
    call_free(call);
    worker_leave(worker);
}

void calls_take_answer(struct worker *worker, struct message *message) {
    const struct wire_header *header = &message->reader.header;
    worker_lock(worker);
    struct call **found = tfind(&header->id, &worker->calls, compare_ids);
    struct call *call = found && (*found)->to == header->sender ? *found : NULL;
    if (call)
        call_take(worker, call);
    worker_unlock(worker);

    tn_list *events = header->flags & WIRE_PROFILE ? message_take_annex(message) : NULL;
    if (call && events)
        profile_merge(worker, call->recording, events, monotonic_seconds() - call->begun);
    /* A call does not fail for the sake of its profile. */
    tn_error_clear();
    tn_rpc_values *values = message_take_values(message, call && header->code == TN_OK);
    if (call && header->code != TN_OK)
        call_end(worker, call, future_fail(call->future, (tn_status)header->code, "%s", message->reader.text));
    else if (call)
        call_end(worker, call, future_settle(call->future, values));
}

static struct step *fail_unanswered(const struct worker *worker, const struct call *call, const char *lost) {
    const char *name = peer_name(worker, call->to);
    if (lost)
        return future_fail(call->future, TN_ERROR_PEER, "rpc: \"%s\" failed, as %s is lost: %s", call->function, name,
                           lost);
    if (worker->phase == PHASE_STOPPED)
        return future_fail(call->future, TN_ERROR_STATE, "rpc: %s shut down before %s answered \"%s\"",
                           worker->card.name, name, call->function);
    return future_fail(call->future, TN_ERROR_TIMEOUT, "rpc: %s did not answer \"%s\" within %g s", name,
                       call->function, call->timeout);
}

/* Picks the calls that go to a rank, and those whose deadline has come. */
struct sweep {
    int rank;
    double now, next_expiry;
    struct call *taken;
};

static void sweep_visit(const void *node, VISIT visit, void *data) {
    struct sweep *sweep = data;
    struct call *call = *(struct call *const *)node;
    if (visit != postorder && visit != leaf)
        return;
    if (call->to == sweep->rank || call->begun + call->timeout <= sweep->now) {
        call->next = sweep->taken;
        sweep->taken = call;
    } else {
        sweep->next_expiry = fmin(sweep->next_expiry, call->begun + call->timeout);
    }
}

static void sweep_calls(struct worker *worker, int rank, double now) {
    struct sweep sweep = {rank, now, INFINITY, NULL};
    worker_lock(worker);
    twalk_r(worker->calls, sweep_visit, &sweep);
    for (struct call *call = sweep.taken; call; call = call->next)
        call_take(worker, call);
    worker->next_expiry = sweep.next_expiry;
    const char *lost = rank >= 0 ? worker->peers[rank].lost : NULL;
    worker_unlock(worker);
    for (struct call *call = sweep.taken, *next; call; call = next) {
        next = call->next;
        call_end(worker, call, fail_unanswered(worker, call, lost));
    }
}

void calls_expire(struct worker *worker) {
    sweep_calls(worker, -1, monotonic_seconds());
}

void calls_abandon(struct worker *worker, int rank) {
    sweep_calls(worker, rank, rank < 0 ? INFINITY : -INFINITY);
}

/* ---- Beginning ---- */

static const tn_rpc_call_options defaults = {.size = sizeof defaults};

void tn_rpc_call_options_init(tn_rpc_call_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

double call_timeout(const struct worker *worker, const tn_rpc_call_options *given, const char *caller) {
    tn_rpc_call_options options = defaults;
    if (options_read(&options, sizeof options, given, caller) && !(options.timeout >= 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the timeout cannot be %g", caller, options.timeout);
    return options.timeout > 0 ? options.timeout : worker->options.timeout;
}

static struct call *call_new(struct worker *worker, const struct request *request) {
    int64_t unsent = worker->peers[request->to].unsent_bytes;
    if (!request->function || strlen(request->function) > TN_RPC_MAX_NAME_BYTES) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a function needs a name, of at most %d bytes", request->caller,
                     TN_RPC_MAX_NAME_BYTES);
        return NULL;
    }
    double timeout = call_timeout(worker, request->options, request->caller);
    if (unsent >= worker->options.max_queued_bytes && worker_reaches(worker, request->to))
        tn_error_set(TN_ERROR_STATE, "%s: %" PRId64 " bytes are still to be sent to %s (max_queued_bytes)",
                     request->caller, unsent, peer_name(worker, request->to));
    struct call *call = tn_error() ? NULL : heap_alloc(sizeof *call);
    if (!call)
        return NULL;
    *call = (struct call){.id = worker_new_id(worker),
                          .future = future_new(),
                          .to = request->to,
                          .begun = monotonic_seconds(),
                          .timeout = timeout,
                          .recording = tn_profiler_recording()};
    snprintf(call->function, sizeof call->function, "%s", request->function);
    return call;
}

/* Whether it is now the worker's. If not, there is an error, or the call has failed. */
static bool call_register(struct worker *worker, struct call *call) {
    worker_lock(worker);
    const char *lost = worker->peers[call->to].lost;
    bool open = !lost && worker->phase == PHASE_RUNNING, added = open && tsearch(call, &worker->calls, compare_ids);
    if (added) {
        worker->pending_calls++;
        watcher_expect(worker, call->begun + call->timeout);
    }
    worker_unlock(worker);
    if (!open)
        fail_unanswered(worker, call, lost);
    else if (!added)
        tn_error_set(TN_ERROR_MEMORY, "rpc: out of memory for a call");
    return added;
}

static struct future *call_send(struct worker *worker, struct call *call, const struct request *request) {
    struct wire_header header = header_of(worker, WIRE_REQUEST, call->id);
    header.flags = (request->keep ? WIRE_KEEP : 0) | (call->recording ? WIRE_PROFILE : 0);
    header.tag = tn_get_mode_tag();
    struct parcel *parcel = parcel_pack(worker, call->to, header, call->function, request->keep, request->args);
    struct future *future = parcel ? future_retain(call->future) : NULL;
    if (parcel && call_register(worker, call)) {
        parcel_send(parcel);
        return future;
    }
    if (parcel)
        parcel_discard(parcel);
    call_free(call);
    if (!tn_error())
        return future;
    future_release(future);
    return NULL;
}

struct future *call_begin(struct worker *worker, const struct request *request) {
    if (tn_error() || !worker_enter(worker)) {
        worker_refuse_phase(worker, request->caller);
        return NULL;
    }
    struct call *call = call_new(worker, request);
    struct future *future = call ? call_send(worker, call, request) : NULL;
    worker_leave(worker);
    return future;
}

/* ---- The three kinds of call ---- */

/* Fills in the rank, and names the rest of the scope in the profile. */
static struct worker *address(tn_rpc *rpc, const char *to, struct request *request) {
    struct worker *worker = tn_error() ? NULL : worker_of(rpc, request->caller);
    request->to = worker ? worker_find_peer(worker, to, request->caller) : -1;
    if (request->to < 0)
        return NULL;
    if (request->function && tn_profiler_recording()) {
        char range[3 * NAME_ROOM];
        snprintf(range, sizeof range, "%s %s on %s", request->caller, request->function, to);
        tn_record_function(range);
    }
    return worker;
}

tn_rpc_values *tn_rpc_sync_with(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args,
                                const tn_rpc_call_options *options) {
    struct request request = {.caller = "rpc_sync", .function = function, .args = args, .options = options};
    tn_scope scope = tn_scope_begin();
    struct worker *worker = address(rpc, to, &request);
    return tn_scope_end_with(scope, worker ? tn_future_wait(future_handle(call_begin(worker, &request))) : NULL);
}

tn_future *tn_rpc_async_with(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args,
                             const tn_rpc_call_options *options) {
    struct request request = {.caller = "rpc_async", .function = function, .args = args, .options = options};
    tn_scope scope = tn_scope_begin();
    struct worker *worker = address(rpc, to, &request);
    return tn_scope_end_with(scope, worker ? future_handle(call_begin(worker, &request)) : NULL);
}

tn_rref *tn_rpc_remote_with(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args,
                            const tn_rpc_call_options *options) {
    struct request request = {.caller = "rpc_remote", .function = function, .args = args, .options = options};
    tn_scope scope = tn_scope_begin();
    struct worker *worker = address(rpc, to, &request);
    request.keep = worker ? rref_first(worker, request.to) : NULL;
    if (request.keep)
        rref_of(request.keep, request.caller)->creation = call_begin(worker, &request);
    return tn_scope_end_with(scope, tn_error() ? NULL : request.keep);
}

tn_rpc_values *tn_rpc_sync(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args) {
    return tn_rpc_sync_with(rpc, to, function, args, NULL);
}

tn_future *tn_rpc_async(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args) {
    return tn_rpc_async_with(rpc, to, function, args, NULL);
}

tn_rref *tn_rpc_remote(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args) {
    return tn_rpc_remote_with(rpc, to, function, args, NULL);
}
