/* The watchdog. A kernel of NCCL's waits for its peers for ever, and only aborting its communicator ends that. */
#include "distributed/nccl/state.h"

#include <time.h>

enum { PERIOD_NANOSECONDS = 100000000, POLL_NANOSECONDS = 50000, NANOSECONDS = 1000000000 };

void watchdog_add(struct nccl *nccl, tn_event *done, const char *name) {
    struct watch *watch = tn_error() ? NULL : heap_alloc(sizeof *watch);
    if (!watch)
        return;
    *watch = (struct watch){tn_keep(tn_ref(done)), name, monotonic_seconds() + nccl->timeout, NULL};
    pthread_mutex_lock(&nccl->lock);
    watch->next = nccl->watches;
    nccl->watches = watch;
    pthread_mutex_unlock(&nccl->lock);
}

void watchdog_inspect(struct nccl *nccl) {
    const char *oldest = "the process group", *late = NULL;
    double now = monotonic_seconds();
    for (struct watch **link = &nccl->watches, *watch; (watch = *link);) {
        if (nccl->failure.code || tn_event_query(watch->done)) {
            *link = watch->next;
            tn_free(watch->done);
            free(watch);
        } else {
            oldest = watch->name;
            late = now > watch->deadline ? watch->name : late;
            link = &watch->next;
        }
    }
    for (struct channel *channel = nccl->channels; channel < nccl->channels + nccl->channel_count; channel++) {
        ncclResult_t state = ncclSuccess;
        if (channel->communicator &&
            library_check(library.ncclCommGetAsyncError(channel->communicator, &state), oldest))
            library_check(state, oldest);
    }
    if (late)
        tn_error_set(TN_ERROR_TIMEOUT, "%s: the GPU did not finish it within %g s", late, nccl->timeout);
    if (tn_error())
        channels_abort(nccl);
}

void *watchdog_run(void *data) {
    struct nccl *nccl = data;
    pthread_mutex_lock(&nccl->lock);
    while (!nccl->closing) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += PERIOD_NANOSECONDS;
        until.tv_sec += until.tv_nsec / NANOSECONDS;
        until.tv_nsec %= NANOSECONDS;
        pthread_cond_clockwait(&nccl->woken, &nccl->lock, CLOCK_MONOTONIC, &until);
        watchdog_inspect(nccl);
    }
    pthread_mutex_unlock(&nccl->lock);
    return NULL;
}

void watchdog_await(struct nccl *nccl, tn_event *done) {
    while (lock_if_sound(nccl)) {
        bool ended = done ? tn_event_query(done) : !nccl->watches;
        watchdog_inspect(nccl);
        ended &= !nccl->failure.code;
        pthread_mutex_unlock(&nccl->lock);
        if (ended)
            return;
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
}
