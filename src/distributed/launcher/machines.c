/* See machines.h. */
#include "distributed/launcher/machines.h"

#include <math.h>
#include <string.h>

/* Signals wait while a call to the store does, so its timeout is kept short. */
enum { STORE_TIMEOUT_SECONDS = 30 };

static tn_store *open_store(const struct job *job) {
    double deadline = monotonic_seconds() + job->timeout_seconds;
    for (;;) {
        tn_store *store = tn_tcp_store(job->master_address, job->master_port, job->node_rank == 0,
                                       fmin(STORE_TIMEOUT_SECONDS, job->timeout_seconds));
        if (tn_error_code() != TN_ERROR_TIMEOUT || monotonic_seconds() >= deadline)
            return store;
        say("still waiting for machine 0 (%s)", tn_error());
        tn_error_clear();
    }
}

/* Machine 0 states the job, and the others compare theirs. */
static void require_same_job(tn_store *store, const struct job *job) {
    char ours[96];
    size_t size = (size_t)snprintf(ours, sizeof ours, "--nnodes %d -n %d --max-restarts %d", job->nodes,
                                   job->local_ranks, job->max_restarts);
    if (job->node_rank == 0)
        tn_store_set(store, "job", ours, size);
    tn_tensor *stated = tn_store_get(store, "job");
    if (!stated)
        return;
    int stated_size = (int)tn_numel(stated);
    const char *theirs = stated_size ? tn_data_ptr(stated) : "";
    if ((size_t)stated_size != size || memcmp(theirs, ours, size) != 0)
        tn_error_set(TN_ERROR_ARGUMENT, "this machine has %s, but machine 0 has %.*s", ours, stated_size, theirs);
}

static void claim_node_rank(tn_store *store, int node_rank) {
    char key[32];
    int64_t claims = 0;
    snprintf(key, sizeof key, "node/%d", node_rank);
    tn_store_add(store, key, 1, &claims);
    if (claims > 1)
        tn_error_set(TN_ERROR_ARGUMENT, "another machine has joined with --node-rank %d", node_rank);
}

tn_store *machines_join(struct job *job) {
    tn_scope scope = tn_scope_begin();
    tn_store *store = tn_prefix_store("tensor-run", open_store(job));
    require_same_job(store, job);
    claim_node_rank(store, job->node_rank);
    job->master_port = tn_store_port(store);
    return tn_scope_end_with(scope, store);
}

static int add(tn_store *store, int attempt, enum milestone milestone, int amount) {
    static const char *const names[] = {"ready", "succeeded", "failed"};
    char key[32];
    int64_t count = 0;
    snprintf(key, sizeof key, "%d/%s", attempt, names[milestone]);
    tn_store_add(store, key, amount, &count);
    return (int)count;
}

void machines_report(tn_store *store, int attempt, enum milestone milestone) {
    add(store, attempt, milestone, 1);
}

int machines_count(tn_store *store, int attempt, enum milestone milestone) {
    return add(store, attempt, milestone, 0);
}
