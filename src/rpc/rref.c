/* Remote references, by generational reference counting.

   The first reference to a value is of generation 0, and a copy that is sent is of the next generation after its
   source. Each reference counts the copies made of it. When it goes, it tells the owner its generation and that count,
   in the protocol's only message. The owner's ledger has a balance for each generation, which starts at 1 for the
   first: a release takes 1 from its own, and adds its copies to the next.

   Releases come in any order, so a balance can be negative. But take the lowest generation with a reference whose
   release has not come. Every earlier one has reported all its copies, so that generation's balance is exact, and
   positive. Hence the ledger is all zeros only when no reference is left, and it is then.

   The owner's own references are counted in the same way. So is the call that makes the value, which carries a copy. An
   id that the owner does not know is therefore of a value that is still to be made, and never of one that was freed. */
#include "rpc/rref.h"
#include "rpc/values.h"

#include <search.h>

struct balance {
    uint64_t generation, amount; /* which wraps around below zero */
};

struct owned {
    uint64_t id;
    struct task task;
    struct future *value;
    void *ledger; /* a tree of the balances that are not zero */
};

/* ---- The owner's side ---- */

/* Set while this thread frees a value, which may hold the last reference to the next of a long chain. */
static _Thread_local bool freeing;

static void owned_free(struct owned *owned) {
    bool outer = freeing;
    freeing = true;
    future_release(owned->value);
    freeing = outer;
    tdestroy(owned->ledger, free);
    free(owned);
}

static void free_later(struct task *task) {
    owned_free((struct owned *)((char *)task - offsetof(struct owned, task)));
}

/* A generation's balance, new if need be; or NULL, with an error. ledger_add must follow. */
static struct balance *ledger_open(struct owned *owned, uint64_t generation) {
    struct balance **found = tfind(&generation, &owned->ledger, compare_ids);
    struct balance *balance = found ? *found : heap_alloc(sizeof *balance);
    if (found || !balance)
        return balance;
    *balance = (struct balance){generation, 0};
    if (tsearch(balance, &owned->ledger, compare_ids))
        return balance;
    tn_error_set(TN_ERROR_MEMORY, "rpc: out of memory for a remote reference");
    free(balance);
    return NULL;
}

/* A balance of NULL is left alone. */
static void ledger_add(struct owned *owned, struct balance *balance, uint64_t amount) {
    if (!balance)
        return;
    balance->amount += amount;
    if (balance->amount == 0) {
        tdelete(balance, &owned->ledger, compare_ids);
        free(balance);
    }
}

/* With the lock held. The first mention of an id makes its entry. */
static struct owned *owned_find(struct worker *worker, uint64_t id) {
    struct owned **found = tfind(&id, &worker->owned, compare_ids);
    struct owned *owned = found ? *found : heap_zeroed(1, sizeof *owned);
    if (found || !owned)
        return owned;
    *owned = (struct owned){.id = id, .task.run = free_later, .value = future_new()};
    ledger_add(owned, ledger_open(owned, 0), 1);
    if (!owned->value || !owned->ledger || !tsearch(owned, &worker->owned, compare_ids)) {
        tn_error_set(TN_ERROR_MEMORY, "rpc: out of memory for a remote reference");
        owned_free(owned);
        return NULL;
    }
    worker->owned_values++;
    return owned;
}

/* A release that finds no memory is as one that never came: the value stays. */
void rrefs_take_release(struct worker *worker, const struct wire_header *release) {
    worker_lock(worker);
    struct owned *owned = worker->phase == PHASE_RUNNING ? owned_find(worker, release->id) : NULL;
    struct balance *own = owned ? ledger_open(owned, release->generation) : NULL;
    struct balance *next = own ? ledger_open(owned, release->generation + 1) : NULL;
    ledger_add(owned, own, next ? UINT64_MAX : 0);
    ledger_add(owned, next, release->copies);
    bool unused = owned && !owned->ledger, later = thread_receives || freeing;
    if (unused) {
        tdelete(owned, &worker->owned, compare_ids);
        worker->owned_values--;
    }
    if (unused && later)
        pool_post(worker, &owned->task, true);
    worker_unlock(worker);
    if (unused && !later)
        owned_free(owned);
}

static bool is_owner(const struct rref *rref) {
    return rref->at.owner == (uint32_t)rref->worker->options.rank;
}

