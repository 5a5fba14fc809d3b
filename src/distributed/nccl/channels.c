/* NCCL's communicators: connecting them on first use, aborting and closing them. */
#include "distributed/nccl/state.h"

#include <sched.h>
#include <time.h>

/* A launch settles in microseconds, and a connection in seconds. */
static const double SPIN_SECONDS = 1e-3;

bool lock_if_sound(struct nccl *nccl) {
    pthread_mutex_lock(&nccl->lock);
    if (!nccl->failure.code && !tn_error())
        return true;
    tn_saved_error failure = nccl->failure;
    pthread_mutex_unlock(&nccl->lock);
    if (failure.code)
        tn_error_set(failure.code, "%s", failure.message);
    return false;
}

bool channel_settle(struct nccl *nccl, struct channel *channel, const char *caller) {
    double start = monotonic_seconds();
    while (lock_if_sound(nccl)) {
        ncclResult_t state = ncclSuccess, result = library.ncclCommGetAsyncError(channel->communicator, &state);
        pthread_mutex_unlock(&nccl->lock);
        if (!library_check(result, caller) || !library_check(state, caller) || state == ncclSuccess)
            break;
        double waited = monotonic_seconds() - start;
        if (waited > nccl->timeout)
            tn_error_set(TN_ERROR_TIMEOUT, "%s: NCCL did not reach the other ranks within %g s", caller, nccl->timeout);
        else if (waited < SPIN_SECONDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    }
    return !tn_error();
}

/* ---- Connecting ---- */

static bool share_id(const struct nccl *nccl, const char *key, bool makes, ncclUniqueId *id, const char *caller) {
    if (makes)
        return library_check(library.ncclGetUniqueId(id), caller) &&
               tn_store_set(nccl->store, key, id, sizeof *id) == TN_OK;
    tn_store_wait(nccl->store, &key, 1, nccl->timeout);
    return tn_read(tn_store_get(nccl->store, key), TN_UINT8, id, sizeof *id) == TN_OK;
}

static bool channel_connect(struct nccl *nccl, struct channel *channel, const char *key, int rank, int size,
                            const char *caller) {
    ncclUniqueId id = {0};
    if (!share_id(nccl, key, rank == 0, &id, caller))
        return false;
    channel->stream = tn_keep(tn_stream_new(nccl->device, 0));
    /* NCCL takes this thread's current device, which is that of the last call to the plug-in, such as this one. */
    tn_stream_wait_stream(channel->stream, tn_current_stream(nccl->device));
    if (!lock_if_sound(nccl))
        return false;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclResult_t result = library.ncclCommInitRankConfig(&channel->communicator, size, id, rank, &config);
    pthread_mutex_unlock(&nccl->lock);
    return library_check(result, caller) && channel_settle(nccl, channel, caller);
}

static struct channel *message_channel(const struct nccl *nccl, int peer, bool sends) {
    return &nccl->channels[1 + 2 * peer + sends];
}

/* NCCL links two ranks at their first message, and waits for both. Sending a byte now keeps later calls from waiting.
 */
static void connect_direction(struct nccl *nccl, int peer, bool sends, const char *caller) {
    struct channel *channel = message_channel(nccl, peer, sends);
    char key[32];
    snprintf(key, sizeof key, "%d to %d", sends ? nccl->rank : peer, sends ? peer : nccl->rank);
    if (!channel_connect(nccl, channel, key, sends ? 0 : 1, 2, caller))
        return;
    tn_record_stream(nccl->token, channel->stream);
    tn_collective greeting = {.name = caller,
                              .kind = sends ? TN_COLLECTIVE_KIND_SEND : TN_COLLECTIVE_KIND_RECV,
                              .dtype = TN_UINT8,
                              .count = 1};
    greeting.input = greeting.output = nccl->token;
    launch(nccl, channel, &greeting);
}

struct channel *channel_for(struct nccl *nccl, const tn_collective *call) {
    bool is_message = call->kind == TN_COLLECTIVE_KIND_SEND || call->kind == TN_COLLECTIVE_KIND_RECV;
    struct channel *channel =
        is_message ? message_channel(nccl, call->peer, call->kind == TN_COLLECTIVE_KIND_SEND) : nccl->channels;
    if (channel->stream)
        return channel;
    if (tn_cuda_graph_is_capturing()) {
        tn_error_set(TN_ERROR_STATE, "%s: NCCL cannot connect during a capture; make such a call before it",
                     call->name);
    } else if (is_message) {
        connect_direction(nccl, call->peer, nccl->rank < call->peer, call->name);
        connect_direction(nccl, call->peer, nccl->rank > call->peer, call->name);
    } else {
        channel_connect(nccl, channel, "collectives", nccl->rank, nccl->size, call->name);
    }
    return tn_error() ? NULL : channel;
}

/* ---- Ending ---- */

void channels_abort(struct nccl *nccl) {
    if (nccl->failure.code)
        tn_error_clear();
    else
        tn_error_take(&nccl->failure);
    for (struct channel *channel = nccl->channels; channel < nccl->channels + nccl->channel_count; channel++) {
        if (channel->communicator)
            library.ncclCommAbort(channel->communicator);
        channel->communicator = NULL;
    }
}

/* All start to flush before any is waited for, since each peer has its channels in an order of its own. */
void channels_close(struct nccl *nccl) {
    struct channel *end = nccl->channels + nccl->channel_count;
    for (struct channel *channel = nccl->channels; channel < end; channel++)
        if (channel->communicator)
            library_check(library.ncclCommFinalize(channel->communicator), "closing");
    for (struct channel *channel = nccl->channels; channel < end; channel++) {
        if (channel->communicator && channel_settle(nccl, channel, "closing")) {
            library.ncclCommDestroy(channel->communicator);
            channel->communicator = NULL;
        }
        tn_free(channel->stream);
    }
    channels_abort(nccl);
}
