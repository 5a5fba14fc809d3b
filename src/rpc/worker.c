/* Making and starting a worker, and asking about it. */
#include "rpc/worker.h"
#include "core/caller.h"

#include <string.h>

/* ---- Handles. References and unanswered calls keep a worker's memory, but only its maker keeps it running. ---- */

struct view {
    struct worker *worker;
    bool keeps_it_running;
};

struct worker *worker_retain(struct worker *worker) {
    worker->references++;
    return worker;
}

void worker_release(struct worker *worker) {
    if (atomic_fetch_sub(&worker->references, 1) > 1)
        return;
    for (int rank = 0; worker->peers && rank < worker->options.world_size; rank++)
        pthread_mutex_destroy(&worker->peers[rank].sending);
    free(worker->peers);
    free(worker->by_name);
    pthread_cond_destroy(&worker->pool.has_work);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    explicit_bzero(worker, sizeof *worker);
    free(worker);
}

static void view_destroy(void *data) {
    struct view *view = data;
    if (view->keeps_it_running)
        worker_abort(view->worker);
    worker_release(view->worker);
    free(view);
}

static const tn_object_type view_type = {sizeof view_type, "an RPC worker", view_destroy};

static tn_rpc *view_new(struct worker *worker, bool keeps_it_running) {
    struct view *view = heap_alloc(sizeof *view);
    if (!view)
        return NULL;
    *view = (struct view){worker_retain(worker), keeps_it_running};
    return tn_object_new(&view_type, view);
}

tn_rpc *worker_handle(struct worker *worker) {
    return view_new(worker, false);
}

struct worker *worker_of(tn_rpc *rpc, const char *caller) {
    const struct view *view = tn_object_data(rpc, &view_type, caller);
    return view ? view->worker : NULL;
}

/* ---- Making and starting ---- */

static void make_peers(struct worker *worker) {
    size_t count = (size_t)worker->options.world_size;
    worker->by_name = heap_zeroed(count, sizeof *worker->by_name);
    worker->peers = heap_zeroed(count, sizeof *worker->peers);
    for (size_t rank = 0; worker->peers && rank < count; rank++)
        pthread_mutex_init(&worker->peers[rank].sending, NULL);
}

tn_rpc *tn_rpc_new(const tn_rpc_options *options) {
    NAME_HANDLE_ERRORS();
    struct worker *worker = tn_error() ? NULL : heap_zeroed(1, sizeof *worker);
    if (!worker)
        return NULL;
    atomic_init(&worker->references, 1);
    pthread_mutex_init(&worker->lock, NULL);
    condition_init(&worker->changed);
    condition_init(&worker->pool.has_work);
    worker->alarm = -1;
    worker->next_expiry = INFINITY;

    tn_scope scope = tn_scope_begin();
    tn_rpc *rpc = view_new(worker, true);
    if (rpc && worker_configure(worker, options)) {
        make_peers(worker);
        worker->self = tn_keep(worker_handle(worker));
        rpc_install_parts(worker->self);
    }
    worker_release(worker);
    return tn_scope_end_with(scope, tn_error() ? NULL : rpc);
}

static bool begin_serving(struct worker *worker) {
    worker->met = true;
    if (!sockets_connect(worker) || !pool_start(worker))
        return false;
    /* Under the lock, so that a shutdown finds both threads or none. */
    worker_lock(worker);
    worker->phase = PHASE_RUNNING;
    worker->has_receiver = thread_start(&worker->receiver, receiver_run, worker);
    worker->has_watcher = thread_start(&worker->watcher, watcher_run, worker);
    worker_unlock(worker);
    return !tn_error();
}

tn_status tn_rpc_start(tn_rpc *rpc, const char *name) {
    struct worker *worker = tn_error() ? NULL : worker_of(rpc, "rpc_start");
    if (!worker)
        return tn_error_code();
    enum phase phase = PHASE_NEW;
    worker_lock(worker);
    bool is_new = atomic_compare_exchange_strong(&worker->phase, &phase, PHASE_MEETING);
    worker_unlock(worker);
    if (!is_new)
        return tn_error_set(TN_ERROR_STATE, "rpc_start: a worker can start only once");
    tn_store *store = worker->store;
    double deadline = monotonic_seconds() + worker->options.start_timeout;
    bool has_met = meeting_hold(worker, name);
    worker->store = NULL;
    if (has_met && begin_serving(worker))
        meeting_await_greetings(worker, deadline);
    if (tn_error())
        worker_stop(worker, 0);
    tn_free(store);
    return tn_error_code();
}

/* ---- For the other files ---- */

uint64_t worker_new_id(struct worker *worker) {
    return ++worker->last_id * TN_RPC_MAX_WORKERS + (uint64_t)worker->options.rank;
}

bool worker_reaches(struct worker *worker, int rank) {
    worker_lock(worker);
    bool connected = worker->phase == PHASE_RUNNING && !worker->peers[rank].lost;
    worker_unlock(worker);
    return connected;
}

