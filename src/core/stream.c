/* Streams: their pool, their handles, and waiting for them. */
#include "core/stream.h"
#include "core/error.h"
#include "core/handle.h"
#include "core/heap.h"

struct stream_object {
    struct object object;
    struct stream *stream;
};

struct stream *stream_take(struct device *device, int priority, const char *caller) {
    pthread_mutex_lock(&device->stream_lock);
    int count = device->stream_count, index = 1;
    while (index < count && (device->streams[index].users > 0 || device->streams[index].priority != priority))
        index++;
    struct stream *stream = index < MAX_STREAMS ? &device->streams[index] : NULL;
    if (stream && index == count) {
        *stream = (struct stream){.device = device, .priority = priority};
        if (device->backend->stream_create(device->id.index, priority, &stream->native) == TN_OK)
            device->stream_count++;
        else
            stream = NULL;
    }
    if (stream)
        stream->users = 1;
    pthread_mutex_unlock(&device->stream_lock);
    if (!stream)
        tn_error_set(TN_ERROR_STATE, "%s: %s already has %d streams", caller, tn_device_text(device->id).text,
                     MAX_STREAMS - 1);
    return stream;
}

static void count_users(struct stream *stream, int change) {
    pthread_mutex_lock(&stream->device->stream_lock);
    stream->users += change;
    pthread_mutex_unlock(&stream->device->stream_lock);
}

void stream_give_back(struct stream *stream) {
    count_users(stream, -1);
}

void stream_make_current(struct context *context, struct stream *stream) {
    if (context->capture && context->capture->stream == stream)
        stream = context->capture->replaced;
    if (device_is_async(stream->device->id))
        context->modes.streams[stream->device->id.index] = (uint8_t)(stream - stream->device->streams);
}

tn_status stream_wait(struct stream *waiter, struct stream *other) {
    if (waiter == other || !device_is_async(other->device->id))
        return TN_OK;
    const tn_backend *backend = other->device->backend;
    int index = other->device->id.index;
    void *event;
    tn_status status = backend->event_create(index, false, &event);
    if (status != TN_OK)
        return status;
    status = backend->event_record(index, event, other->native);
    if (status == TN_OK)
        status = backend->stream_wait_event(waiter->device->id.index, waiter->native, event);
    backend->event_destroy(index, event);
    return status;
}

tn_status host_may_wait(const struct device *device, bool implicit, const char *caller) {
    if (capture_on(context_get(), device))
        return tn_error_set(TN_ERROR_STATE, "%s: cannot wait for %s while a CUDA graph is being captured", caller,
                            tn_device_text(device->id).text);
    int64_t debug = implicit ? tn_get_setting(TN_SETTING_SYNC_DEBUG) : TN_SYNC_DEBUG_OFF;
    if (debug == TN_SYNC_DEBUG_ERROR)
        return tn_error_set(TN_ERROR_STATE, "%s: this call makes the host wait for %s", caller,
                            tn_device_text(device->id).text);
    if (debug == TN_SYNC_DEBUG_WARN)
        warn("%s: this call makes the host wait for %s", caller, tn_device_text(device->id).text);
    return TN_OK;
}

bool tn_cuda_graph_is_capturing(void) {
    return context_get()->capture != NULL;
}

tn_status tn_synchronize(tn_device id) {
    struct device *device = pending_error() ? NULL : device_get(id, "synchronize");
    if (device && device_is_async(id) && host_may_wait(device, false, "synchronize") == TN_OK)
        device->backend->device_synchronize(id.index);
    return pending_error();
}

/* ---- Handles ---- */

static void stream_object_destroy(struct object *object) {
    stream_give_back(((struct stream_object *)object)->stream);
    free(object);
}

