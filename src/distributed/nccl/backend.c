/* The NCCL back end: how its streams are ordered with the caller's.

   A call runs on its channel's stream, after all that the current stream holds, and is followed there by an event.
   Waiting for the work makes the current stream wait for that event. In between, compute and transfer overlap. */
#include "distributed/nccl/state.h"

struct flight {
    tn_event *done;
    bool blocks_host;
};

static bool choose_device(struct nccl *nccl, const tn_collective *call) {
    if (!nccl->token) {
        nccl->device = call->device;
        nccl->token = tn_keep(tn_zeros(TN_DIMS(1), TN_UINT8, call->device));
    } else if (call->kind != TN_COLLECTIVE_KIND_BARRIER && !tn_device_equal(call->device, nccl->device)) {
        tn_error_set(TN_ERROR_DEVICE, "%s: the tensor is on %s, but this rank of the group uses %s", call->name,
                     tn_device_text(call->device).text, tn_device_text(nccl->device).text);
    }
    if (!nccl->has_watchdog && !tn_error())
        nccl->has_watchdog = thread_start(&nccl->watchdog, watchdog_run, nccl, call->name);
    return !tn_error();
}

static tn_event *enqueue(struct nccl *nccl, const tn_collective *given) {
    struct channel *channel = channel_for(nccl, given);
    if (!channel)
        return NULL;
    tn_collective call = *given;
    if (call.kind == TN_COLLECTIVE_KIND_BARRIER) {
        call.kind = TN_COLLECTIVE_KIND_ALL_REDUCE;
        call.count = 1;
        call.input = call.output = nccl->token;
    }
    tn_stream_wait_stream(channel->stream, tn_current_stream(nccl->device));
    if (call.input)
        tn_record_stream(call.input, channel->stream);
    if (call.output)
        tn_record_stream(call.output, channel->stream);
    launch(nccl, channel, &call);
    tn_event *done = tn_event_new(nccl->device, false);
    tn_event_record(done, channel->stream);
    /* A captured event cannot be queried. */
    if (!tn_cuda_graph_is_capturing())
        watchdog_add(nccl, done, call.name);
    return tn_error() ? NULL : done;
}

static tn_status nccl_start(void *state, const tn_collective *call, void **work) {
    struct nccl *nccl = state;
    if (call->kind == TN_COLLECTIVE_KIND_BARRIER && tn_cuda_graph_is_capturing())
        return tn_error_set(TN_ERROR_STATE, "barrier: the host cannot wait while a CUDA graph is being captured");
    struct flight *flight = launch_check(call) && library_load(call->name) ? heap_alloc(sizeof *flight) : NULL;
    if (!flight)
        return tn_error_code();
    pthread_mutex_lock(&nccl->starting);
    tn_event *done = choose_device(nccl, call) ? enqueue(nccl, call) : NULL;
    pthread_mutex_unlock(&nccl->starting);
    *flight = (struct flight){tn_keep(done), call->kind == TN_COLLECTIVE_KIND_BARRIER};
    if (done)
        *work = flight;
    else
        free(flight);
    return tn_error_code();
}

static tn_status nccl_wait(void *state, void *work) {
    struct nccl *nccl = state;
    const struct flight *flight = work;
    tn_stream_wait_event(tn_current_stream(nccl->device), flight->done);
    if (flight->blocks_host)
        watchdog_await(nccl, flight->done);
    else if (lock_if_sound(nccl))
        pthread_mutex_unlock(&nccl->lock);
    return tn_error_code();
}

/* An abort ends the kernels, so the event completes then too. */
static bool nccl_is_completed(void *state, void *work) {
    (void)state;
    return tn_event_query(((struct flight *)work)->done);
}

static void nccl_release(void *state, void *work) {
    (void)state;
    tn_free(((struct flight *)work)->done);
    free(work);
}

static void nccl_abort(void *state) {
    struct nccl *nccl = state;
    pthread_mutex_lock(&nccl->lock);
    tn_error_restore(&(tn_saved_error){TN_ERROR_STATE, "the group was aborted"});
    channels_abort(nccl);
    pthread_mutex_unlock(&nccl->lock);
}

static void nccl_close(void *state) {
    struct nccl *nccl = state;
    pthread_mutex_lock(&nccl->lock);
    nccl->closing = true;
    pthread_mutex_unlock(&nccl->lock);
    pthread_cond_signal(&nccl->woken);
    if (nccl->has_watchdog) {
        pthread_join(nccl->watchdog, NULL);
        watchdog_await(nccl, NULL);
        tn_error_clear();
        watchdog_inspect(nccl);
        channels_close(nccl);
    }
    tn_free(nccl->token);
    tn_free(nccl->store);
    free(nccl->channels);
    free(nccl);
}

/* NCCL is left alone until a tensor names the device, so a group that stays on the CPU needs no GPU. */
static void *nccl_open(const tn_group_setup *setup, void *data) {
    (void)data;
    int channel_count = 1 + 2 * setup->world_size;
    struct channel *channels = heap_zeroed((size_t)channel_count, sizeof *channels);
    struct nccl *nccl = channels ? heap_alloc(sizeof *nccl) : NULL;
    if (!nccl) {
        free(channels);
        return NULL;
    }
    *nccl = (struct nccl){
        .rank = setup->rank,
        .size = setup->world_size,
        .timeout = setup->timeout,
        .store = tn_keep(tn_ref(setup->store)),
        .starting = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .channels = channels,
        .channel_count = channel_count,
        .woken = PTHREAD_COND_INITIALIZER,
    };
    return nccl;
}

const tn_collective_backend nccl_backend = {
    .size = sizeof nccl_backend,
    .name = "nccl",
    .open = nccl_open,
    .close = nccl_close,
    .start = nccl_start,
    .wait = nccl_wait,
    .is_completed = nccl_is_completed,
    .release = nccl_release,
    .abort = nccl_abort,
    .device_type = TN_DEVICE_CUDA,
};