void worker_refuse_phase(const struct worker *worker, const char *caller) {
    tn_error_set(TN_ERROR_STATE, "%s: this worker %s", caller,
                 worker->phase == PHASE_STOPPED ? "has shut down" : "has not started");
}

static bool require_met(const struct worker *worker, const char *caller) {
    bool met = worker->met;
    if (!met)
        worker_refuse_phase(worker, caller);
    return met;
}

static int compare_name_to_peer(const void *name, const void *peer) {
    return strcmp(name, (*(struct peer *const *)peer)->card.name);
}

int worker_find_peer(const struct worker *worker, const char *name, const char *caller) {
    if (!require_met(worker, caller))
        return -1;
    size_t count = (size_t)worker->options.world_size;
    struct peer **found = name ? bsearch(name, worker->by_name, count, sizeof *found, compare_name_to_peer) : NULL;
    if (found)
        return (*found)->card.rank;
    tn_error_set(TN_ERROR_NOT_FOUND, "%s: no worker is named \"%.200s\"", caller, name ? name : "(NULL)");
    return -1;
}

/* ---- For the parts ---- */

tn_status rpc_attach(tn_rpc *rpc, const void *key, void *data, tn_destructor destroy) {
    struct worker *worker = tn_error() ? NULL : worker_of(rpc, "rpc_new");
    struct attachment *attachment = worker ? heap_alloc(sizeof *attachment) : NULL;
    if (!attachment) {
        destroy_data(data, destroy);
        return tn_error_code();
    }
    *attachment = (struct attachment){worker->attachments, key, data, destroy};
    worker->attachments = attachment;
    return TN_OK;
}

void *rpc_attachment(tn_rpc *rpc, const void *key, const char *caller) {
    struct worker *worker = worker_of(rpc, caller);
    if (!worker)
        return NULL;
    worker_lock(worker);
    const struct attachment *attachment = worker->attachments;
    while (attachment && attachment->key != key)
        attachment = attachment->next;
    void *data = attachment ? attachment->data : NULL;
    worker_unlock(worker);
    if (!attachment)
        worker_refuse_phase(worker, caller);
    return data;
}

void rpc_set_rider(tn_rpc *rpc, const struct rpc_rider *rider) {
    struct worker *worker = worker_of(rpc, "rpc_new");
    if (worker)
        worker->rider = *rider;
}

/* ---- Inspecting ---- */

int tn_rpc_rank(tn_rpc *rpc) {
    const struct worker *worker = worker_of(rpc, "rpc_rank");
    return worker ? worker->options.rank : -1;
}

int tn_rpc_world_size(tn_rpc *rpc) {
    const struct worker *worker = worker_of(rpc, "rpc_world_size");
    return worker ? worker->options.world_size : -1;
}

int tn_rpc_port(tn_rpc *rpc) {
    const struct worker *worker = worker_of(rpc, "rpc_port");
    return worker ? worker->options.port : -1;
}

const char *tn_rpc_name(tn_rpc *rpc) {
    const struct worker *worker = worker_of(rpc, "rpc_name");
    return worker && require_met(worker, "rpc_name") ? worker->card.name : NULL;
}

const char *tn_rpc_worker_name(tn_rpc *rpc, int rank) {
    const char *caller = "rpc_worker_name";
    const struct worker *worker = worker_of(rpc, caller);
    if (!worker || !require_met(worker, caller))
        return NULL;
    if (rank >= 0 && rank < worker->options.world_size)
        return peer_name(worker, rank);
    tn_error_set(TN_ERROR_INDEX, "%s: there is no rank %d among %d workers", caller, rank, worker->options.world_size);
    return NULL;
}

int tn_rpc_worker_rank(tn_rpc *rpc, const char *name) {
    const struct worker *worker = worker_of(rpc, "rpc_worker_rank");
    return worker ? worker_find_peer(worker, name, "rpc_worker_rank") : -1;
}

bool tn_rpc_is_connected(tn_rpc *rpc, const char *name) {
    struct worker *worker = worker_of(rpc, "rpc_is_connected");
    int rank = worker ? worker_find_peer(worker, name, "rpc_is_connected") : -1;
    return rank >= 0 && worker_reaches(worker, rank);
}

tn_status tn_rpc_get_stats(tn_rpc *rpc, tn_rpc_stats *theirs) {
    struct worker *worker = worker_of(rpc, "rpc_get_stats");
    if (!worker)
        return tn_error_code();
    worker_lock(worker);
    tn_rpc_stats stats = {.pending_calls = worker->pending_calls,
                          .queued_calls = worker->queued_calls,
                          .owned_values = worker->owned_values,
                          .held_references = worker->held_references,
                          .refused_calls = worker->refused_calls,
                          .refused_messages = worker->refused_messages,
                          .refused_connections = worker->refused_connections};
    worker_unlock(worker);
    options_write(theirs, theirs ? theirs->size : 0, &stats, sizeof stats);
    return tn_error_code();
}