static tn_stream *stream_share(struct stream *stream) {
    struct stream_object *wrapper = heap_alloc(sizeof *wrapper);
    if (!wrapper)
        return NULL;
    object_init(&wrapper->object, KIND_STREAM, stream_object_destroy);
    wrapper->stream = stream;
    count_users(stream, 1);
    return handle_new(wrapper);
}

static struct stream *stream_get(tn_stream *handle, const char *caller) {
    struct stream_object *wrapper = handle_get(handle, KIND_STREAM, caller);
    return wrapper ? stream_in_effect(context_get(), wrapper->stream) : NULL;
}

struct stream *stream_use(tn_stream *handle, const char *caller) {
    return pending_error() ? NULL : stream_get(handle, caller);
}

tn_stream *tn_stream_new(tn_device id, int priority) {
    if (!device_is_async(id))
        return tn_default_stream(id);
    struct device *device = pending_error() ? NULL : device_get(id, "stream_new");
    struct stream *stream = device ? stream_take(device, priority, "stream_new") : NULL;
    if (!stream)
        return NULL;
    tn_stream *handle = stream_share(stream);
    stream_give_back(stream);
    return handle;
}

tn_stream *tn_default_stream(tn_device id) {
    struct device *device = pending_error() ? NULL : device_get(id, "default_stream");
    return device ? stream_share(&device->streams[0]) : NULL;
}

tn_stream *tn_current_stream(tn_device id) {
    struct context *context = context_get();
    struct device *device = pending_error() ? NULL : device_get(id, "current_stream");
    if (!device)
        return NULL;
    struct stream *stream = stream_current(context, device);
    return stream_share(context->capture && context->capture->stream == stream ? context->capture->replaced : stream);
}

tn_status tn_set_stream(tn_stream *handle) {
    struct stream *stream = stream_use(handle, "set_stream");
    if (stream)
        stream_make_current(context_get(), stream);
    return pending_error();
}

tn_device tn_stream_device(tn_stream *handle) {
    struct stream *stream = stream_get(handle, "stream_device");
    return stream ? stream->device->id : tn_cpu();
}

void *tn_stream_native(tn_stream *handle) {
    struct stream *stream = stream_get(handle, "stream_native");
    return stream ? stream->native : NULL;
}

bool tn_stream_query(tn_stream *handle) {
    struct stream *stream = stream_get(handle, "stream_query");
    if (!stream || !device_is_async(stream->device->id))
        return stream != NULL;
    bool done = false;
    if (host_may_wait(stream->device, false, "stream_query") == TN_OK)
        stream->device->backend->stream_query(stream->device->id.index, stream->native, &done);
    return done;
}

tn_status tn_stream_synchronize(tn_stream *handle) {
    struct stream *stream = stream_use(handle, "stream_synchronize");
    if (stream && device_is_async(stream->device->id) &&
        host_may_wait(stream->device, false, "stream_synchronize") == TN_OK)
        stream->device->backend->stream_synchronize(stream->device->id.index, stream->native);
    return pending_error();
}

tn_status tn_stream_wait_stream(tn_stream *handle, tn_stream *other_handle) {
    struct stream *stream = stream_use(handle, "stream_wait_stream");
    struct stream *other = stream_use(other_handle, "stream_wait_stream");
    if (!stream || !other)
        return pending_error();
    /* The CPU's stream is the host itself. */
    return device_is_async(stream->device->id) ? stream_wait(stream, other) : tn_stream_synchronize(other_handle);
}

tn_status tn_stream_wait_native(tn_stream *handle, void *native) {
    struct stream *stream = stream_use(handle, "stream_wait_native");
    if (stream && stream->native != native)
        stream_wait(stream, &(struct stream){.device = stream->device, .native = native});
    return pending_error();
}

tn_status tn_native_wait_stream(void *native, tn_stream *handle) {
    struct stream *stream = stream_use(handle, "native_wait_stream");
    if (stream && stream->native != native)
        stream_wait(&(struct stream){.device = stream->device, .native = native}, stream);
    return pending_error();
}
