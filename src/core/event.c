/* Events. On the CPU one is just the time at which it was recorded. */
#include "core/handle.h"
#include "core/heap.h"
#include "core/stream.h"

#include <math.h>
#include <time.h>

struct event {
    struct object object;
    struct device *device;
    void *native; /* NULL on a device that does its work at once */
    bool timing, recorded;
    struct timespec host_time;
};

static void event_destroy(struct object *object) {
    struct event *event = (struct event *)object;
    if (event->native)
        event->device->backend->event_destroy(event->device->id.index, event->native);
    free(event);
}

tn_event *tn_event_new(tn_device id, bool timing) {
    struct device *device = pending_error() ? NULL : device_get(id, "event_new");
    struct event *event = device ? heap_zeroed(1, sizeof *event) : NULL;
    if (!event)
        return NULL;
    object_init(&event->object, KIND_EVENT, event_destroy);
    event->device = device;
    event->timing = timing;
    if (device_is_async(id) && device->backend->event_create(id.index, timing, &event->native) != TN_OK) {
        free(event);
        return NULL;
    }
    return handle_new(event);
}

tn_status tn_event_record(tn_event *handle, tn_stream *stream_handle) {
    struct event *event = handle_use(handle, KIND_EVENT, "event_record");
    if (!event)
        return pending_error();
    struct device *device = event->device;
    struct stream *stream =
        stream_handle ? stream_use(stream_handle, "event_record") : stream_current(context_get(), device);
    if (!stream)
        return pending_error();
    if (stream->device != device)
        return tn_error_set(TN_ERROR_DEVICE, "event_record: the event is on %s, but the stream is on %s",
                            tn_device_text(device->id).text, tn_device_text(stream->device->id).text);
    if (event->native)
        device->backend->event_record(device->id.index, event->native, stream->native);
    else
        clock_gettime(CLOCK_MONOTONIC, &event->host_time);
    event->recorded |= !pending_error();
    return pending_error();
}

static bool may_be_running(const struct event *event) {
    return event->native && event->recorded;
}

bool tn_event_query(tn_event *handle) {
    struct event *event = handle_get(handle, KIND_EVENT, "event_query");
    if (!event || !may_be_running(event))
        return event != NULL;
    bool done = false;
    if (host_may_wait(event->device, false, "event_query") == TN_OK)
        event->device->backend->event_query(event->device->id.index, event->native, &done);
    return done;
}

tn_status tn_event_synchronize(tn_event *handle) {
    struct event *event = handle_use(handle, KIND_EVENT, "event_synchronize");
    if (event && may_be_running(event) && host_may_wait(event->device, false, "event_synchronize") == TN_OK)
        event->device->backend->event_synchronize(event->device->id.index, event->native);
    return pending_error();
}

tn_status tn_stream_wait_event(tn_stream *stream_handle, tn_event *handle) {
    struct stream *stream = stream_use(stream_handle, "stream_wait_event");
    struct event *event = handle_use(handle, KIND_EVENT, "stream_wait_event");
    if (!stream || !event || !may_be_running(event))
        return pending_error();
    if (!device_is_async(stream->device->id))
        return tn_event_synchronize(handle);
    return stream->device->backend->stream_wait_event(stream->device->id.index, stream->native, event->native);
}

double tn_event_elapsed_time(tn_event *start_handle, tn_event *end_handle) {
    struct event *start = handle_use(start_handle, KIND_EVENT, "event_elapsed_time");
    struct event *end = handle_use(end_handle, KIND_EVENT, "event_elapsed_time");
    if (!start || !end)
        return NAN;
    const char *fault = NULL;
    if (!start->timing || !end->timing)
        fault = "be made with timing";
    else if (!start->recorded || !end->recorded)
        fault = "have been recorded";
    else if (start->device != end->device)
        fault = "be on one device";
    else if (!tn_event_query(start_handle) || !tn_event_query(end_handle))
        fault = "be complete; synchronize first";
    if (fault) {
        tn_error_set(TN_ERROR_STATE, "event_elapsed_time: both events must %s", fault);
        return NAN;
    }
    if (!start->native)
        return (double)(end->host_time.tv_sec - start->host_time.tv_sec) * 1e3 +
               (double)(end->host_time.tv_nsec - start->host_time.tv_nsec) * 1e-6;
    double milliseconds = NAN;
    start->device->backend->event_elapsed(start->device->id.index, start->native, end->native, &milliseconds);
    return milliseconds;
}