/* Gives a reference to the value's future; or NULL, with an error. */
static struct future *local_future(const struct rref *rref, const char *caller) {
    struct worker *worker = rref->worker;
    if (!is_owner(rref)) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the value is on %s, and this is %s", caller,
                     peer_name(worker, (int)rref->at.owner), worker->card.name);
        return NULL;
    }
    worker_lock(worker);
    bool running = worker->phase == PHASE_RUNNING;
    const struct owned *owned = running ? owned_find(worker, rref->at.id) : NULL;
    struct future *future = owned ? future_retain(owned->value) : NULL;
    worker_unlock(worker);
    if (!running)
        worker_refuse_phase(worker, caller);
    return future;
}

void rref_fulfil(const struct rref *rref, tn_rpc_values *values) {
    struct future *future = local_future(rref, "rpc_remote");
    struct step *ready = future ? future_settle(future, values) : NULL;
    if (thread_receives)
        pool_post_steps(rref->worker, ready);
    else
        steps_run(ready);
    future_release(future);
}

static void abandon_value(void *data) {
    struct owned *owned = data;
    steps_run(future_fail(owned->value, TN_ERROR_STATE, "rpc: the owner shut down before the value was made"));
    owned_free(owned);
}

void rrefs_destroy(struct worker *worker) {
    worker_lock(worker);
    void *all = worker->owned;
    worker->owned = NULL;
    worker->owned_values = 0;
    worker_unlock(worker);
    tdestroy(all, abandon_value);
}

/* ---- References ---- */

static void let_go(struct worker *worker, struct wire_rref at, uint64_t copies) {
    struct wire_header release = header_of(worker, WIRE_RELEASE, at.id);
    release.generation = at.generation;
    release.copies = copies;
    if (at.owner == release.sender)
        rrefs_take_release(worker, &release);
    else
        signal_send(worker, (int)at.owner, &release);
}

static void rref_destroy(void *data) {
    struct rref *rref = data;
    rref->worker->held_references -= !is_owner(rref);
    let_go(rref->worker, rref->at, rref->copies);
    future_release(rref->creation);
    worker_release(rref->worker);
    free(rref);
}

const tn_object_type rref_type = {sizeof rref_type, "a remote reference", rref_destroy};

struct rref *rref_of(tn_rref *rref, const char *caller) {
    return tn_object_data(rref, &rref_type, caller);
}

tn_rref *rref_adopt(struct worker *worker, struct wire_rref at) {
    struct rref *rref = heap_alloc(sizeof *rref);
    if (!rref) {
        let_go(worker, at, 0);
        return NULL;
    }
    *rref = (struct rref){.worker = worker_retain(worker), .at = at};
    worker->held_references += !is_owner(rref);
    return tn_object_new(&rref_type, rref);
}

tn_rref *rref_first(struct worker *worker, int owner) {
    return rref_adopt(worker, (struct wire_rref){(uint32_t)owner, worker_new_id(worker), 0});
}

struct wire_rref rref_copy(const struct rref *rref) {
    return (struct wire_rref){rref->at.owner, rref->at.id, rref->at.generation + 1};
}

tn_rref *tn_rref_new(tn_rpc *rpc, tn_rpc_values *value) {
    const char *caller = "rref_new";
    struct worker *worker = tn_error() || !values_of(value, caller) ? NULL : worker_of(rpc, caller);
    if (worker && worker->phase != PHASE_RUNNING)
        worker_refuse_phase(worker, caller);
    tn_rref *rref = worker && !tn_error() ? rref_first(worker, worker->options.rank) : NULL;
    if (rref)
        rref_fulfil(rref_of(rref, caller), value);
    if (!tn_error())
        return rref;
    tn_free(rref);
    return NULL;
}

tn_rpc *tn_rref_rpc(tn_rref *handle) {
    const struct rref *rref = rref_of(handle, "rref_rpc");
    return rref ? worker_handle(rref->worker) : NULL;
}

const char *tn_rref_owner(tn_rref *handle) {
    const struct rref *rref = rref_of(handle, "rref_owner");
    return rref ? peer_name(rref->worker, (int)rref->at.owner) : NULL;
}

bool tn_rref_is_owner(tn_rref *handle) {
    const struct rref *rref = rref_of(handle, "rref_is_owner");
    return rref && is_owner(rref);
}

