/* Shutting down: agreeing that the whole job is idle, and stopping.

   Workers agree in rounds, with no leader whose loss would matter. In each, a worker waits until it is idle, tells
   every peer whether it has had any work since its last report, and waits for theirs. A call is work for its caller
   until it is answered, so no message that matters is unseen on its way. Nobody reports before all have reported in the
   round before. So if nobody had work between the two, there was a moment when all were idle at once, and nothing can
   start again. */
#include "rpc/rref.h"

#define CALLER "rpc_shutdown"

/* For the last report to leave. A peer that misses it finds this worker lost, which ends its wait just as well. */
enum { LINGER_MILLISECONDS = 1000 };

/* ---- Stopping ---- */

static void destroy_attachments(struct worker *worker) {
    worker_lock(worker);
    struct attachment *attachment = worker->attachments;
    worker->attachments = NULL;
    worker_unlock(worker);
    for (struct attachment *next; attachment; attachment = next) {
        next = attachment->next;
        destroy_data(attachment->data, attachment->destroy);
        free(attachment);
    }
}

void worker_stop(struct worker *worker, int linger) {
    worker_lock(worker);
    bool is_first = atomic_exchange(&worker->phase, PHASE_STOPPED) != PHASE_STOPPED;
    pthread_cond_broadcast(&worker->changed);
    worker_unlock(worker);
    if (!is_first)
        return;
    tn_saved_error earlier;
    tn_error_take(&earlier);
    sockets_close(worker, linger);
    /* These two wake the functions that wait for a call or a value. */
    calls_abandon(worker, -1);
    rrefs_destroy(worker);
    pool_stop(worker);
    functions_destroy(worker);
    destroy_attachments(worker);
    tn_free(worker->store);
    tn_error_clear();
    tn_error_restore(&earlier);
}

static void *stop_for_good(void *data) {
    struct worker *worker = data;
    worker_stop(worker, 0);
    tn_free(worker->self);
    worker_release(worker);
    return NULL;
}

void worker_abort(struct worker *worker) {
    pthread_t thread;
    worker_retain(worker);
    /* One of its own threads cannot wait for itself to end. */
    if (thread_owner != worker)
        stop_for_good(worker);
    else if (thread_start(&thread, stop_for_good, worker))
        pthread_detach(thread);
}

/* ---- Agreeing. All this is with the lock held. ---- */

static bool is_idle(const struct worker *worker) {
    return worker->active == 0 && worker->pending_calls == 0;
}

/* The rank of a peer whose report is missing, or -1. */
static int missing_report(const struct worker *worker, uint64_t round) {
    for (int rank = 0; rank < worker->options.world_size; rank++)
        if (!worker->peers[rank].lost && worker->peers[rank].reports[round % 2].round != round)
            return rank;
    return -1;
}

static bool anyone_stirred(const struct worker *worker, uint64_t round) {
    for (int rank = 0; rank < worker->options.world_size; rank++) {
        const struct report *report = &worker->peers[rank].reports[round % 2];
        if (report->round == round && report->stirred)
            return true;
    }
    return false;
}

static bool await_change(struct worker *worker, double deadline) {
    return worker->phase == PHASE_RUNNING && condition_wait(&worker->changed, &worker->lock, deadline);
}

static void report(struct worker *worker, uint64_t round) {
    struct wire_header header = header_of(worker, WIRE_REPORT, round);
    header.flags = worker->stirred || round == 1 ? WIRE_STIRRED : 0;
    worker->stirred = false;
    worker_unlock(worker);
    for (int rank = 0; rank < worker->options.world_size; rank++)
        signal_send(worker, rank, &header);
    worker_lock(worker);
}

/* Gives -1 once all agree, or the rank that it was waiting for when it gave up. */
static int agree(struct worker *worker, double deadline) {
    for (uint64_t round = 1;; round++) {
        while (!is_idle(worker))
            if (!await_change(worker, deadline))
                return worker->options.rank;
        report(worker, round);
        for (int rank; (rank = missing_report(worker, round)) >= 0;)
            if (!await_change(worker, deadline))
                return rank;
        if (!anyone_stirred(worker, round))
            return -1;
    }
}

/* The same for a thread that finds another agreeing already. */
static int await_stop(struct worker *worker, double deadline) {
    while (await_change(worker, deadline))
        continue;
    return worker->phase == PHASE_RUNNING ? worker->options.rank : -1;
}

/* ---- The calls ---- */

static void leave_gracefully(struct worker *worker, double timeout) {
    worker_lock(worker);
    bool is_second = worker->leaving;
    worker->leaving = true;
    int awaited = (is_second ? await_stop : agree)(worker, monotonic_seconds() + timeout);
    worker_unlock(worker);
    if (awaited >= 0 && worker->phase != PHASE_RUNNING)
        tn_error_set(TN_ERROR_STATE, CALLER ": another thread shut this worker down at once");
    else if (awaited >= 0)
        tn_error_set(TN_ERROR_TIMEOUT, CALLER ": %s was not done within %g s", peer_name(worker, awaited), timeout);
}

tn_status tn_rpc_shutdown_with(tn_rpc *rpc, bool graceful, double timeout) {
    struct worker *worker = worker_of(rpc, CALLER);
    if (!worker)
        return tn_error_code();
    if (!(timeout >= 0))
        return tn_error_set(TN_ERROR_ARGUMENT, CALLER ": the timeout cannot be %g", timeout);
    if (thread_owner == worker)
        return tn_error_set(TN_ERROR_STATE, CALLER ": it waits for the worker's own threads, so they cannot call it");
    if (worker->phase == PHASE_MEETING)
        return tn_error_set(TN_ERROR_STATE, CALLER ": another thread is starting this worker");
    if (graceful && !tn_error() && worker->phase == PHASE_RUNNING)
        leave_gracefully(worker, timeout);
    worker_stop(worker, graceful && !tn_error() ? LINGER_MILLISECONDS : 0);
    return tn_error_code();
}

tn_status tn_rpc_shutdown(tn_rpc *rpc) {
    return tn_rpc_shutdown_with(rpc, true, INFINITY);
}