int64_t tn_rref_id(tn_rref *handle) {
    const struct rref *rref = rref_of(handle, "rref_id");
    return rref ? (int64_t)rref->at.id : -1;
}

/* ---- Asking for the value ---- */

static tn_future *call_owner(tn_rref *handle, const char *function, const tn_rpc_call_options *options,
                             const char *caller) {
    const struct rref *rref = rref_of(handle, caller);
    tn_rpc_values *args = TN_RPC_VALUES(handle);
    struct request request = {caller, function, (int)rref->at.owner, args, NULL, options};
    struct future *future = call_begin(rref->worker, &request);
    tn_free(args);
    return future_handle(future);
}

/* The future of the value on its owner, and elsewhere of a call to `function`. */
static tn_future *ask(tn_rref *handle, const char *function, const tn_rpc_call_options *options, const char *caller) {
    const struct rref *rref = tn_error() ? NULL : rref_of(handle, caller);
    /* The owner may need no call, but refuses the options that one would. */
    if (rref)
        call_timeout(rref->worker, options, caller);
    if (!rref || tn_error())
        return NULL;
    if (rref->creation && future_failure(rref->creation))
        return future_handle(future_retain(rref->creation));
    if (!function || is_owner(rref))
        return future_handle(local_future(rref, caller));
    return call_owner(handle, function, options, caller);
}

static tn_rpc_values *await_value(tn_rref *handle, const char *function, const char *caller) {
    tn_future *future = ask(handle, function, NULL, caller);
    if (!future)
        return NULL;
    const struct rref *rref = rref_of(handle, caller);
    tn_rpc_values *value = tn_future_wait_for(future, is_owner(rref) ? rref->worker->options.timeout : INFINITY);
    tn_free(future);
    return value;
}

tn_rpc_values *tn_rref_local_value(tn_rref *rref) {
    return await_value(rref, NULL, "rref_local_value");
}

tn_rpc_values *tn_rref_to_here(tn_rref *rref) {
    return await_value(rref, RREF_FUNCTIONS "fetch", "rref_to_here");
}

static tn_rpc_values *no_values(tn_future *done, void *unused) {
    (void)unused;
    tn_future_wait(done);
    return NULL;
}

static tn_rpc_values *local_value(tn_future *made, void *rref) {
    tn_future_wait(made);
    return tn_rref_local_value(rref);
}

/* Frees the future. The callback gets a handle to the reference, which may be NULL. */
static tn_future *follow(tn_future *future, tn_future_callback callback, tn_rref *rref) {
    tn_future *follower = tn_future_then(future, callback, tn_keep(tn_ref(rref)), free_handle);
    tn_free(future);
    return follower;
}

/* Only calls have deadlines, so an owner that has to wait calls itself. */
static tn_future *when_made(tn_rref *rref, const tn_rpc_call_options *options, const char *caller) {
    tn_future *future = ask(rref, RREF_FUNCTIONS "ready", options, caller);
    if (!future || !tn_rref_is_owner(rref))
        return future;
    if (tn_future_done(future))
        return follow(future, no_values, NULL);
    tn_free(future);
    return call_owner(rref, RREF_FUNCTIONS "ready", options, caller);
}

tn_future *tn_rref_to_here_async(tn_rref *rref, const tn_rpc_call_options *options) {
    const char *caller = "rref_to_here_async";
    const struct rref *found = tn_error() ? NULL : rref_of(rref, caller);
    if (found && is_owner(found))
        return follow(when_made(rref, options, caller), local_value, rref);
    return ask(rref, RREF_FUNCTIONS "fetch", options, caller);
}

tn_future *tn_rref_ready(tn_rref *rref, const tn_rpc_call_options *options) {
    return when_made(rref, options, "rref_ready");
}

static tn_future *serve_fetch(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc;
    (void)unused;
    return ask(tn_rpc_get_rref(args, 0), NULL, NULL, "rref_to_here");
}

static tn_future *serve_ready(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    return follow(serve_fetch(rpc, args, unused), no_values, NULL);
}

void rrefs_install(tn_rpc *rpc) {
    rpc_register_builtin(rpc, RREF_FUNCTIONS "fetch", NULL, serve_fetch, NULL, NULL);
    rpc_register_builtin(rpc, RREF_FUNCTIONS "ready", NULL, serve_ready, NULL, NULL);
}
